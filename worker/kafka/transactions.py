"""The analysis's commit: records, dead letters and the input offsets are stored together, or not at all."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors

from worker.kafka.admin import Admin
from worker.kafka.clients import REQUEST_TIMEOUT_MS, close, new_client
from worker.kafka.errors import Unreachable
from worker.kafka.internals import add_to_transaction, client_of
from worker.kafka.messages import KeyValue, TopicPartition
from worker.kafka.packing import Columns
from worker.kafka.producer import Producer
from worker.kafka.progress import Progress, Tally
from worker.kafka.protocol import NO_MEMBER, Member
from worker.kafka.reader import TopicReader
from worker.settings import Settings

log = logging.getLogger(__name__)

# A transaction that a dead worker left open holds back the output's readers for about this long.
TRANSACTION_TIMEOUT_MS = 15_000
OPEN_TIMEOUT_S = 2 * REQUEST_TIMEOUT_MS / 1000
FENCED_AT_ONCE = 16
SETTLE_S = 2  # for the other new owners to fence their partitions' ids
COMMIT_AIM_S = 3
SMALL_COMMIT_AIM_S, SMALL_COMMIT_BYTES = 7, 250_000
LEAST_COMMIT_BYTES, MOST_COMMIT_BYTES = 20_000, 20_000_000

# The broker refuses these very records, so that joining the group anew would not help.
BROKER_REJECTIONS = (
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.CorruptRecordException,
)


@dataclass
class Output:
    """All that comes of consecutive messages of one partition."""

    records: Columns = field(default_factory=Columns)
    dead_letters: list[KeyValue] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    sent_at: float | None = None  # the first message's Kafka timestamp, in seconds
    has_oversize: bool = False  # a record or a letter did not fit the broker's limit

    def extend(self, later: "Output") -> None:
        self.records.extend(later.records)
        self.dead_letters += later.dead_letters
        self.tally += later.tally
        self.sent_at = self.sent_at or later.sent_at
        self.has_oversize |= later.has_oversize


class CommitPace:
    """How much a commit may hold to end well within its timeout, under a quota or on a slow link.

    A worker has one, since its partitions share the quota.
    """

    def __init__(self) -> None:
        self.most_bytes: float = MOST_COMMIT_BYTES

    @contextmanager
    def timing(self, size: int) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except TimeoutError:
            self._set(min(self.most_bytes, size / 16))  # how long it would have taken is not known
            raise Unreachable(
                f"Kafka was too slow for a commit of about {size // 1000:,} kB, as under a quota, "
                f"so the next ones hold up to {self.most_bytes // 1000:,.0f} kB"
            ) from None
        self.adjust(size, time.monotonic() - began)

    def adjust(self, size: int, seconds: float) -> None:
        def fits_in(aim_s: float) -> float:
            return size * aim_s / max(seconds, aim_s / 2)  # at most twice as much

        # A small commit may be slow for the brokers' latency alone, and smaller ones would never catch up.
        fitting = max(fits_in(COMMIT_AIM_S), min(fits_in(SMALL_COMMIT_AIM_S), SMALL_COMMIT_BYTES))
        self._set(min(self.most_bytes, fitting) if fitting < size else max(self.most_bytes, fitting))

    def _set(self, size: float) -> None:
        self.most_bytes = min(max(size, LEAST_COMMIT_BYTES), MOST_COMMIT_BYTES)


class TransactionalWriter:
    """The right to commit for some partitions of one input. After any failure, close it and open another.

    Each partition has a transactional id, which its new owner fences, and the writer uses that of its first.
    That one may pass to another worker than the rest, and later. So the broker also refuses the offsets of a
    member that the group has left behind, and a new owner waits for those that it took before.
    """

    def __init__(
        self,
        settings: Settings,
        reader: TopicReader,
        partitions: Sequence[TopicPartition],
        message_limit: int,
        member: Member = NO_MEMBER,
    ) -> None:
        self.settings = settings
        self.reader = reader
        self.partitions = partitions
        self.member = member
        self.progress: dict[TopicPartition, Progress] = {}  # as committed
        self.topic_id: str | None = None
        self.producer = new_client(
            Producer,
            settings,
            **self.producer_options(),
            max_batch_size=message_limit,
            metadata_max_age_ms=10_000,  # to notice added partitions
            retry_backoff_ms=10,  # a transaction often has to wait a moment for the one before it to settle
        )
        client_of(self.producer).member = member

    def producer_options(self) -> dict[str, Any]:
        return {
            "transactional_id": self._id_of(self.partitions[0]),
            "transaction_timeout_ms": TRANSACTION_TIMEOUT_MS,
        }

    def _id_of(self, partition: TopicPartition) -> str:
        return f"{self.settings.group}/{partition.topic}/{partition.partition}"

    async def open(self, admin: Admin) -> None:
        """Take the partitions over, and find the offsets to go on from."""
        async with asyncio.timeout(OPEN_TIMEOUT_S):
            await self.start()
            await self._fence_the_rest(admin)
            await self._wait_for_pending_offsets(admin)
            # Only now are the committed offsets final.
            self.progress = await admin.progress(self.settings.group, self.partitions)
            self.topic_id = (await admin.topic(self.partitions[0].topic)).id
            firsts = await self.reader.beginning_offsets(list(self.partitions))
        starts = {}
        for partition, progress in self.progress.items():
            offset, first = progress.offset, int(firsts[partition])
            if offset is None or progress.topic_id not in (None, self.topic_id):
                offset = first
            if lost := len(range(offset, first)):
                log.error(
                    "LOST: %s/%d no longer has offset %d. "
                    "Retention removed %d messages before they were read",
                    *partition,
                    offset,
                    lost,
                )
            if lost or progress.topic_id != self.topic_id:
                starts[partition] = Output(tally=Tally(lost=lost)), offset + lost
        if (
            starts
        ):  # even before any message: only an offset can show a later loss, or give an autoscaler a lag
            await self.commit(starts)

    async def start(self) -> None:
        # This shuts out the id's last user, and waits until its last transaction is committed or aborted.
        await self.producer.start()
        # Until it knows of a topic, a producer keeps asking for the metadata of all in the cluster.
        await self.producer.partitions_for(self.settings.output_topic)

    async def _fence_the_rest(self, admin: Admin) -> None:
        """After our own id, so that of two writers that fence each other's, at least one is shut out."""
        first, *rest = self.partitions
        if self.member == NO_MEMBER:  # a worker may be writing for them, under any id of the topic
            count = (await admin.topic(first.topic)).partitions
            rest = [TopicPartition(first.topic, n) for n in range(count) if n != first.partition]
        for start in range(0, len(rest), FENCED_AT_ONCE):
            ids = map(self._id_of, rest[start : start + FENCED_AT_ONCE])
            await asyncio.gather(*(admin.fence(each, TRANSACTION_TIMEOUT_MS) for each in ids))

    async def _wait_for_pending_offsets(self, admin: Admin) -> None:
        """One that stays is under an id that its new owner has yet to fence, or was left open."""
        abort_at = time.monotonic() + SETTLE_S
        tried: set[TopicPartition] = set()
        while pending := await admin.with_pending_offset(self.settings.group, self.partitions):
            if time.monotonic() < abort_at or not (partition := min(set(pending) - tried, default=None)):
                await asyncio.sleep(0.05)
                continue
            tried.add(partition)
            if partition == self.partitions[0]:
                await self.abort_left_open()
            else:
                other = TransactionalWriter(
                    self.settings, self.reader, [partition], LEAST_COMMIT_BYTES, self.member
                )
                try:
                    await other.start()
                    await other.abort_left_open()
                finally:
                    await other.close()

    async def is_current(self, admin: Admin, partition: TopicPartition) -> bool:
        """Whether nobody else has moved its offset, and retention has not passed it."""
        offset = self.progress[partition].offset or 0
        committed = (await admin.progress(self.settings.group, [partition]))[partition]
        first = (await self.reader.beginning_offsets([partition]))[partition]
        return bool(committed.offset == offset >= first)

    async def abort_left_open(self) -> None:
        """Abort a transaction under our id that the broker calls finished, but has left open (KAFKA-20734).

        The id's next commit would take its records along, and so double them. To abort it can lose nothing,
        since its offsets go too.
        """
        log.warning("%s/%d: aborting any transaction that the broker left open", *self.partitions[0])
        await self.begin()
        for topic in (self.settings.output_topic, self.settings.dead_letter_topic):
            for number in await self.producer.partitions_for(topic):
                add_to_transaction(self.producer, TopicPartition(topic, number))
        await self.send_offset({self.partitions[0]: Progress(0, Tally())})  # any offset takes the group in
        await self.producer.abort_transaction()

    async def commit(self, outputs: Mapping[TopicPartition, tuple[Output, int]]) -> None:
        """Each with its next offset. Each comment says what a crash just after that step leaves behind."""
        # The first partition's offset always goes along, so that its next owner can see what is left open.
        whole, progress = Output(), {self.partitions[0]: self.progress[self.partitions[0]]}
        for partition, (output, next_offset) in outputs.items():
            whole.records.extend(output.records)
            whole.dead_letters += output.dead_letters
            progress[partition] = Progress(
                next_offset, self.progress[partition].tally + output.tally, self.topic_id
            )
        async with asyncio.timeout(TRANSACTION_TIMEOUT_MS / 1000):
            # 1. Nothing. The next owner analyses the same messages again.
            await self.begin()
            # 2. Records in an open transaction. No read_committed reader sees them, and the id's next
            #    owner aborts them in `open` (or else the broker does, at the timeout).
            await self.send_records(whole.records)
            # 3. Dead letters too, aborted likewise.
            await self.send_dead_letters(whole.dead_letters)
            # 4. Pending offsets too. They are aborted with them, so the old offsets stand.
            await self.send_offset(progress)
            # 5. All of it, visible, and the next owner starts after it. A crash during this step leaves
            #    either that or what step 4 does: the broker decides, and `open` waits for its decision.
            await self.end()
        # Redis has no step here. It reads the opinions topic by offsets of its own (agents/aggregate.py).
        self.progress |= progress

    async def begin(self) -> None:
        await self.producer.begin_transaction()

    async def send_records(self, records: Columns) -> None:
        await self.producer.publish(self.settings.output_topic, records)

    async def send_dead_letters(self, letters: list[KeyValue]) -> None:
        await self.producer.publish(self.settings.dead_letter_topic, letters)

    async def send_offset(self, progress: Mapping[TopicPartition, Progress]) -> None:
        offsets = {partition: each.encode() for partition, each in progress.items()}
        await self.producer.send_offsets_to_transaction(offsets, self.settings.group)

    async def end(self) -> None:
        await self.producer.commit_transaction()

    async def close(self) -> None:
        await close(self.producer)
