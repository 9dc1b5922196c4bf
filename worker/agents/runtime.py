"""Faust, with our batch consumers in place of its Kafka driver.

That driver costs over 60 µs a message, and acknowledges messages that failed.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import partial
from typing import Any

import faust
import faust.app

from worker.kafka.consumer import BatchConsumer
from worker.kafka.queue import Batch, Result

CHANNEL_BATCHES = 64

logging.getLogger("mode.timers").setLevel(logging.ERROR)  # it warns of each tick that outlasts its interval


class BatchApp(faust.App):
    """Faust's agents, channels and timers, without its driver, tables, web server and data directory."""

    logger = logging.getLogger("faust")

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka = False
        enable_web = False
        enable_sensors = False

    def __init__(self) -> None:
        super().__init__("absa", loop=asyncio.get_running_loop())
        self._consumers: list[Callable[[asyncio.Event], Awaitable[None]]] = []

    def batch_agent(
        self,
        consumer: BatchConsumer[Result],
        agent: Callable[[AsyncIterable[Batch[Result]]], Awaitable[None]],
    ) -> None:
        """Add an agent, on a channel of the consumer's batches."""
        channel: Any = self.channel(maxsize=CHANNEL_BATCHES)
        self.agent(channel, name=agent.__name__)(agent)
        self._consumers.append(partial(consumer.run, channel.put))

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop`. A consumer that fails stops the rest in good order, and its error is raised."""
        async with self:
            consumers = [asyncio.ensure_future(run(stop)) for run in self._consumers]
            ends = [asyncio.ensure_future(end) for end in (stop.wait(), self.wait_for_stopped())]
            await asyncio.wait([*consumers, *ends], return_when=asyncio.FIRST_COMPLETED)
            stop.set()
            for outcome in await asyncio.gather(*consumers, return_exceptions=True):
                if outcome:
                    raise outcome
            if self.crash_reason:  # in a timer
                raise self.crash_reason

    async def on_first_start(self) -> None:
        """Make no directory."""

    async def on_start(self) -> None:
        self.finalize()
        self.flow_control.resume()

    async def on_started(self) -> None:
        """Start the timers, and wait for no table."""
        await self.on_started_init_extra_tasks()
