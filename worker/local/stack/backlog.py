"""Whether a worker has finished all that it was sent, as seen from outside it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

from worker.kafka.admin import Admin, open_admin
from worker.kafka.messages import TopicPartition
from worker.kafka.progress import Tally
from worker.kafka.reader import TopicReader, open_reader
from worker.local.stack.process import Process
from worker.settings import Settings
from worker.store.generations import Store
from worker.store.layout import offset_field

POLL_SECONDS = 0.05


@asynccontextmanager
async def open_backlog(settings: Settings) -> AsyncIterator["Backlog"]:
    """The topics must exist."""
    async with (
        open_admin(settings) as admin,
        # It reads uncommitted, to see all that was written.
        open_reader(settings, isolation_level="read_uncommitted") as consumer,
        aclosing(Store(settings)) as store,
    ):
        inputs = [
            partition for source in settings.inputs for partition in await consumer.topic_bounds(source.topic)
        ]
        outputs = list(await consumer.topic_bounds(settings.output_topic))
        consumer.unsubscribe()  # or it would fetch
        yield Backlog(settings, admin, consumer, store, inputs, outputs)


@dataclass
class Backlog:
    settings: Settings
    admin: Admin
    consumer: TopicReader
    store: Store
    inputs: list[TopicPartition]
    outputs: list[TopicPartition]

    async def tally(self) -> Tally:
        """What became of the input messages so far."""
        progress = await self.admin.progress(self.settings.group, self.inputs)
        return sum((each.tally for each in progress.values()), Tally())

    async def output_size(self) -> int:
        """In offsets, which transactions' markers also take."""
        return sum((await self.consumer.end_offsets(self.outputs)).values())

    async def is_clear(self) -> bool:
        """Whether every input message is committed, and every record counted in Redis."""
        ends = await self.consumer.end_offsets(self.inputs)
        progress = await self.admin.progress(self.settings.group, self.inputs)
        if any(progress[partition].lag(range(end)) for partition, end in ends.items()):
            return False
        written = await self.output_size()
        counted = 0
        for number in range(self.settings.store.shards):
            if (shard := await self.store.find(number)) and "topic_id" in (state := await shard.state()):
                fields = (offset_field(state["topic_id"], partition.partition) for partition in self.outputs)
                counted += sum(int(state.get(field, 0)) for field in fields)
        return counted >= written


async def wait_for(condition: Callable[[], Awaitable[bool]], *processes: Process) -> None:
    """Raises AbsaError if one of the processes ends first."""
    while not await condition():
        for process in processes:
            process.check()
        await asyncio.sleep(POLL_SECONDS)
