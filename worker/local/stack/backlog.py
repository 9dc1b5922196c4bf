"""Whether a worker has finished all that it was sent, as seen from outside it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from worker.local.stack.process import Process
from worker.settings import Settings
from worker.store.generations import Store
from worker.store.layout import offset_field
from worker.stream.clients import connected
from worker.stream.progress import Tally, read_progress
from worker.stream.reading import extent

POLL_SECONDS = 0.05


@asynccontextmanager
async def open_backlog(settings: Settings) -> AsyncIterator["Backlog"]:
    """The topics must exist."""
    async with (
        connected(AIOKafkaAdminClient, settings) as admin,
        # It reads uncommitted, to see all that was written. A long poll would hold up `extent`'s questions.
        connected(AIOKafkaConsumer, settings, fetch_max_wait_ms=10) as consumer,
        aclosing(Store(settings)) as store,
    ):
        inputs = [place for source in settings.inputs for place in await extent(consumer, source.topic)]
        outputs = list(await extent(consumer, settings.output_topic))
        consumer.unsubscribe()  # or it would fetch
        yield Backlog(settings, admin, consumer, store, inputs, outputs)


@dataclass
class Backlog:
    settings: Settings
    admin: AIOKafkaAdminClient
    consumer: AIOKafkaConsumer
    store: Store
    inputs: list[TopicPartition]
    outputs: list[TopicPartition]

    async def tally(self) -> Tally:
        """What became of the input messages so far."""
        progress = await read_progress(self.admin, self.settings.group, self.inputs)
        return sum((each.tally for each in progress.values()), Tally())

    async def output_size(self) -> int:
        """In offsets, which transactions' markers also take."""
        return sum((await self.consumer.end_offsets(self.outputs)).values())

    async def is_clear(self) -> bool:
        """Whether every input message is committed, and every record counted in Redis."""
        ends = await self.consumer.end_offsets(self.inputs)
        progress = await read_progress(self.admin, self.settings.group, self.inputs)
        if any(progress[place].lag(range(end)) for place, end in ends.items()):
            return False
        written = await self.output_size()
        counted = 0
        for number in range(self.settings.store.shards):
            if (shard := await self.store.find(number)) and "topic_id" in (state := await shard.state()):
                fields = (offset_field(state["topic_id"], place.partition) for place in self.outputs)
                counted += sum(int(state.get(field, 0)) for field in fields)
        return counted >= written


async def wait_for(condition: Callable[[], Awaitable[bool]], *processes: Process) -> None:
    """Raises AbsaError if one of the processes ends first."""
    while not await condition():
        for process in processes:
            process.check()
        await asyncio.sleep(POLL_SECONDS)
