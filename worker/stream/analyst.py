"""From a batch of messages to what may be committed for it, telling a bad post from a fault of ours."""

import logging
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Sequence
from operator import itemgetter

from aiokafka import TopicPartition
from aiokafka.record.default_records import DefaultRecord

from worker import metrics
from worker.analysis.pipeline import Outcome, Pipeline
from worker.logs import without_quotation
from worker.sections import InputSettings
from worker.settings import Settings
from worker.stream.lean import Message
from worker.stream.letter import Letter
from worker.stream.progress import Tally
from worker.stream.publish import FRAMING_BYTES
from worker.stream.transaction import Output

log = logging.getLogger(__name__)

MAX_FAULTS_IN_A_ROW = 10
MIN_SAMPLE, MAX_SAMPLE = 100, 1000  # messages
NEARLY_ALL = 0.95

PLAIN_POST = b'{"id": "1", "text": "Great food, rude staff."}'


class Stuck(Exception):
    """A partition cannot go on for now. Nothing of the batch is committed."""


class Sample:
    """The latest messages of a partition, and how many of them were refused."""

    def __init__(self) -> None:
        self.batches: deque[tuple[int, int]] = deque()
        self.messages = self.refused = 0

    def admit(self, messages: int, refused: int, reason: str) -> None:
        """Count a batch in, unless it shows that the input as a whole is being misread."""
        total, bad = self.messages + messages, self.refused + refused
        if total >= MIN_SAMPLE and bad >= NEARLY_ALL * total and refused >= NEARLY_ALL * messages:
            reason = without_quotation(reason)[:200]  # with the wrong `fields`, any value may be a text
            raise Stuck(f"{bad} of its last {total} messages are refused, so check its format: {reason!r}")
        self.batches.append((messages, refused))
        self.messages, self.refused = total, bad
        while self.messages - self.batches[0][0] >= MAX_SAMPLE:
            messages, refused = self.batches.popleft()
            self.messages -= messages
            self.refused -= refused


class Analyst:
    """Runs on the one inference thread. `pipeline` may be replaced between batches."""

    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.sources = {source.topic: source for source in settings.inputs}
        self.samples: defaultdict[TopicPartition, Sample] = defaultdict(Sample)
        for topic in self.sources:  # a rate needs the series from before its first rise
            count_work(topic, Outcome())
        metrics.STAGE_TIME.labels("analyse")

    def analyse(
        self,
        partition: TopicPartition,
        messages: Sequence[Message],
        next_offset: int,
        message_limit: int,
    ) -> Output:
        if not messages:
            return Output(next_offset)
        source = self.sources[partition.topic]
        began = time.perf_counter()
        try:
            outcome = self.pipeline.process(source, partition.partition, messages)
        except Exception:
            outcome = self.isolate(source, partition.partition, messages)
        refuse_oversized(outcome, message_limit)
        refused = outcome.refused
        self.samples[partition].admit(len(messages), len(refused), refused[-1][1] if refused else "")
        count_work(source.topic, outcome)
        metrics.BATCH_SIZE.observe(len(messages))
        metrics.STAGE_TIME.labels("analyse").observe(time.perf_counter() - began)
        timestamp = messages[0].timestamp
        return Output(
            next_offset,
            records=list(map(itemgetter(1, 2), outcome.records)),
            letters=[
                Letter.of(partition, messages[index], reason).record(message_limit)
                for index, reason in refused
            ],
            tally=Tally(len(set(map(itemgetter(0), outcome.records))), len(refused), outcome.skipped),
            sent_at=timestamp / 1000 if timestamp and timestamp > 0 else None,
        )

    def isolate(self, source: InputSettings, partition: int, messages: Sequence[Message]) -> Outcome:
        """Halve a batch that raised until the posts to blame stand alone, and refuse only those."""
        whole = Outcome()
        faults_in_a_row = 0
        stretches = [(0, len(messages))]  # the whole again first, in case the fault has passed
        while stretches:
            start, end = stretches.pop()
            try:
                part = self.pipeline.process(source, partition, messages[start:end])
            except Exception as fault:
                if end - start > 1:
                    middle = (start + end) // 2
                    stretches += [(middle, end), (start, middle)]
                    continue
                faults_in_a_row += 1
                if faults_in_a_row >= MAX_FAULTS_IN_A_ROW:
                    raise Stuck(f"the analysis keeps failing, with {describe(fault)}") from fault
                self.check_blame(source, partition, messages[start])
                reason = f"the analysis failed on this message, with {describe(fault)}"
                log.error("%s/%d/%d: %s", source.topic, partition, messages[start].offset, reason)
                whole.refused.append((start, reason))
            else:
                faults_in_a_row = 0
                whole.records += [(start + index, key, value) for index, key, value in part.records]
                whole.refused += [(start + index, reason) for index, reason in part.refused]
                whole.skipped += part.skipped
                whole.analysed += part.analysed
                whole.without_opinion += part.without_opinion
        return whole

    def check_blame(self, source: InputSettings, partition: int, message: Message) -> None:
        """Raise Stuck unless a plain post goes through and this message, right after it, still fails."""
        plain = DefaultRecord(message.offset, message.timestamp, 0, None, PLAIN_POST, [])
        try:
            self.pipeline.process(InputSettings(topic=source.topic, domain=source.domain), 0, [plain])
        except Exception as fault:
            raise Stuck(
                f"the analysis fails on any post, with {describe(fault)}: {str(fault)[:200]!r}"
            ) from fault
        try:
            self.pipeline.process(source, partition, [message])
        except Exception:
            return
        raise Stuck("the analysis fails now and then, on a message that it can take")


def count_work(topic: str, outcome: Outcome) -> None:
    metrics.RECORDS.labels(topic).inc(outcome.analysed)
    metrics.WITHOUT_OPINION.labels(topic).inc(outcome.without_opinion)
    for stage, seconds in outcome.seconds.items():
        metrics.STAGE_CPU.labels(stage).inc(seconds)


def refuse_oversized(outcome: Outcome, message_limit: int) -> None:
    room = message_limit - FRAMING_BYTES
    sizes = {
        index: len(key) + len(value)
        for index, key, value in outcome.records
        if value and len(key) + len(value) > room
    }
    if sizes:
        outcome.records = [record for record in outcome.records if record[0] not in sizes]
        outcome.refused += [
            (index, f"its record would be {size} bytes, and the broker takes {room}")
            for index, size in sizes.items()
        ]
        outcome.refused.sort()


def describe(fault: Exception) -> str:
    """The kind and the place. The exception's own words may quote a post, which must stay out of the log."""
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    return f"{type(fault).__name__} at {frame.filename}:{frame.lineno} in {frame.name}"
