"""How a file would be read: its columns, the field that each holds, and its first posts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed
from worker.ingest.feeds.post import Post
from worker.ingest.files.layout import Column
from worker.ingest.files.options import FileOptions, Listener
from worker.ingest.files.reader import BATCH_ROWS, FileReader
from worker.sections import InputSettings, LimitSettings

MAX_NOTICES, MAX_BAD_ROWS = 20, 1000
POSTS_SHOWN, COLUMNS_SHOWN, CHARACTERS_SHOWN = 8, 300, 400
_DETAILS = ("id", "created_at", "date_only", "entity", "author", "rating", "lang", "reach", "attributes")


class Findings(Listener):
    """Keeps what a reader tells, within bounds."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self.bad_rows: list[dict[str, Any]] = []
        self.bad_row_count = 0
        self.sheets: list[str] = []
        self.columns: list[dict[str, str]] = []
        self.fields: dict[str, str] = {}
        self.share_read = 0.0
        self.is_stopped = False

    def on_notice(self, file: str, notice: str) -> None:
        if len(self.notices) < MAX_NOTICES and not notice.startswith("reading "):  # `fields` has that
            self.notices.append(notice)

    def on_bad_row(self, file: str, line: int, reason: object) -> None:
        self.bad_row_count += 1
        if len(self.bad_rows) < MAX_BAD_ROWS:
            self.bad_rows.append({"line": line, "reason": str(reason)})

    def on_sheets(self, names: Sequence[str]) -> None:
        self.sheets = list(names)

    def on_columns(self, columns: Sequence[Column], layout: Mapping[str, Column]) -> None:
        if not self.fields and (layout or not self.columns):  # of the first sheet that is read, or tried
            self.fields = {field: _encodable(column.name) for field, column in layout.items()}
            named = {
                column.name: column for column in reversed(columns[:COLUMNS_SHOWN]) if column.name.strip()
            }
            self.columns = [
                {"name": _encodable(name), "example": _encodable(next(iter(column.cells), "")[:60])}
                for name, column in reversed(named.items())
            ]

    def on_progress(self, share: float) -> None:
        self.share_read = max(self.share_read, share)
        if self.is_stopped:
            raise AbsaError("the import was stopped")


def _encodable(text: str) -> str:
    """Bytes that did not decode are lone surrogates, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def preview(options: FileOptions, limits: LimitSettings, source: InputSettings) -> dict[str, Any]:
    """Of the first batch of rows. A file that cannot be read gives `error`, and its columns if it has any."""
    found, error = Findings(), None
    posts: list[Post] = []
    try:
        with FileReader(replace(options, listener=found), limits, source, progress=False) as reader:
            feed, batches = Feed(options.apply_to(source), limits), reader.batches()
            rows = next(batches)
            if len(rows) < BATCH_ROWS:  # the end, or damage, is told after the rows before it
                rows = rows + next(batches, [])
            for row in rows:
                try:
                    posts += [item for item in feed.read(row.value) if isinstance(item, Post)]
                except InvalidMessage as fault:
                    reader.report(row.offset, fault)
            reader.reading.tell_unread()
    except (AbsaError, FileNotFoundError) as fault:  # it may be discarded meanwhile
        error = str(fault)
    for post in posts:
        post.entity = post.entity or options.entity or source.entity
    return {
        "error": error,
        "posts": [
            {"text": post.text[:CHARACTERS_SHOWN]} | {name: getattr(post, name) for name in _DETAILS}
            for post in posts[:POSTS_SHOWN]
        ],
        "has_entities": any(post.entity for post in posts),
        "notices": list(dict.fromkeys(found.notices)),
    } | {name: getattr(found, name) for name in ("sheets", "columns", "fields", "bad_rows", "bad_row_count")}
