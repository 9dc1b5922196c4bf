"""A replayed post's gold labels: from its message, or from a file that gives them by id."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from absa_nn import AbsaError
from absa_nn.results import GENERAL
from training.documents import Document
from training.readers import JSON
from training.readers.posts import document_of
from worker.ingest.feeds.documents import parse
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.files.label_tables import TABLES, Row, posts_of, rows_of
from worker.records import Record
from worker.replay.ranges import Notify

FAULTS_SHOWN = 10


class Gold(NamedTuple):
    document: Document  # its aspects stand under GENERAL, whatever their domain
    two_point: bool  # its contest asks only for positive or negative


class LabelSource:
    def __init__(self, file: Path | None, notify: Notify) -> None:
        self._file, self._notify = file, notify
        self._rows: defaultdict[str, list[tuple[int, Row]]] = defaultdict(list)
        self._used: set[str] = set()
        self._faults = 0
        if file:
            self._read(file)

    def find(self, topic: str, record: Record, message: bytes | None) -> Gold | None:
        """The file's labels come before the message's."""
        gold = self._in_file(record) if record.id in self._rows else None
        gold = gold or (self._in_message(topic, record, message) if message else None)
        return gold if gold and _is_labelled(gold.document) else None

    def finish(self) -> None:
        if self._faults > FAULTS_SHOWN:
            self._notify(f"{self._faults - FAULTS_SHOWN:,} more faulty labels were skipped")
        if unused := len(self._rows) - len(self._used):
            self._notify(
                f"{self._file}: {unused:,} of {len(self._rows):,} ids match no replayed post with that text"
            )

    def _read(self, file: Path) -> None:
        if file.suffix.lower() not in (*TABLES, *JSON):
            raise AbsaError("--labels takes CSV or JSON Lines. Put a corpus on a topic with `absa send`")
        faults: list[str] = []
        for line, row in rows_of(file, faults, by_id=True):
            if row.get("id") in (None, ""):
                faults.append(f"line {line}: it has no id; skipped it")
            else:
                self._rows[str(row["id"])].append((line, row))
        if not self._rows:
            raise AbsaError(f"{file} has no labels with an id")
        for fault in faults:
            self._report(f"{file}: {fault}")

    def _in_file(self, record: Record) -> Gold | None:
        rows = [(line, row | {"text": row.get("text") or record.text}) for line, row in self._rows[record.id]]
        # Another topic may have the same id, and an edit may have changed the text since it was labelled.
        text = "".join(record.text.split())
        rows = [(line, row) for line, row in rows if "".join(str(row["text"]).split()).lstrip("'") in text]
        if not rows:
            return None
        self._used.add(record.id)
        faults: list[str] = []
        posts = posts_of(rows, GENERAL, faults)
        for fault in faults:
            self._report(f"{self._file}: {fault}")
        return Gold(posts[-1][1], False) if posts else None

    def _in_message(self, topic: str, record: Record, message: bytes) -> Gold | None:
        try:
            post = parse(message)
        except InvalidMessage:  # it is inside a wrapper, so "gold" is no field of ours
            return None
        if not isinstance(post, dict) or not isinstance(post.get("gold"), dict):
            return None
        try:
            return Gold(document_of(post | {"text": record.text}, GENERAL), post.get("two_point") is True)
        except AbsaError as fault:
            assert record.origin  # it was replayed from Kafka
            where = f"{topic}/{record.origin.partition}/{record.origin.offset}"
            self._report(f"{where}: {fault}; skipped its labels")
            return None

    def _report(self, fault: str) -> None:
        self._faults += 1
        if self._faults <= FAULTS_SHOWN:
            self._notify(fault)


def _is_labelled(document: Document) -> bool:
    """That a sentence has no opinion is a label too."""
    return bool(document.polarity) or any(passage.aspects or passage.targets for passage in document.passages)
