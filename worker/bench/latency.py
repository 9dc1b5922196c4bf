"""From a post's send to its record and to its count in the API, and what a worker with no posts costs."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
from rich.console import Group

from worker.bench.contenders import WORKER, Runner, as_record, clocks, peak_memory_mb, running
from worker.bench.output import describe_machine, figures
from worker.bench.workload import OPENING, Document, Workload, renamed
from worker.kafka.reader import TopicReader, open_reader
from worker.local.stack import Stack, running_stack
from worker.local.stack.backlog import wait_for
from worker.local.stack.launch import running_dashboard

SECONDS = 12  # of each trial
BUSY_RATE = 10_000  # posts a second, or two thirds of the worker's peak if that is less
BUSY_TICK_S = 0.025  # a tick's posts are sent together
QUIET_TICK_S = 0.05  # one post each
POLL_S = 0.025
PATIENCE_S = 60

# Probes can overtake one another, so they must be told apart: each has an aspect, and these take turns.
PROBES = ("Latencyprobe", "Laterprobe")  # the entity, in each trial
MARKS = [f"probemark{number}" for number in range(40)]

TRIALS = {
    "record_nearly_idle": "To its record, nearly idle",
    "record_busy": "To its record, busy",
    "api_busy": "To its count in the API, busy, as the archive catches up",
    "api_caught_up": "The same, once it has",
}


def measure(workload: Workload, model: Path | None, seconds: float = SECONDS) -> dict[str, Any]:
    overrides = workload.settings(model) | {"aspects": {mark: [mark] for mark in MARKS}}
    gc.freeze()  # a pause of ours would count against the worker
    with running_stack() as stack:
        return asyncio.run(run(stack, workload, overrides, seconds))


async def run(stack: Stack, workload: Workload, overrides: dict[str, Any], seconds: float) -> dict[str, Any]:
    async with running(WORKER, stack, **overrides) as worker:
        await worker.play(OPENING)
        await worker.play(workload.rounds[0])
        backlog = await worker.play(workload.measured)
        peak = backlog.posts / backlog.elapsed
        a_tick = max(1, round(min(BUSY_RATE, peak / 1.5) * BUSY_TICK_S))

        busy = Trial(worker, renamed(workload.measured, "busy"), seconds, BUSY_TICK_S, a_tick)
        await busy.time_records()
        quiet = Trial(worker, renamed(workload.measured, "quiet"), seconds, QUIET_TICK_S, 1)
        await quiet.time_records()
        before = clocks([worker.process])
        await asyncio.sleep(seconds)
        idle_cpu, idle_wall = np.subtract(clocks([worker.process]), before).tolist()
        with running_dashboard(worker.config) as (server, address):
            probed: list[Trial] = []
            for entity in PROBES:
                if probed:
                    await wait_for(partial(is_archived, address), server)
                posts = with_probes(renamed(workload.measured, f"beside-{entity}"), a_tick, entity)
                probed.append(trial := Trial(worker, posts, seconds, BUSY_TICK_S, a_tick))
                await trial.run(trial.poll(address, entity))
        return {
            "peak_posts_a_second": round(peak),
            "seconds": seconds,
            "trials": {
                name: each.summary() for name, each in zip(TRIALS, (quiet, busy, *probed), strict=True)
            },
            "idle_cpu_percent": round(100 * idle_cpu / idle_wall, 2),
            "peak_memory_mb": peak_memory_mb(worker.process),
            "machine": describe_machine(),
        }


@dataclass
class Trial:
    worker: Runner
    posts: Iterator[Document]
    seconds: float
    tick_s: float
    posts_a_tick: int
    began: float = 0
    latencies: list[float] = field(default_factory=list)

    @property
    def ticks(self) -> int:
        return round(self.seconds / self.tick_s)

    def due(self, tick: int) -> float:
        """A post's latency runs from here, even if the sender is late: a stall must not hide itself."""
        return self.began + tick * self.tick_s

    async def run(self, watching: Awaitable[None]) -> None:
        self.began = time.monotonic()
        try:
            async with asyncio.timeout(self.seconds + PATIENCE_S):
                await asyncio.gather(self.send(), watching)
                await wait_for(self.worker.backlog.is_clear, self.worker.process)
        except TimeoutError:
            raise self.worker.process.failure(f"fell more than {PATIENCE_S} s behind") from None

    async def send(self) -> None:
        sent = 0
        while sent < self.ticks:
            await asyncio.sleep(self.due(sent) - time.monotonic())
            upto = min(max(int((time.monotonic() - self.began) / self.tick_s), sent) + 1, self.ticks)
            records = list(map(as_record, islice(self.posts, (upto - sent) * self.posts_a_tick)))
            await self.worker.producer.publish(self.worker.settings.inputs[0].topic, records)
            sent = upto

    async def time_records(self) -> None:
        """Of every post, as a `read_committed` consumer of the opinions sees them."""
        async with open_reader(self.worker.settings) as reader:
            held = await reader.topic_bounds(self.worker.settings.output_topic)
            reader.start_at({partition: offsets.stop for partition, offsets in held.items()})
            await self.run(self.read(reader))

    async def read(self, reader: TopicReader) -> None:
        while len(self.latencies) < self.ticks * self.posts_a_tick:
            fetched = await reader.getmany(timeout_ms=1000)
            now = time.monotonic()
            numbers = (int(each.key.rpartition(b"-")[2]) for records in fetched.values() for each in records)
            self.latencies += [now - self.due(number // self.posts_a_tick) for number in numbers]

    async def poll(self, address: str, entity: str) -> None:
        seen = [0] * len(MARKS)
        async with aiohttp.ClientSession(address, raise_for_status=True) as session:
            while len(self.latencies) < self.ticks:
                await asyncio.sleep(POLL_S)
                async with session.get("/api/v1/entities", params={"entity": entity}) as response:
                    entities = await response.json()
                now, aspects = time.monotonic(), entities[0]["aspects"] if entities else {}
                for index, mark in enumerate(MARKS):
                    before, seen[index] = seen[index], sum(aspects.get(mark, {}).values())
                    turns = range(before, seen[index])
                    self.latencies += [now - self.due(turn * len(MARKS) + index) for turn in turns]

    def summary(self) -> dict[str, Any]:
        milliseconds = (np.percentile(self.latencies, [50, 95, 99, 100]) * 1000).tolist()
        return {
            "posts_a_second": round(self.posts_a_tick / self.tick_s),
            "timed": len(self.latencies),
            "latency_ms": dict(zip(("p50", "p95", "p99", "max"), map(round, milliseconds), strict=True)),
        }


async def is_archived(address: str) -> bool:
    async with aiohttp.request("GET", f"{address}api/v1/status", raise_for_status=True) as response:
        return bool((await response.json())["archive"]["behind"] == 0)


def with_probes(posts: Iterator[Document], posts_a_tick: int, entity: str) -> Iterator[Document]:
    for number, mark in enumerate(cycle(MARKS)):
        yield from islice(posts, posts_a_tick - 1)
        yield {"id": f"{entity}-{number}", "text": f"The {mark} was good.", "entity": entity}


def show(run: dict[str, Any]) -> Group:
    table = figures("From a post's send, ms", "Posts a second", "Timed", "p50", "p95", "p99", "Max")
    for name, label in TRIALS.items():
        trial = run["trials"][name]
        numbers = (trial["posts_a_second"], trial["timed"], *trial["latency_ms"].values())
        table.add_row(label, *(f"{number:,}" for number in numbers))
    return Group(
        f"{run['machine']}.",
        table,
        f"An idle worker uses [bold]{run['idle_cpu_percent']}%[/] of a core. "
        f"Its peak memory is [bold]{run['peak_memory_mb']:,} MB[/].",
    )
