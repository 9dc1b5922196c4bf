"""From a post's send to its count in the API, while the worker runs at half its peak rate."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from worker.bench.contenders import WORKER, Runner, as_record, running
from worker.bench.workload import Document, Workload
from worker.stack import Stack, running_stack
from worker.stack.serving import running_dashboard
from worker.stream.publish import Record, publish

SECONDS = 25
TICK_S = 0.025  # each tick sends its share of the load, and one probe
POLL_S = 0.01
PATIENCE_S = 60

# Probes can overtake one another, so they must be told apart: each has an aspect, and these take turns.
PROBE = "Latencyprobe"
MARKS = [f"probemark{number}" for number in range(40)]


def measure(workload: Workload, model: Path | None, seconds: float = SECONDS) -> dict[str, Any]:
    overrides = workload.settings(model) | {"aspects": {mark: [mark] for mark in MARKS}}
    with running_stack() as stack:
        return asyncio.run(run(stack, workload, overrides, seconds))


async def run(stack: Stack, workload: Workload, overrides: dict[str, Any], seconds: float) -> dict[str, Any]:
    async with running(WORKER, stack, **overrides) as worker:
        with running_dashboard(worker.config) as (_, address):
            for posts in workload.rounds:
                await worker.play(posts)
            costs = worker.costs[1:]
            peak = sum(cost.posts for cost in costs) / sum(cost.elapsed for cost in costs)
            trial = Trial(worker, int(seconds / TICK_S))
            try:
                async with asyncio.timeout(seconds + PATIENCE_S):
                    await asyncio.gather(trial.send(workload.measured, peak / 2), trial.poll(address))
            except TimeoutError:
                raise worker.process.failure(f"fell more than {PATIENCE_S} s behind") from None
    p50, p95, p99, worst = np.percentile(trial.latencies, [50, 95, 99, 100]) * 1000
    return {
        "peak_posts_a_second": round(peak),
        "posts_a_second": round(peak / 2),
        "seconds": seconds,
        "probes": len(trial.latencies),
        "latency_ms": {"p50": round(p50), "p95": round(p95), "p99": round(p99), "max": round(worst)},
        "cores": os.cpu_count(),
        "load_average": round(os.getloadavg()[0], 1),
    }


@dataclass
class Trial:
    worker: Runner
    probes: int
    began: float = field(default_factory=time.monotonic)
    latencies: list[float] = field(default_factory=list)

    def due(self, probe: int) -> float:
        """Its latency runs from here, even if the sender is late: a stall must not hide itself."""
        return self.began + probe * TICK_S

    async def send(self, posts: Sequence[Document], rate: float) -> None:
        load, sent = renamed(posts), 0
        while sent < self.probes:
            await asyncio.sleep(self.due(sent) - time.monotonic())
            upto = min(max(int((time.monotonic() - self.began) / TICK_S), sent) + 1, self.probes)
            records = list(islice(load, int(upto * TICK_S * rate) - int(sent * TICK_S * rate)))
            for number in range(sent, upto):
                text = f"The {MARKS[number % len(MARKS)]} was good."
                records.append(as_record({"id": f"probe-{number}", "text": text, "entity": PROBE}))
            await publish(self.worker.producer, self.worker.settings.inputs[0].topic, records)
            sent = upto

    async def poll(self, address: str) -> None:
        seen = [0] * len(MARKS)
        async with aiohttp.ClientSession(address, raise_for_status=True) as session:
            while len(self.latencies) < self.probes:
                await asyncio.sleep(POLL_S)
                async with session.get("/api/v1/entities", params={"entity": PROBE}) as response:
                    entities = await response.json()
                now, aspects = time.monotonic(), entities[0]["aspects"] if entities else {}
                for place, mark in enumerate(MARKS):
                    before, seen[place] = seen[place], sum(aspects.get(mark, {}).values())
                    turns = range(before, seen[place])
                    self.latencies += [now - self.due(turn * len(MARKS) + place) for turn in turns]


def renamed(posts: Sequence[Document]) -> Iterator[Record]:
    """Without end, under new ids, since a repeat would be an edit."""
    for number, post in zip(count(), cycle(posts)):
        yield as_record(post | {"id": f"load-{number}"})


def show(run: dict[str, Any]) -> str:
    figures = ", ".join(f"{name} [bold]{value:,} ms[/]" for name, value in run["latency_ms"].items())
    return (
        f"From a post's send to its count in the API: {figures}.\n"
        f"{run['probes']:,} probes in {run['seconds']} s, among {run['posts_a_second']:,} posts a second, "
        f"half the worker's peak.\n{run['cores']} cores, with a load average of {run['load_average']}."
    )
