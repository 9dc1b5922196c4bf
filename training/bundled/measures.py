"""Measures of the opinions as they are served: their confidence and their evidence."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from absa_nn import Analyzer
from absa_nn.results import Opinion
from training.documents import AspectLabel, Corpus

BINS = 10


class Match(NamedTuple):
    """A served opinion, and the gold labels of its sentence that have its aspect."""

    opinion: Opinion
    labels: list[AspectLabel]

    @property
    def agreeing(self) -> list[AspectLabel]:
        return [label for label in self.labels if label.polarity == self.opinion.polarity]


def matches(analyzer: Analyzer, corpus: Corpus, domain: str) -> Iterator[Match]:
    """Each review is analysed whole, a sentence a line."""
    texts = [document.text for document in corpus.documents]
    for document, result in zip(corpus.documents, analyzer.analyze(texts, domain), strict=True):
        for start, passage in document.located():
            for opinion in result.opinions:
                labels = [
                    label for label in passage.aspects.get(domain, ()) if label.aspect == opinion.aspect
                ]
                if labels and start <= opinion.sentence[0] < start + len(passage.text):
                    yield Match(opinion, labels)


def calibration_error(found: Sequence[Match]) -> float:
    """The mean gap between confidence and being right, over bins of confidence, weighted by their sizes."""
    confidence = np.array([match.opinion.confidence for match in found])
    right = np.array([bool(match.agreeing) for match in found])
    gaps = np.bincount((confidence * BINS).astype(int).clip(max=BINS - 1), right - confidence)
    return float(np.abs(gaps).sum() / len(found))


def evidence_overlap(found: Sequence[Match]) -> float:
    """Of the right opinions that have a gold target, the percentage whose evidence overlaps it."""
    return 100 * fmean(
        any(start < match.opinion.evidence[1] and match.opinion.evidence[0] < end for start, end in targets)
        for match in found
        if (targets := [label.target for label in match.agreeing if label.target])
    )
