"""The posts that the model is least sure of, as a table to correct and give to `absa train`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson

from absa_nn.models.base import Model
from absa_nn.results import GENERAL
from absa_nn.text.segment import segment
from training.documents import Document, Passage
from training.evaluate import predict
from worker.records import Opinion, Record
from worker.replay.summary import Export
from worker.replay.top import Top
from worker.spreadsheets import to_csv

COLUMNS = ("id", "text", "aspect", "polarity", "target", "confidence", "domain")
Row = tuple[str, str, str, str, str, float | str, str]


class LeastConfident:
    """A file is trained on as one domain, so it holds one: the given one, or else the one with most posts."""

    def __init__(self, model: Model, count: int, domain: str | None) -> None:
        self._model, self._domain = model, domain
        self._tops: defaultdict[str, Top[Record]] = defaultdict(lambda: Top(count))
        self._posts: Counter[str] = Counter()

    def add(self, records: Sequence[Record]) -> None:
        by_domain = defaultdict(list)
        for record in records:
            if record.text.strip() and self._domain in (None, record.domain):
                by_domain[record.domain].append(record)
        for domain, group in by_domain.items():
            self._posts[domain] += len(group)
            for record, uncertainty in zip(group, self._uncertainties(group, domain), strict=True):
                self._tops[domain].offer(record.text, uncertainty, record)

    def write(self, path: Path) -> Export:
        domain, *others = [name for name, _ in self._posts.most_common()] or [self._domain or GENERAL]
        records = self._tops[domain].items()
        rows = [row for record in records for row in self._rows(record)]
        if path.suffix.lower() == ".jsonl":
            path.write_bytes(
                b"".join(orjson.dumps(dict(zip(COLUMNS, row, strict=True))) + b"\n" for row in rows)
            )
        else:
            path.write_bytes(to_csv(COLUMNS, rows))
        return Export(len(records), domain, others)

    def _uncertainties(self, records: Sequence[Record], domain: str) -> list[float]:
        """How unlikely the model finds it that all its labels are right, as a log, for each sentence.

        A record does not show how near an aspect came to being found, so the model is asked again.
        """
        documents = [Document((Passage(record.text, {domain: []}),), record.polarity) for record in records]
        asked = predict(self._model, documents, domain)
        logs = np.array(
            [sum(math.log(o.confidence or 0.01) for o in record.opinions) for record in records], float
        )
        if asked.aspect_probabilities:
            present = np.array(asked.aspect_probabilities)  # (P, A)
            logs += np.log(np.maximum(present, 1 - present)).sum(1)
        if asked.of_documents:
            scores = np.array([row for _, row in asked.of_documents])  # (P, 3)
            logs += np.log(scores.max(1) / scores.sum(1))
        sentences = [len({opinion.sentence for opinion in record.opinions}) or 1 for record in records]
        # Rounded, so that the last bits of a sum cannot reorder the file.
        uncertainties: list[float] = (-logs / sentences).round(6).tolist()
        return uncertainties

    def _rows(self, record: Record) -> Iterator[Row]:
        learned = self._model.domains[record.domain].aspects  # a keyword's aspect is the watchlist's label
        for sentence, opinions in _sentences(record):
            labels = {(o.aspect, o.polarity): o.confidence for o in opinions if o.aspect in learned}
            for (aspect, polarity), confidence in labels.items():
                yield record.id, sentence, aspect, polarity, "", confidence, record.domain
            if not labels:
                yield record.id, sentence, "", "", "", "", record.domain


def _sentences(record: Record) -> Iterator[tuple[str, list[Opinion]]]:
    """The record has the spans of those with opinions. The rest lie between them."""
    by_span = defaultdict(list)
    for opinion in record.opinions:
        by_span[opinion.sentence].append(opinion)
    position = 0
    for start, end in sorted(by_span):
        yield from ((sentence, []) for sentence in _split(record.text[position:start]))
        yield record.text[start:end], by_span[start, end]
        position = end
    yield from ((sentence, []) for sentence in _split(record.text[position:]))


def _split(text: str) -> list[str]:
    segments = segment([text])
    starts = (segments.starts[segments.begins_sentence] - segments.text_starts[0]).tolist()
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], len(text)], strict=False)]
