"""How long each view's query takes over HTTP, with many entities and a long history, and Redis's memory."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing
from typing import Any, NamedTuple

import aiohttp
import numpy as np
import psutil
from rich import box
from rich.table import Table
from tqdm import tqdm

from worker.alerts.store import AlertStore, Remembered, make_id
from worker.bench.history import History
from worker.local.stack import Process, Stack, running_stack
from worker.local.stack.launch import Deployment, running_dashboard
from worker.store.archive.database import Archive
from worker.store.archive.writer import Writer
from worker.store.generations import Store
from worker.store.layout import DAY_S
from worker.web.timeline import PRESETS_S

ZONE = "Asia/Kolkata"  # its days cut across hours, which takes the most buckets
POSTS_A_BATCH = 5000
POSTS_BETWEEN_REQUESTS = 20
ALERTS = 100

Query = list[tuple[str, str]]


class Size(NamedTuple):
    entities: int = 10_000
    days: int = 90
    posts_a_day: int = 50_000
    kept_posts: int = 100_000  # in the archive
    warm_requests: int = 20  # for each query and range
    cold_requests: int = 1


def measure(size: Size | None = None) -> dict[str, Any]:
    """The archive holds only the latest posts, as after an upgrade, so Redis alone gives the counts."""
    with running_stack() as stack:
        return asyncio.run(run(size or Size(), stack))


async def run(size: Size, stack: Stack) -> dict[str, Any]:
    deployment = await Deployment.isolated("absa", stack)
    settings, config, redis = deployment.settings, deployment.config, stack.redis
    live = settings.store.model_copy(update={"live_entities": size.entities})  # all are in the buckets
    settings = settings.model_copy(update={"store": live})
    async with aclosing(Store(settings)) as store, aiohttp.ClientSession() as http:
        shard = await store.live(0)
        history = History(store, shard, size.entities)
        with Archive(settings) as archive:
            memory = await fill(store, Writer(archive), history, size)

        async def outdate_every_bucket() -> None:
            await traffic()
            buckets = await store.redis.call("HKEYS", shard.keys.buckets)
            async with store.redis.client() as client:
                await client.hset(shard.keys.buckets, mapping=dict.fromkeys(buckets, time.time_ns() // 1000))

        async def drop_snapshots() -> None:
            await outdate_every_bucket()
            await store.redis.call("UNLINK", shard.keys.snapshots)

        async def traffic() -> None:
            await history.add_posts(POSTS_BETWEEN_REQUESTS, 0)

        with running_dashboard(config) as (server, url):
            timer = Timer(http, url, server, redis)
            asked = list(queries(history.names))
            warm: defaultdict[str, dict[str, list[Timing]]] = defaultdict(dict)
            cold: defaultdict[str, list[Timing]] = defaultdict(list)
            bare: defaultdict[str, list[Timing]] = defaultdict(list)
            for preset in PRESETS_S:  # by then the server has done the reading that it starts with
                await timer.ask("overview", [("range", preset)], 1, traffic)
            for name, span, path, query in tqdm(asked, "Warm", leave=False, disable=None):
                warm[name][span] = (await timer.ask(path, query, 1 + size.warm_requests, traffic))[1:]
            # Last, since the server then reads its buckets again in the background.
            for name, _, path, query in tqdm(asked, "Cold", leave=False, disable=None):
                cold[name] += await timer.ask(path, query, size.cold_requests, outdate_every_bucket)
            for name, _, path, query in tqdm(asked, "No snapshots", leave=False, disable=None):
                if path == "overview":
                    bare[name] += await timer.ask(path, query, size.cold_requests, drop_snapshots)
            results = {name: summarise(cold[name], warm[name]) for name in warm}
            for name, timings in bare.items():
                results[name]["no_snapshots_p95_ms"] = p95_ms(timings)
            memory["server_mb"] = round(psutil.Process(server.pid).memory_info().rss / 1e6)
        commands = await store.redis.call("INFO", "commandstats")
    scans = sum(commands.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("scan", "keys"))
    load = round(os.getloadavg()[1], 1)
    return size._asdict() | {"queries": results, "keyspace_scans": scans, "memory": memory, "load": load}


async def fill(store: Store, writer: Writer, history: History, size: Size) -> dict[str, int]:
    async def used() -> int:
        return int((await store.redis.call("INFO", "memory"))["used_memory"])

    empty = await used()
    await history.write_counts(size.days, size.posts_a_day)
    counted = await used()
    for done in range(0, size.kept_posts, POSTS_A_BATCH):
        posts = await history.add_posts(min(POSTS_A_BATCH, size.kept_posts - done), 2 * DAY_S)
        batch = writer.new_batch()
        batch.add(0, [(each.key, each.value, done + n, each.timestamp) for n, each in enumerate(posts)])
        writer.write(batch)
    for number, entity in enumerate(history.names[:ALERTS]):
        examples = [f"posts/{3 * number + each}" for each in (1, 2, 3)]
        alert = {"id": make_id(entity, time.time()), "entity": entity, "examples": examples}
        await AlertStore(store).add(alert, {"": examples}, Remembered(), None, ["kafka"])
    before = await used()
    await store.take_snapshots()  # as the server would have, while the history built up
    return {
        "snapshots_mb": round((await used() - before) / 1e6),
        "counts_bytes_an_entity": round((counted - empty) / size.entities),
        "counts_mb": round((counted - empty) / 1e6),
    }


def queries(names: list[str]) -> Iterator[tuple[str, str, str, Query]]:
    """What the page asks, by name and range. The first entities are the busiest, and so the slowest."""
    one, five = [("entity", names[0])], [("entity", name) for name in names[:5]]
    ranged: dict[str, tuple[str, Query]] = {
        "Entity": ("summary", one),
        "Entity's series": ("series", one),
        "Aspect's series": ("series", [*one, ("aspect", "FOOD")]),
        "Compare 5": ("compare", five),
        "Series of 5": ("series", five),
        "Posts": ("posts", [*one, ("aspect", "FOOD")]),
        "Alerts": ("alerts", []),
        "Overview": ("overview", []),
        "Search": ("overview", [("q", "and 0"), ("sort", "net_change")]),
    }
    yield "Freshness", "all", "status", []
    yield "Lifetime totals", "all", "entities", []
    for name, (path, query) in ranged.items():
        for span in (*PRESETS_S, "all"):
            yield name, span, path, [*query, ("range", span), ("tz", ZONE)]


class Timing(NamedTuple):
    elapsed_s: float
    cpu_s: float  # the server's and Redis's, in the system's ticks: only its mean is of use


class Timer:
    def __init__(self, http: aiohttp.ClientSession, url: str, *processes: Process) -> None:
        self._http, self._url = http, url
        self._processes = [psutil.Process(process.pid) for process in processes]

    async def ask(
        self, path: str, query: Query, times: int, prepare: Callable[[], Awaitable[None]]
    ) -> list[Timing]:
        timings = []
        for _ in range(times):
            await prepare()
            cpu, start = self._cpu(), time.perf_counter()
            async with self._http.get(
                f"{self._url}api/v1/{path}", params=query, raise_for_status=True
            ) as reply:
                await reply.read()
            timings.append(Timing(time.perf_counter() - start, self._cpu() - cpu))
        return timings

    def _cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)


def p95_ms(timings: list[Timing]) -> float:
    return round(1000 * float(np.percentile([each.elapsed_s for each in timings], 95)), 1)


def summarise(cold: list[Timing], warm: dict[str, list[Timing]]) -> dict[str, Any]:
    """The warm figures are of the range that is slowest."""

    def cpu_ms(timings: list[Timing]) -> float:
        return round(1000 * float(np.mean([each.cpu_s for each in timings])), 1)

    return {
        "warm_p95_ms": max(map(p95_ms, warm.values())),
        "warm_cpu_ms": max(map(cpu_ms, warm.values())),
        "cold_p95_ms": p95_ms(cold),
        "cold_cpu_ms": max(cpu_ms([each]) for each in cold),
        "warm_by_range": {
            label: {"p95_ms": p95_ms(each), "cpu_ms": cpu_ms(each)} for label, each in warm.items()
        },
    }


def show(run: dict[str, Any]) -> Table:
    memory = run["memory"]
    caption = (
        f"{run['entities']:,} entities, {run['days']} days of {run['posts_a_day']:,} posts. "
        f"Load {run['load']}. "
        f"Keyspace scans: {run['keyspace_scans']}. Counts in Redis: {memory['counts_mb']:,} MB, "
        f"{memory['counts_bytes_an_entity']:,} bytes an entity. Snapshots: {memory['snapshots_mb']:,} MB. "
        f"The server: {memory['server_mb']:,} MB. "
        f"A cold overview with no snapshots: {run['queries']['Overview']['no_snapshots_p95_ms']:,.0f} ms."
    )
    table = Table("Query, slowest range, ms", box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
    columns = {
        "warm_p95_ms": "Warm p95",
        "warm_cpu_ms": "CPU",
        "cold_p95_ms": "Cold p95",
        "cold_cpu_ms": "CPU",
    }
    for heading in columns.values():
        table.add_column(heading, justify="right")
    for name, result in run["queries"].items():
        table.add_row(name, *(f"{result[key]:,.0f}" for key in columns))
    return table
