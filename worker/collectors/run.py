"""Runs each collector for ever: one that fails waits, tries again, and holds up no other."""

import asyncio
import logging
import signal
import time
from contextlib import aclosing, suppress
from pathlib import Path

import aiohttp

from absa_nn import AbsaError
from worker.agents.reload import WatchlistReloader
from worker.analysis.watchlist.watchlist import Watchlist
from worker.collectors import bluesky
from worker.collectors.http import Client, SourceFault, open_session
from worker.collectors.mastodon import Timelines
from worker.collectors.outbox import Outbox
from worker.collectors.rss import Entries
from worker.kafka.errors import on_stray_error
from worker.kafka.messages import FRAMING_BYTES
from worker.kafka.producer import open_producer
from worker.kafka.topics import ensure_topics, message_limit
from worker.logs import describe
from worker.sections import CollectorSettings
from worker.settings import Settings
from worker.store.collectors import CollectorStore, State, read_statuses
from worker.store.connection import Connection, cancel_all
from worker.store.generations import Store

log = logging.getLogger(__name__)

POLLED: dict[str, type[Timelines | Entries]] = {"mastodon": Timelines, "rss": Entries}
EVERY_S = {"bluesky": 1, "mastodon": 60, "rss": 600}  # for a stream: before it connects again
MAX_BACKOFF_S = 600


class Collectors:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession, redis: Connection) -> None:
        self._settings, self._session, self._redis = settings, session, redis
        self.use_watchlist(settings)

    def use_watchlist(self, settings: Settings) -> None:
        self._watchlist = Watchlist(settings.entities, {}, settings.limits.max_entity_length)

    async def keep_collecting(self, name: str, collector: CollectorSettings) -> None:
        failures = 0
        while True:
            began = time.time()
            state = await self.collect(name, collector, failures)
            failures = failures + 1 if state.error and (state.succeeded or 0) < began else 0
            await asyncio.sleep(state.due - time.time())

    async def collect(self, name: str, collector: CollectorSettings, failures: int = 0) -> State:
        """One poll, or one connection to a stream. The result says when the next is due."""
        store, state = CollectorStore(self._redis, self._settings.store.prefix, collector), None
        pause, began, error = collector.every_s or EVERY_S[collector.type], time.time(), None
        try:
            state = await store.state()
            if began < state.not_before:  # as an earlier run was told
                state.due = state.not_before
                return state
            await self._read(collector, store, state)
        except Exception as fault:  # a parser's bug too, on what one source sent
            log.warning("%s: %s", name, fault if isinstance(fault, AbsaError) else describe(fault))
            error = str(fault) if isinstance(fault, SourceFault) else "see the log of `absa collect`"
            has_worked = state and (state.succeeded or 0) >= began
            backoff = min(2 ** min(0 if has_worked else failures, 20) * min(pause, 10), MAX_BACKOFF_S)
            pause = max(pause, backoff) if isinstance(fault, SourceFault) else backoff
        if not state:  # Redis is away, and what it holds must not be overwritten
            return State(due=time.time() + pause, error=error)
        state.error, state.due = error, max(time.time() + pause, state.not_before)
        with suppress(AbsaError):
            await store.save(state, {})
        return state

    async def _read(self, collector: CollectorSettings, store: CollectorStore, state: State) -> None:
        settings, client = self._settings, Client(self._session, state)
        limit = await message_limit(settings, [collector.topic]) - FRAMING_BYTES
        async with open_producer(settings) as producer:
            outbox = Outbox(collector, store, state, producer, limit)
            if collector.type in POLLED:
                await POLLED[collector.type](collector, settings.limits, client, outbox).poll()
            else:
                await bluesky.follow(collector, settings.limits, client, outbox, lambda: self._watchlist)


async def run_collectors(settings: Settings, config: Path | None) -> None:
    """Until SIGTERM or SIGINT. What is wrong with Kafka or Redis at the start is an AbsaError."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(on_stray_error)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with open_session() as session, aclosing(Store(settings)) as store:
        collectors = Collectors(settings, session, store.redis)
        await read_statuses(store.redis, settings)
        await ensure_topics(settings, [collector.topic for collector in settings.collectors])
        log.info("Collecting from %s", ", ".join(settings.named_collectors))
        loops = [collectors.keep_collecting(*each) for each in settings.named_collectors.items()]
        loops += [WatchlistReloader(config, settings, collectors.use_watchlist).follow()] if config else []
        tasks = list(map(asyncio.create_task, loops))
        await stop.wait()
        await cancel_all(tasks)
