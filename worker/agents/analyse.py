"""The analyse agent: from the input topics to records and dead letters, exactly once."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from operator import itemgetter

from worker import metrics
from worker.analysis.isolation import AnalysisFailed, RefusalRate, process_isolated
from worker.analysis.pipeline import Outcome, Pipeline
from worker.kafka.admin import Admin
from worker.kafka.consumer import BatchConsumer
from worker.kafka.dead_letters import DeadLetter
from worker.kafka.group import Session
from worker.kafka.messages import FRAMING_BYTES, Message, TopicPartition
from worker.kafka.overrides import Overrides
from worker.kafka.progress import Tally
from worker.kafka.queue import Batch, Pause, PauseReason, Sink
from worker.kafka.topics import ensure_topics, message_limit
from worker.kafka.transactions import BROKER_REJECTIONS, Output, TransactionalWriter
from worker.settings import Settings

log = logging.getLogger(__name__)


class InputConsumer(BatchConsumer[Output]):
    lag_gauge = metrics.INPUT_LAG
    pipeline: Pipeline  # replaced between batches, when the watchlist is edited

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.group = settings.group
        self.topics = [source.topic for source in settings.inputs]
        self.batch_size = settings.worker.batch_size
        self.batch_wait_s = settings.worker.batch_wait_ms / 1000
        self.message_limit = settings.kafka.max_message_bytes  # until the broker has been asked
        self.overrides = Overrides(settings)
        self.tally = Tally()  # of this process
        self.inference = ThreadPoolExecutor(1, "inference")  # off the event loop, or heartbeats would stop
        self._refusals: defaultdict[TopicPartition, RefusalRate] = defaultdict(RefusalRate)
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
        async for batch in batches:
            if not batch.cancelled:
                with self.processing(batch):
                    job = batch.partition, batch.messages
                    batch.result = await loop.run_in_executor(self.inference, self.make_output, *job)

    def make_output(self, partition: TopicPartition, messages: Sequence[Message]) -> Output:
        if not messages:
            return Output()
        source, limit, began = (
            self.settings.input_of(partition.topic),
            self.message_limit,
            time.perf_counter(),
        )
        try:
            outcome = process_isolated(
                self.pipeline, source, partition.partition, messages, limit - FRAMING_BYTES
            )
            self._refusals[partition].check(len(messages), outcome)
        except AnalysisFailed as failure:
            raise Pause(str(failure)) from failure
        count_work(source.topic, outcome)
        metrics.BATCH_SIZE.observe(len(messages))
        metrics.STAGE_TIME.labels("analyse").observe(time.perf_counter() - began)
        letters = [DeadLetter.of(messages[index], reason) for index, reason in outcome.refused]
        timestamp = messages[0].timestamp
        return Output(
            records=[*outcome.as_messages()],
            dead_letters=[letter.as_message(limit) for letter in letters],
            tally=Tally(len(set(map(itemgetter(0), outcome.records))), len(letters), outcome.skipped),
            sent_at=timestamp / 1000 if timestamp and timestamp > 0 else None,
        )

    async def load_model(self) -> None:
        def load() -> None:
            from absa_nn import Analyzer  # torch takes seconds, during which the probes must answer

            self.analyzer = Analyzer.load(self.settings.model, device=self.settings.device)
            self.use_watchlist(self.settings)

        await asyncio.get_running_loop().run_in_executor(self.inference, load)
        name, device = self.analyzer.name, self.analyzer.device
        metrics.MODEL.info({"model": name, "device": device, "version": version("absa")})
        log.info("Loaded model %s on %s", name, device)

    def use_watchlist(self, settings: Settings) -> None:
        self.pipeline = Pipeline(settings, self.analyzer, self.overrides.forgotten)
        metrics.WATCHED_ENTITIES.set(len(settings.entities))

    async def prepare(self, admin: Admin) -> None:
        await ensure_topics(self.settings)  # one may have been deleted meanwhile
        await self.overrides.load()

    def sinks(self, session: Session, assigned: Collection[TopicPartition]) -> list[Sink[Output]]:
        names = ", ".join(f"{topic}/{number}" for topic, number in sorted(assigned))
        log.info("Joined the group, with %s", names or "no partition: there are more workers than partitions")
        return [KafkaSink(self, session, partition) for partition in assigned]

    async def on_outage(self, error: Exception, delay_s: float) -> None:
        metrics.GROUP_FAILURES.inc()
        log.warning("Out of the group: %s. Trying again in %.1f s", error, delay_s)

    def advice(self, reason: PauseReason) -> str:
        (topic, number), _, until = reason
        return f"To dead-letter these messages instead: absa dead-letters skip {topic} {number} --to {until}"


class KafkaSink(Sink[Output]):
    """Commits one input partition, in transactions."""

    skips_lost_offsets = True

    def __init__(self, consumer: InputConsumer, session: Session, partition: TopicPartition) -> None:
        self.partitions = [partition]
        self._consumer = consumer
        self._session = session
        self._writer: TransactionalWriter | None = None

    async def open(self) -> dict[TopicPartition, int]:
        settings, admin, [partition] = self._consumer.settings, self._session.admin, self.partitions
        limit = await message_limit(settings, [settings.output_topic, settings.dead_letter_topic], admin)
        self._consumer.message_limit = limit
        self._writer = TransactionalWriter(settings, self._session.reader, partition, limit)
        return {partition: await self._writer.open(admin)}

    async def commit(self, batches: Sequence[Batch[Output]]) -> None:
        assert self._writer
        output, topic = Output(), self.partitions[0].topic
        for batch in batches:
            output.extend(batch.result)
        try:
            with metrics.STAGE_TIME.labels("commit").time():
                await self._writer.commit(output, batches[-1].next_offset)
        except BROKER_REJECTIONS as rejection:
            kind = type(rejection).__name__
            raise Pause(f"the broker refuses its output ({kind}); see kafka.max_message_bytes") from rejection
        self._consumer.tally += output.tally
        count_outcomes(topic, output.tally)
        if output.sent_at is not None:
            metrics.DELAY.labels(topic).observe(max(0, time.time() - output.sent_at))

    async def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            await writer.close()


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
