"""How far a group has come in an input partition, and what became of the messages so far.

The tally is stored in the committed offset's metadata, so it is exactly as safe as the offset.
"""

from collections import Counter
from dataclasses import dataclass, field

import orjson
from aiokafka.structs import OffsetAndMetadata


@dataclass(frozen=True)
class Tally:
    """Input messages by outcome."""

    published: int = 0  # as a record or a tombstone
    dead_letters: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    lost: int = 0  # offsets that retention removed before they were read

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.published + other.published,
            self.dead_letters + other.dead_letters,
            self.skipped + other.skipped if other.skipped else self.skipped,
            self.lost + other.lost,
        )

    def __str__(self) -> str:
        return f"{self.published} published, {self.dead_letters} dead letters, {self.skipped.total()} skipped"


@dataclass(frozen=True)
class Progress:
    offset: int | None  # of the next message; None before the first commit
    tally: Tally
    topic_id: str | None = None  # the offset means nothing under another

    def lost(self, held: range) -> int:
        """With what a worker has yet to find missing."""
        return self.tally.lost + (0 if self.offset is None else len(range(self.offset, held.start)))

    def lag(self, held: range) -> int:
        """How many of the offsets that the partition holds are still to be read."""
        return len(range(max(held.start, self.offset or 0), held.stop))

    def encode(self) -> OffsetAndMetadata:
        fields = {"version": 1, **vars(self.tally), "topic_id": self.topic_id}
        return OffsetAndMetadata(self.offset, orjson.dumps(fields).decode())

    @classmethod
    def decode(cls, committed: OffsetAndMetadata) -> "Progress":
        offset = committed.offset if committed.offset >= 0 else None
        try:
            fields = orjson.loads(committed.metadata)
            counts = fields["published"], fields["dead_letters"], Counter(fields["skipped"])
            return cls(offset, Tally(*counts, fields.get("lost", 0)), fields.get("topic_id"))
        except (ValueError, KeyError, TypeError):  # no commit yet, or one by a tool that resets offsets
            return cls(offset, Tally())
