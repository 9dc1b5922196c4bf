"""What Kafka knows of the workers, seen from outside: how many run, and what waits for them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from absa_nn import AbsaError
from worker.kafka.admin import Admin, open_admin
from worker.kafka.errors import DENIALS, NoSuchTopic
from worker.kafka.messages import OffsetRanges, TopicPartition
from worker.kafka.reader import TopicReader, open_reader
from worker.settings import Settings

Result = TypeVar("Result")

POLL_EVERY_S = 1
ANSWER_WITHIN_S = 10


@dataclass(frozen=True)
class Workload:
    """None stands for what we have no right to ask."""

    at: float  # monotonic
    workers: int | None
    unanalysed: OffsetRanges | None  # of the inputs
    opinions_id: str
    opinions: OffsetRanges
    losses: Sequence[str] = ()  # of input that was never read, in words


async def read_workload(settings: Settings) -> Workload | None:
    """For a command that can do without: None if Kafka does not answer at once."""
    with contextlib.suppress(AbsaError, TimeoutError):
        async with (
            asyncio.timeout(ANSWER_WITHIN_S),
            contextlib.aclosing(watch_workload(settings)) as workloads,
        ):
            return await anext(workloads)
    return None


async def watch_workload(settings: Settings) -> AsyncGenerator[Workload, None]:
    """Until Kafka fails, which is an AbsaError."""
    async with open_admin(settings) as admin, open_reader(settings) as reader:
        while True:
            # At once, since each round trip waits for the event loop, which a backlog keeps busy.
            workers, inputs, (topic_id, opinions) = await together(
                unless_denied(admin.count_members(settings.group)),
                unless_denied(input_backlog(settings, admin, reader)),
                topic_offsets(admin, reader, settings.output_topic),
            )
            unanalysed, losses = inputs or (None, [])
            yield Workload(time.monotonic(), workers, unanalysed, topic_id, opinions, losses)
            await asyncio.sleep(POLL_EVERY_S)


async def together(*questions: Awaitable[Any]) -> list[Any]:
    """Even if one fails, none is left running on a client that is then closed."""
    answers = await asyncio.gather(*questions, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return answers


async def unless_denied(answer: Awaitable[Result]) -> Result | None:
    with contextlib.suppress(*DENIALS):
        return await answer
    return None


async def input_backlog(
    settings: Settings, admin: Admin, reader: TopicReader
) -> tuple[OffsetRanges, list[str]]:
    """What waits, and what was lost."""
    topics = await together(*(topic_offsets(admin, reader, each.topic) for each in settings.inputs))
    held = {partition: offsets for _, bounds in topics for partition, offsets in bounds.items()}
    progress = await admin.progress(settings.group, held) if held else {}
    waiting = {
        partition: range(offsets.stop - progress[partition].lag(offsets), offsets.stop)
        for partition, offsets in held.items()
    }
    lost = {partition: progress[partition].lost(offsets) for partition, offsets in held.items()}
    return waiting, [describe_loss(partition, count) for partition, count in lost.items() if count]


def describe_loss(partition: TopicPartition, count: int) -> str:
    topic, number = partition
    return f"retention removed up to {count:,} messages of {topic}/{number} before they were analysed"


async def topic_offsets(admin: Admin, reader: TopicReader, name: str) -> tuple[str, OffsetRanges]:
    """With its id. Both are empty until a worker has created the topic."""
    try:
        topic = await admin.topic(name)
    except NoSuchTopic:
        return "", {}
    return topic.id, await reader.bounds(TopicPartition(name, number) for number in range(topic.partitions))
