"""Follows a running worker as any other program could: records from Kafka, totals from Redis."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import orjson
from aiokafka import AIOKafkaConsumer
from rich.console import Console, Group
from rich.live import Live

from worker.demo.view import post_view, totals_view
from worker.settings import Settings
from worker.stack import Process
from worker.stack.backlog import Backlog, open_backlog
from worker.store.reader import Reader
from worker.stream.progress import Tally
from worker.stream.reading import open_reader

TICK_SECONDS = 0.2
POSTS_IN_FULL = 100  # after these, only the newest of each tick: nobody can read a large file's
STALL_SECONDS = 20


@asynccontextmanager
async def watching(settings: Settings, console: Console, worker: Process) -> AsyncIterator["Audience"]:
    async with (
        open_reader(settings) as consumer,
        open_backlog(settings) as backlog,
        aclosing(Reader(settings)) as totals,
    ):
        consumer.assign(backlog.outputs)
        yield Audience(console, worker, consumer, backlog, totals)


@dataclass
class Audience:
    console: Console
    worker: Process
    consumer: AIOKafkaConsumer
    backlog: Backlog
    totals: Reader
    seen: int = 0
    tally: Tally = field(default_factory=Tally)

    async def watch(self, more_to_come: Callable[[], bool]) -> None:
        """Posts scroll by above the totals, until all are through. With no terminal, the totals come last."""
        moved_at = time.monotonic()
        with Live(console=self.console, auto_refresh=False) as live:
            while True:
                self.worker.check()
                # Asked first, so that what is shown next is sure to be the last of it.
                expecting, clear = more_to_come(), await self.backlog.is_clear()
                await self.show_new_posts()
                before, self.tally = self.tally, await self.backlog.tally()
                totals = totals_view((await self.totals.report()).entities, self.tally)
                live.update(Group(totals, ""), refresh=True)  # a line of its own for the cursor, and for ^C
                if clear and not expecting:
                    return
                if clear or self.tally != before:
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > STALL_SECONDS:
                    raise self.worker.failure("is making no progress")
                await asyncio.sleep(TICK_SECONDS)

    async def has_news(self) -> bool:
        return await self.backlog.tally() != self.tally

    async def show_new_posts(self) -> None:
        """Up to the topic's present end."""
        newest = None
        for place, end in (await self.consumer.end_offsets(self.backlog.outputs)).items():
            while await self.consumer.position(place) < end:
                for message in (await self.consumer.getmany(place, timeout_ms=100)).get(place, ()):
                    if message.value is None:  # a deleted post
                        continue
                    self.seen += 1
                    if self.seen <= POSTS_IN_FULL:
                        self.console.print(post_view(orjson.loads(message.value)))
                    else:
                        newest = message.value
        if newest:
            self.console.print(post_view(orjson.loads(newest)))
