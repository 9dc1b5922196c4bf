"""The worker, as a Faust app: the analyse agent, the group member that feeds it, the aggregator and alerts.

Faust's own Kafka driver is off: it costs over 60 µs a message, and acknowledges messages that failed.
The agent reads a Faust channel of whole batches instead.
"""

import asyncio
import contextlib
import gc
import logging
import random
import time
from collections.abc import AsyncIterable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import faust
import faust.app

from worker import metrics
from worker.aggregate import Aggregator
from worker.alerts.service import watch_for_alerts
from worker.analysis.pipeline import Pipeline
from worker.memory import keep_freed_memory
from worker.settings import Settings
from worker.stream.analyst import Analyst, Stuck, describe
from worker.stream.clients import Unreachable, check_broker
from worker.stream.health import Health
from worker.stream.lane import Batch
from worker.stream.member import take_part
from worker.stream.probes import serving_probes
from worker.stream.reload import follow_edits
from worker.stream.topics import ensure_topics

log = logging.getLogger(__name__)

CHANNEL_BATCHES = 64
FIRST_RETRY_S, LAST_RETRY_S = 0.25, 4.0
REPORT_S = 60


class BatchApp(faust.App):
    """Faust's agents and channels, without its driver, tables, web server and data directory."""

    logger = logging.getLogger("faust")

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka = False
        enable_web = False
        enable_sensors = False

    async def on_first_start(self) -> None:
        """Make no directory."""

    async def on_start(self) -> None:
        self.finalize()
        self.flow_control.resume()

    async def on_started(self) -> None:
        """Wait for no table."""


class Worker:
    def __init__(self, settings: Settings, config: Path | None, stop: asyncio.Event) -> None:
        self.settings = settings
        self.config = config
        self.stop = stop
        self.health = Health([source.topic for source in settings.inputs])
        self.aggregator: Aggregator | None = None
        self.inference = ThreadPoolExecutor(1, "inference")  # off the event loop, or heartbeats would stop
        self.app = BatchApp("absa", loop=asyncio.get_running_loop())
        self.batches: Any = self.app.channel(maxsize=CHANNEL_BATCHES)
        self.app.agent(self.batches, name="analyse")(self.analyse)

    async def run(self) -> None:
        """Work until `stop` is set. What is wrong at the start, or cannot pass by itself, is an AbsaError."""
        settings = self.settings
        async with contextlib.AsyncExitStack() as on_exit:
            if settings.worker.port:
                checks = {"/startupz": self.has_started, "/healthz": self.is_live, "/readyz": self.is_ready}
                probes = serving_probes(
                    settings.worker.host, settings.worker.port, checks, self.health.summary
                )
                await on_exit.enter_async_context(probes)
            await check_broker(settings)
            await asyncio.get_running_loop().run_in_executor(self.inference, self.load_model)
            await ensure_topics(settings)
            aggregator = Aggregator(settings)
            on_exit.push_async_callback(aggregator.close)
            await aggregator.connect()
            self.aggregator = aggregator
            await self.app.start()
            on_exit.push_async_callback(self.app.stop)
            gc.collect()
            gc.freeze()  # spares the collector a walk through torch, again and again
            keep_freed_memory()  # only now, or what loading the model has freed would stay too
            alerts = watch_for_alerts(settings, self.stop)
            await self.supervise(self.stay_in_group(), aggregator.run(self.stop), alerts)
        log.info("Stopped, after %s", self.health.tally)

    def load_model(self) -> None:
        from absa_nn import Analyzer  # torch takes seconds, and a wrong broker should be told before

        self.analyzer = Analyzer.load(self.settings.model, device=self.settings.device)
        self.analyst = Analyst(self.settings, Pipeline(self.settings, self.analyzer))
        name, device = self.analyzer.name, self.analyzer.device
        metrics.MODEL.info({"model": name, "device": device, "version": version("absa")})
        metrics.WATCHED_ENTITIES.set(len(self.settings.entities))
        log.info("Loaded model %s on %s", name, device)

    def use_watchlist(self, settings: Settings) -> None:
        self.analyst.pipeline = Pipeline(settings, self.analyzer)
        metrics.WATCHED_ENTITIES.set(len(settings.entities))

    async def supervise(self, *jobs: Coroutine[Any, Any, None]) -> None:
        """Run the jobs to their end, with the chores beside them. One failure stops all in good order."""
        chores = [asyncio.create_task(self.report())]
        if self.config:
            chores.append(asyncio.create_task(follow_edits(self.config, self.settings, self.use_watchlist)))
        tasks = [asyncio.create_task(job) for job in jobs]
        done, _ = await asyncio.wait([*tasks, *chores], return_when=asyncio.FIRST_COMPLETED)
        self.stop.set()
        for chore in chores:
            chore.cancel()
        await asyncio.wait(tasks)
        for task in [*done, *tasks]:
            task.result()

    async def analyse(self, batches: AsyncIterable[Batch]) -> None:
        """The agent."""
        loop = asyncio.get_running_loop()
        async for batch in batches:
            lane = batch.lane
            if not lane.is_open:
                continue
            batch.started = True
            self.health.analysing_since = time.monotonic()
            job = (lane.partition, batch.messages, batch.next_offset, lane.message_limit)
            try:
                lane.finish(batch, await loop.run_in_executor(self.inference, self.analyst.analyse, *job))
            except Stuck as stuck:
                lane.fail(batch, str(stuck))
            except Exception as fault:
                lane.fail(batch, f"its batch failed, with {describe(fault)}")
            self.health.analysing_since = None

    async def stay_in_group(self) -> None:
        """Join again after each outage or lost partition, with back-off. A wrong password is raised."""
        delay = FIRST_RETRY_S
        while not self.stop.is_set():
            began = time.monotonic()
            try:
                await ensure_topics(self.settings)  # one may have been deleted meanwhile
                await take_part(self.settings, self.health, self.batches.put, self.stop)
            except (Unreachable, OSError) as error:
                had_worked = self.health.joined_at > began and time.monotonic() - began > LAST_RETRY_S
                delay = FIRST_RETRY_S if had_worked else min(2 * delay, LAST_RETRY_S)
                metrics.GROUP_FAILURES.inc()
                log.warning("Out of the group: %s. Trying again in %.1f s", error, delay)
                self.health.beat()  # waiting out an outage is not being stuck: a restart would not help
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.stop.wait(), delay * random.uniform(0.8, 1.2))

    async def report(self) -> None:
        reported = self.health.tally
        while True:
            await asyncio.sleep(REPORT_S)
            if self.health.tally != reported:
                reported = self.health.tally
                log.info("So far: %s", reported)
            for _, notice in self.health.paused.values():
                log.error("%s", notice)

    def has_started(self) -> bool:
        return self.aggregator is not None

    def is_live(self) -> bool:
        last_progress = self.health.last_progress
        if self.aggregator:
            last_progress = min(last_progress, self.aggregator.last_progress)
        return time.monotonic() - last_progress < self.settings.worker.stuck_after_s

    def is_ready(self) -> bool:
        return self.health.assigned is not None and not self.stop.is_set()
