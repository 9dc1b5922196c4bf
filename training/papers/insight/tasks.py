"""What each of the two networks learns, and how it is scored on the validation split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.settings import Settings
from absa_nn.models.insight.words import Sentences, Vocabulary
from absa_nn.results import POLARITIES
from training import scoring
from training.documents import AspectLabel
from training.evaluate import Predictions

LEAST_COUNT = 5  # a rarer aspect is OTHER
THRESHOLDS = np.arange(0.02, 0.8, 0.02).round(2).tolist()


class Split(NamedTuple):
    sentences: Sentences
    labels: list[list[AspectLabel]]  # for each sentence


@dataclass
class Examples:
    sentences: Sentences
    aspects: Tensor | None  # (Q, K) tokens
    targets: Tensor  # (Q, C) probabilities


def aspect_classes(labels: Sequence[Sequence[AspectLabel]]) -> list[str]:
    """The common aspects, then OTHER if any is rare, under the name of the commonest that it replaces."""
    counts = Counter(label.aspect for each in labels for label in each).most_common()
    common = sum(count >= LEAST_COUNT for _, count in counts)
    return [aspect for aspect, _ in counts[: common + 1]]


def aspect_targets(labels: Sequence[Sequence[AspectLabel]], classes: Sequence[str]) -> Tensor:
    """(S, A + 1): 1/n for each of a sentence's n aspects, or 1 for NONE, the last class."""
    columns, other, none = {name: at for at, name in enumerate(classes)}, len(classes) - 1, len(classes)
    targets = np.zeros((len(labels), none + 1), np.float32)
    for row, each in zip(targets, labels, strict=True):
        present = [columns.get(aspect, other) for aspect in {label.aspect for label in each}] or [none]
        np.add.at(row, present, 1 / len(present))
    return torch.from_numpy(targets)


class AspectTask:
    name = "Aspects"

    def __init__(self, training: Split, validation: Split, words: Vocabulary) -> None:
        self.words, self._validation = words, validation
        self.classes = aspect_classes(training.labels + validation.labels)
        self.examples = Examples(training.sentences, None, aspect_targets(training.labels, self.classes))

    def untrained(self, settings: Settings) -> Classifier:
        return Classifier.for_aspects(settings, len(self.words), len(self.classes) + 1)

    def score(self, predictor: Predictor) -> float:
        return self.best_threshold(predictor)[0]

    def best_threshold(self, predictor: Predictor) -> tuple[float, float]:
        """The highest F1, and the threshold that gives it."""
        sentences, labels = self._validation
        probabilities = predictor.probabilities(sentences, np.arange(len(labels)))[:, :-1]
        gold = [{label.aspect for label in each} for each in labels]
        predictions = Predictions(self.classes, gold, list(probabilities))
        scores = [predictions.aspect_f1(threshold) or 0.0 for threshold in THRESHOLDS]
        best = np.flatnonzero(np.array(scores) == max(scores))
        return max(scores), THRESHOLDS[best[len(best) // 2]]


class PolarityTask:
    name = "Polarity"

    def __init__(
        self, training: Split, validation: Split, words: Vocabulary, aspect_words: Vocabulary | None
    ) -> None:
        self.words, self._aspect_words = words, aspect_words
        self.examples, self._validation = self._opinions(training), self._opinions(validation)

    def untrained(self, settings: Settings) -> Classifier:
        own_space = None if self._aspect_words is None else len(self._aspect_words)
        return Classifier.for_polarity(settings, len(self.words), own_space)

    def score(self, predictor: Predictor) -> float:
        held = self._validation
        assert held.aspects is not None
        found = predictor.probabilities(held.sentences, np.arange(len(held.targets)), held.aspects.numpy())
        pairs = zip(held.targets.argmax(1).tolist(), found.argmax(1).tolist(), strict=True)
        return scoring.accuracy([(POLARITIES[gold], POLARITIES[label]) for gold, label in pairs]) or 0.0

    def _opinions(self, split: Split) -> Examples:
        rows, aspects, classes = [], [], []
        for row, labels in enumerate(split.labels):
            for label in labels:
                if label.polarity:
                    rows.append(row)
                    aspects.append(label.aspect)
                    classes.append(POLARITIES.index(label.polarity))
        tokens = torch.from_numpy((self._aspect_words or self.words).encode_aspects(aspects))
        targets = torch.eye(len(POLARITIES))[classes]
        return Examples(split.sentences.take(np.array(rows, np.int64)), tokens, targets)


Task = AspectTask | PolarityTask
