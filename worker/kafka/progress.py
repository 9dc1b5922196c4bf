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

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.published + other.published,
            self.dead_letters + other.dead_letters,
            self.skipped + other.skipped,
        )

    def __str__(self) -> str:
        return f"{self.published} published, {self.dead_letters} dead letters, {self.skipped.total()} skipped"


@dataclass(frozen=True)
class Progress:
    offset: int | None  # of the next message; None before the first commit
    tally: Tally

    def lag(self, held: range) -> int:
        """How many of the offsets that the partition holds are still to be read."""
        return len(range(max(held.start, self.offset or 0), held.stop))

    def encode(self) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.offset, orjson.dumps({"version": 1, **vars(self.tally)}).decode())

    @classmethod
    def decode(cls, committed: OffsetAndMetadata) -> "Progress":
        try:
            counts = orjson.loads(committed.metadata)
            tally = Tally(counts["published"], counts["dead_letters"], Counter(counts["skipped"]))
        except (ValueError, KeyError, TypeError):  # no commit yet, or one by a tool that resets offsets
            tally = Tally()
        return cls(committed.offset if committed.offset >= 0 else None, tally)
