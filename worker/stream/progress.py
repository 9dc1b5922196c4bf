"""How far a group has come in an input partition, and what became of the messages so far.

The tally rides in the committed offset's metadata, so it is exactly as safe as the offset.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import orjson
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.structs import OffsetAndMetadata

from worker.stream.clients import DENIALS, REQUEST_TIMEOUT_MS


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


async def read_progress(
    admin: AIOKafkaAdminClient, group: str, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, Progress]:
    # A coordinator that is loading or has moved answers with no partitions and an error that aiokafka
    # overlooks. `consumer.committed` takes that for "no offset", which would start the topic over.
    async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
        while True:
            try:
                committed = await admin.list_consumer_group_offsets(group, partitions=list(partitions))
            except errors.BrokerResponseError as error:
                if isinstance(error, DENIALS):
                    raise
            else:
                with contextlib.suppress(KeyError):
                    return {partition: Progress.decode(committed[partition]) for partition in partitions}
            await asyncio.sleep(0.1)
