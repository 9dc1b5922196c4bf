"""Kafka producers that outlast a request, since connecting costs several times what sending does."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from worker.ingest.files.sending import prepare_topic
from worker.kafka.producer import Producer, open_producer
from worker.settings import Settings

AT_ONCE = 4  # the other requests wait
KEPT_S = 60  # after that, a change to a topic's limit or partitions is seen
SEND_TIMEOUT_S = 30  # with the broker away, a producer would retry for ever


class _Kept(NamedTuple):
    producer: Producer
    on_exit: AsyncExitStack
    until: float
    limits: dict[str, int]  # by topic


class Producers:
    """Each serves one request at a time, and is closed if that fails: nothing of it is written later."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._idle: list[_Kept] = []

    @asynccontextmanager
    async def lend(self, topic: str) -> AsyncIterator[tuple[Producer, int]]:
        """With the most bytes in a message. A failure of Kafka in the block is an AbsaError."""
        async with self._turns, AsyncExitStack() as on_failure:
            kept = await self._take()
            on_failure.push_async_exit(kept.on_exit)
            if topic not in kept.limits:
                kept.limits[topic] = await prepare_topic(self._settings, topic)
            async with asyncio.timeout(SEND_TIMEOUT_S):
                yield kept.producer, kept.limits[topic]
            on_failure.pop_all()
            self._idle.append(kept)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().on_exit.aclose()

    async def _take(self) -> _Kept:
        while self._idle:
            if time.monotonic() < (kept := self._idle.pop(0)).until:
                return kept
            await kept.on_exit.aclose()
        on_exit = AsyncExitStack()
        producer = await on_exit.enter_async_context(open_producer(self._settings))
        return _Kept(producer, on_exit, time.monotonic() + KEPT_S, {})
