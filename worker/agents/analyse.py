"""The analyse agent: from the input topics to records and dead letters, exactly once."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from functools import partial
from importlib.metadata import version
from itertools import accumulate, groupby, pairwise, starmap
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from worker import metrics
from worker.agents.reload import ModelReloader
from worker.analysis.isolation import (
    MIN_SAMPLE,
    TOO_LARGE,
    AnalysisBroken,
    AnalysisFailed,
    RefusalRate,
    process_isolated,
    refuse_oversize,
)
from worker.analysis.pipeline import Outcome, Pipeline
from worker.kafka.admin import Admin
from worker.kafka.consumer import BatchConsumer
from worker.kafka.dead_letters import DeadLetter
from worker.kafka.errors import UNREADABLE
from worker.kafka.group import Session
from worker.kafka.messages import FRAMING_BYTES, MESSAGE_OVERHEAD_BYTES, Message, TopicPartition
from worker.kafka.overrides import Overrides
from worker.kafka.packing import Columns, lone_headers
from worker.kafka.progress import Tally
from worker.kafka.promotions import catch_up
from worker.kafka.queue import Batch, Pause, PauseReason, Sink
from worker.kafka.reader import open_reader
from worker.kafka.shared_writer import CHECK_EVERY_S, SharedWriter
from worker.kafka.topics import ensure_topics
from worker.kafka.transactions import CommitPace, Output
from worker.settings import Settings
from worker.versions import STAMP_HEADER, encode_stamp

if TYPE_CHECKING:
    from absa_nn import Analyzer

log = logging.getLogger(__name__)

LOOK_AHEAD_S = 5
SMALL_RECORD_BYTES = 10_000  # if the broker takes not even this, the fault is no post's


class InputConsumer(BatchConsumer[Output]):
    lag_gauge = metrics.INPUT_LAG
    pipeline: Pipeline  # replaced between batches, when the watchlist is edited or a model promoted
    analyzer: "Analyzer"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.group = settings.group
        self.topics = [source.topic for source in settings.inputs]
        self.batch_size = settings.worker.batch_size
        self.batch_wait_s = settings.worker.batch_wait_ms / 1000
        self.overrides = Overrides(settings)
        self.models = ModelReloader(settings, self.overrides, settings.device, self.use_model)
        self._watching, self._rebuilding = settings, threading.Lock()
        self.message_limits: dict[TopicPartition, int] = {}  # the broker's, when each sink was opened
        self.topic_ids: dict[TopicPartition, str | None] = {}
        self.pace = CommitPace()
        self.tally = Tally()  # of this process
        self.inference = ThreadPoolExecutor(1, "inference")  # off the event loop, or heartbeats would stop
        self.refusals: defaultdict[TopicPartition, RefusalRate] = defaultdict(RefusalRate)
        self.broken: set[TopicPartition] = set()  # whose last batch met a model that fails on any post
        metrics.IN_GROUP.set_function(lambda: self.status.assigned is not None)
        for topic in self.topics:  # a rate needs the series from before its first rise
            count_work(topic, Outcome())
            count_outcomes(topic, Tally())
            metrics.DELAY.labels(topic)
        for stage in ("analyse", "commit"):
            metrics.STAGE_TIME.labels(stage)

    async def analyse(self, batches: AsyncIterable[Batch[Output]]) -> None:
        """The agent."""
        loop = asyncio.get_running_loop()
        async for first in batches:
            if first.cancelled or first.started:
                continue
            together = [first, *self.waiting_beside(first)]
            steps, outcomes = list(map(self.processing, together)), []
            if len(together) > 1:
                with self.status.busy():
                    outcomes = await loop.run_in_executor(self.inference, self.process_together, together)
            for number, batch in enumerate(together):
                with steps[number]:
                    if outcomes:
                        batch.result = self.make_output(batch.partition, batch.messages, outcomes[number])
                    else:
                        job = batch.partition, batch.messages
                        batch.result = await loop.run_in_executor(self.inference, self.make_output, *job)

    def process_together(self, batches: Sequence[Batch[Output]]) -> list[Outcome]:
        """None at all after a fault: each batch is then processed alone, which finds what is to blame."""
        source, began = self.settings.input_of(batches[0].partition.topic), time.perf_counter()
        edges = list(accumulate((len(batch.messages) for batch in batches), initial=0))
        if not edges[-1]:
            return [Outcome() for _ in batches]
        try:
            whole = self.pipeline.process_together(
                source, {each.partition.partition: each.messages for each in batches}
            )
        except Exception:
            return []
        count_work(source.topic, whole)
        time_work(edges[-1], began)
        return list(starmap(whole.part, pairwise(edges)))

    def make_output(
        self, partition: TopicPartition, messages: Sequence[Message], ready: Outcome | None = None
    ) -> Output:
        """`ready` is their outcome, if they were processed with others."""
        if not messages:
            return Output()
        began = time.perf_counter()
        limit = self.message_limits.get(partition, self.settings.kafka.max_message_bytes)
        try:
            outcome = (
                refuse_oversize(ready, record_room(limit))
                if ready
                else self.process(partition, messages, limit)
            )
            self.refusals[partition].check(messages[0].offset, len(messages), outcome)
        except AnalysisFailed as failure:
            (self.broken.add if isinstance(failure, AnalysisBroken) else self.broken.discard)(partition)
            raise Pause(str(failure)) from failure
        self.broken.discard(partition)
        if not ready:
            count_work(partition.topic, outcome)
            time_work(len(messages), began)
        letters = [DeadLetter.of(messages[index], reason) for index, reason in outcome.refused]
        timestamp = messages[0].timestamp
        indexes, keys, values = (list(map(itemgetter(at), outcome.records)) for at in range(3))
        return Output(
            records=Columns(
                keys, values, lone_headers(STAMP_HEADER, list(map(encode_stamp, outcome.stamps)))
            ),
            dead_letters=[letter.as_message(limit) for letter in letters],
            tally=Tally(len(set(indexes)), len(letters), outcome.skipped),
            sent_at=timestamp / 1000 if timestamp and timestamp > 0 else None,
            has_oversize=any(each.reason.startswith(TOO_LARGE) or 2 * each.size > limit for each in letters),
        )

    def process(self, partition: TopicPartition, messages: Sequence[Message], limit: int) -> Outcome:
        source = self.settings.input_of(partition.topic)
        return process_isolated(self.pipeline, source, partition.partition, messages, record_room(limit))

    async def look_past_junk(self, partition: TopicPartition, held: range) -> None:
        """For a while. A partition that is paused for its refusals must not keep good posts waiting."""
        refusals, loop = self.refusals[partition], asyncio.get_running_loop()
        if refusals.look_from is None or not (ahead := range(max(refusals.look_from, held.start), held.stop)):
            return
        deadline, limit = time.monotonic() + LOOK_AHEAD_S, self.message_limits[partition]
        async with (
            open_reader(self.settings) as reader,
            aclosing(reader.read({partition: ahead}, MIN_SAMPLE)) as samples,
        ):
            with suppress(AnalysisFailed, *UNREADABLE):
                async for sample in samples:
                    outcome = await loop.run_in_executor(
                        self.inference, self.process, partition, sample, limit
                    )
                    # A transaction's marker may follow the last one.
                    refusals.look(sample, outcome, are_last=sample[-1].offset + 2 >= held.stop)
                    if refusals.look_from is None or time.monotonic() > deadline:
                        return

    async def load_model(self) -> None:
        await catch_up(self.settings, self.overrides)  # or the first posts would miss a promotion
        await self.models.tick()

    def use_model(self, analyzer: "Analyzer") -> None:
        analyzer.check()  # so that no transaction waits for a compiler
        with self._rebuilding:
            self._rebuild(self._watching, analyzer)
        # A slow model's poll must not wait long for the agent, or the consumer would leave its group.
        self.poll_size = int(min(type(self).poll_size, analyzer.batch_bytes / MESSAGE_OVERHEAD_BYTES))
        metrics.MODEL.info({"model": analyzer.name, "device": analyzer.device, "version": version("absa")})

    def use_watchlist(self, settings: Settings) -> None:
        with self._rebuilding:
            self._rebuild(settings, self.analyzer)

    def _rebuild(self, settings: Settings, analyzer: "Analyzer") -> None:
        self.pipeline = Pipeline(settings, analyzer, self.overrides.forgotten, self.overrides.corrections)
        self._watching, self.analyzer = settings, analyzer
        metrics.WATCHED_ENTITIES.set(len(settings.entities))

    async def prepare(self, admin: Admin) -> None:
        await ensure_topics(self.settings)  # one may have been deleted meanwhile
        await self.overrides.load()

    def sinks(self, session: Session, assigned: Collection[TopicPartition]) -> list[Sink[Output]]:
        names = ", ".join(f"{topic}/{number}" for topic, number in sorted(assigned))
        log.info("Joined the group, with %s", names or "no partition: there are more workers than partitions")
        by_topic = groupby(sorted(assigned), attrgetter("topic"))
        inputs = [AssignedInput(self, session, list(partitions)) for _, partitions in by_topic]
        return [KafkaSink(self, each, partition) for each in inputs for partition in each.partitions]

    async def on_outage(self, error: Exception, delay_s: float) -> None:
        metrics.GROUP_FAILURES.inc()
        log.warning("Out of the group: %s. Trying again in %.1f s", error, delay_s)

    def advice(self, reason: PauseReason) -> str:
        (topic, number), _, until = reason
        return f"To dead-letter these messages instead: absa dead-letters skip {topic} {number} --to {until}"


class AssignedInput:
    """The partitions of one topic in one assignment."""

    def __init__(self, consumer: InputConsumer, session: Session, partitions: list[TopicPartition]) -> None:
        self.session, self.partitions = session, partitions
        self._open = partial(SharedWriter, consumer.settings, session, partitions, consumer.pace, set())
        self._shared: SharedWriter | None = None

    def shared_writer(self) -> SharedWriter:
        if not self._shared or self._shared.is_over:
            self._shared = self._open()
        return self._shared


class KafkaSink(Sink[Output]):
    """Commits one input partition, in transactions that it shares with the topic's others."""

    restarts_past_the_end = True
    may_hang = False
    idle_commit_s = CHECK_EVERY_S

    def __init__(self, consumer: InputConsumer, assigned: AssignedInput, partition: TopicPartition) -> None:
        self.partitions = [partition]
        self._consumer = consumer
        self._assigned = assigned

    @property
    def commit_bytes(self) -> float:
        return self._consumer.pace.most_bytes

    @property
    def batch_bytes(self) -> float:
        return min(self.commit_bytes, self._consumer.analyzer.batch_bytes)

    def interval_after(self, batches: Sequence[Batch[Output]]) -> float:
        return self._shared.next_commit_at - time.monotonic()

    async def open(self) -> dict[TopicPartition, int]:
        consumer, reader, [partition] = self._consumer, self._assigned.session.reader, self.partitions
        self._shared = shared = self._assigned.shared_writer()
        offset = await shared.join(partition)
        if shared.writer.topic_id != consumer.topic_ids.get(partition):
            consumer.refusals.pop(partition, None)
        consumer.topic_ids[partition] = shared.writer.topic_id
        consumer.message_limits[partition] = shared.message_limit
        if consumer.refusals[partition].look_from is not None:
            await consumer.look_past_junk(partition, (await reader.bounds([partition]))[partition])
        metrics.INPUT_LOST.labels(*partition).set(shared.writer.progress[partition].tally.lost)
        return {partition: offset}

    async def commit(self, batches: Sequence[Batch[Output]]) -> None:
        if not batches:
            await self._shared.idle()
            return
        output, [partition] = Output(), self.partitions
        for batch in batches:
            output.extend(batch.result)
        size = sum(batch.size for batch in batches)
        await self._shared.commit(partition, output, batches[-1].next_offset, size)
        self._consumer.tally += output.tally
        count_outcomes(partition.topic, output.tally)
        if output.sent_at is not None:
            metrics.DELAY.labels(partition.topic).observe(max(0, time.time() - output.sent_at))

    async def close(self) -> None:
        await self._shared.leave(self.partitions[0])


def record_room(message_limit: int) -> int:
    return max(message_limit, SMALL_RECORD_BYTES) - FRAMING_BYTES


def time_work(messages: int, began: float) -> None:
    metrics.BATCH_SIZE.observe(messages)
    metrics.STAGE_TIME.labels("analyse").observe(time.perf_counter() - began)


def count_work(topic: str, outcome: Outcome) -> None:
    metrics.RECORDS.labels(topic).inc(outcome.analysed)
    metrics.WITHOUT_OPINION.labels(topic).inc(outcome.without_opinion)
    metrics.UNREAD.labels(topic).inc(outcome.unread)
    for stage, seconds in outcome.seconds.items():
        metrics.STAGE_CPU.labels(stage).inc(seconds)


def count_outcomes(topic: str, tally: Tally) -> None:
    metrics.POSTS.labels(topic, "published").inc(tally.published)
    metrics.POSTS.labels(topic, "dead_letter").inc(tally.dead_letters)
    metrics.POSTS.labels(topic, "skipped").inc(tally.skipped.total())
