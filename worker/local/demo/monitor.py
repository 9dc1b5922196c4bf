"""Follows a running worker as any other program could: records from Kafka, the rest from Redis."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import orjson
from rich.console import Console, Group
from rich.live import Live
from rich.progress import Progress
from rich.text import Text

from worker.alerts.examples import Examples
from worker.alerts.store import AlertStore
from worker.kafka.progress import Tally
from worker.kafka.reader import TopicReader, open_reader
from worker.local.demo.view import alert_view, post_view, totals_view
from worker.local.stack import Process
from worker.local.stack.backlog import Backlog, open_backlog
from worker.settings import Settings
from worker.store.reader import Reader

TICK_SECONDS = 0.2
POSTS_IN_FULL = 100  # after these, only the newest of each tick: nobody can read a large file's
ALERTS_SHOWN = 5
STALL_SECONDS = 20


@asynccontextmanager
async def watching(settings: Settings, console: Console, worker: Process) -> AsyncIterator["Monitor"]:
    async with (
        open_reader(settings) as consumer,
        open_backlog(settings) as backlog,
        aclosing(Reader(settings)) as totals,
    ):
        consumer.assign(backlog.outputs)
        yield Monitor(console, worker, consumer, backlog, totals, AlertStore(backlog.store))


@dataclass
class Monitor:
    console: Console
    worker: Process | None  # whose death or stall ends the demo, until it is supervised
    consumer: TopicReader
    backlog: Backlog
    totals: Reader
    alerts: AlertStore
    footer: str = ""
    seen: int = 0
    alerts_seen: set[str] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)
    moved_at: float = 0

    async def skip_backlog(self, posts: int, label: str) -> None:
        """Wait until the posts so far are through, and show none of them."""
        self.moved_at = time.monotonic()
        shown = self.console.is_terminal
        with Progress(console=self.console, transient=True, disable=not shown) as progress:
            task = progress.add_task(label, total=posts)
            while not await self.is_clear():
                progress.update(task, completed=self.tally.published)
                await asyncio.sleep(TICK_SECONDS)
        self.consumer.start_at(await self.consumer.end_offsets(self.backlog.outputs))

    async def watch(self, more_to_come: Callable[[], bool]) -> None:
        """Posts scroll by above the totals, until all are through. With no terminal, the totals come last."""
        self.moved_at = time.monotonic()
        with Live(console=self.console, auto_refresh=False) as live:
            while True:
                # Asked first, so that what is shown next is sure to be the last of it.
                expecting, clear = more_to_come(), await self.is_clear()
                await self.show_new_posts()
                await self.show_new_alerts()
                totals = totals_view((await self.totals.report()).entities, self.tally)
                footer = [Text(self.footer, "bold")] if self.footer else []
                live.update(Group(totals, *footer, ""), refresh=True)  # a line for the cursor, and for ^C
                if clear and not expecting:
                    return
                await asyncio.sleep(TICK_SECONDS)

    async def is_clear(self) -> bool:
        """Also brings the tally up to date. Raises AbsaError if the worker has died or stalled."""
        if self.worker:
            self.worker.check()
        clear = await self.backlog.is_clear()
        before, self.tally = self.tally, await self.backlog.tally()
        if clear or self.tally != before:
            self.moved_at = time.monotonic()
        elif self.worker and time.monotonic() - self.moved_at > STALL_SECONDS:
            raise self.worker.failure("is making no progress")
        return clear

    async def has_jump(self, entity: str) -> bool:
        alerts = (await self.alerts.find()).items
        return any((each["kind"], each["entity"]) == ("jump", entity) for each in alerts)

    async def show_new_alerts(self) -> None:
        newest = (await self.alerts.find(limit=ALERTS_SHOWN)).items
        for alert in reversed(newest):
            if alert["id"] not in self.alerts_seen:
                quoting = await Examples(self.backlog.settings, self.backlog.store).fill(alert)
                self.console.print(alert_view(quoting), "")
        self.alerts_seen = {alert["id"] for alert in newest}

    async def has_news(self) -> bool:
        return await self.backlog.tally() != self.tally

    async def show_new_posts(self) -> None:
        """Up to the topic's present end."""
        newest = None
        for partition, end in (await self.consumer.end_offsets(self.backlog.outputs)).items():
            while await self.consumer.position(partition) < end:
                messages, _ = await self.consumer.read_on(partition)
                for message in messages:
                    if message.value is None:  # a deleted post
                        continue
                    self.seen += 1
                    if self.seen <= POSTS_IN_FULL:
                        self.console.print(post_view(orjson.loads(message.value)))
                    else:
                        newest = message.value
        if newest:
            self.console.print(post_view(orjson.loads(newest)))
