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

from worker.kafka.consumer import HANDOVER_S, BatchConsumer
from worker.kafka.queue import Batch, Result

CHANNEL_POLLS = 64
STOP_S = HANDOVER_S + 1

logging.getLogger("mode.timers").setLevel(logging.ERROR)  # it warns of each tick that outlasts its interval


class BatchApp(faust.App):
    """Faust's agents, channels and timers, without its driver, tables, web server and data directory."""

    logger = logging.getLogger("faust")

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka = False
        enable_web = False
        enable_sensors = False

    def __init__(self, stop: asyncio.Event) -> None:
        super().__init__("absa", loop=asyncio.get_running_loop())
        self._stop = stop
        self._consumers: list[Callable[[], Awaitable[None]]] = []

    def batch_agent(
        self,
        consumer: BatchConsumer[Result],
        agent: Callable[[AsyncIterable[Batch[Result]]], Awaitable[None]],
    ) -> None:
        """Add an agent, on a channel of the consumer's batches."""

        async def by_batch(polls: AsyncIterable[list[Batch[Result]]]) -> None:
            """Faust's work on an event outweighs a small batch's, so each holds all the batches of a poll."""
            await agent(batch async for batches in polls for batch in batches)

        channel: Any = self.channel(maxsize=CHANNEL_POLLS)
        self.agent(channel, name=agent.__name__)(by_batch)
        self._consumers.append(partial(consumer.run, channel.put, self._stop))

    def every(self, seconds: float, tick: Callable[[], Awaitable[None]]) -> None:
        """Add a timer that also fires at the start, and not during a stop."""

        async def unless_stopping() -> None:
            if not self._stop.is_set():
                await tick()

        self.task(unless_stopping)
        self.timer(seconds, name=tick.__qualname__)(unless_stopping)

    async def run(self) -> None:
        """Until the stop. A consumer that fails stops the rest in good order, and its error is raised."""
        async with self:
            consumers = [asyncio.ensure_future(run()) for run in self._consumers]
            ends = [asyncio.ensure_future(end) for end in (self._stop.wait(), self.wait_for_stopped())]
            await asyncio.wait([*consumers, *ends], return_when=asyncio.FIRST_COMPLETED)
            self._stop.set()
            for consumer in consumers:  # one may be waiting for a service that is away
                self.loop.call_later(STOP_S, consumer.cancel)
            for outcome in (*await asyncio.gather(*consumers, return_exceptions=True), self.crash_reason):
                if isinstance(outcome, Exception):
                    raise outcome

    async def on_first_start(self) -> None:
        """Make no directory."""

    async def on_start(self) -> None:
        self.finalize()
        self.flow_control.resume()

    async def on_started(self) -> None:
        """Start the timers, and wait for no table."""
        await self.on_started_init_extra_tasks()
