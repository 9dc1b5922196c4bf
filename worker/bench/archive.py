"""The archive with a year of posts: its views over HTTP under traffic, and what a post costs it."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import numpy as np
from rich.console import Group
from tqdm import tqdm

from worker.bench.contenders import WORKER, Runner, as_record, clocks, peak_memory_mb, running
from worker.bench.output import describe_machine, figures
from worker.bench.workload import OPENING, Workload, renamed
from worker.bench.year import COUNTRIES, LANGS, Year
from worker.local.stack import Process, Stack, running_stack
from worker.local.stack.backlog import wait_for
from worker.local.stack.launch import running_dashboard
from worker.settings import load_settings
from worker.store.archive.database import Archive
from worker.store.archive.schema import TABLES
from worker.store.archive.search import TOKEN
from worker.store.archive.writer import Writer
from worker.store.layout import DAY_S
from worker.store.words import fold

YEAR_S, MONTH_S = 365 * DAY_S, 31 * DAY_S
MADE_AT = YEAR_S  # January 1971
LATE_POSTS = 100  # so that at least one whole month is not merged, whatever today's date
ONE_PART = """SETTINGS min_insert_block_size_rows = 1000000, min_insert_block_size_bytes = 0,
    max_insert_threads = 1, optimize_on_insert = 1"""
UNLESS_MERGED = "SETTINGS optimize_skip_merged_partitions = 1, optimize_throw_if_noop = 0"
POSTS_AN_INSERT = 50_000
TRAFFIC_TICK_S = 0.1
ZONE = "Asia/Kolkata"
RANGES = ("30d", "1y")

Query = dict[str, Any]


class Size(NamedTuple):
    posts: int = 10_000_000
    entities: int = 1000
    traffic: int = 500  # posts a second
    backlog: int = 200_000  # posts, to time the writing
    requests: int = 3  # for each view, range and kind of filter
    probes: int = 20


def measure(workload: Workload, model: Path | None, size: Size) -> dict[str, Any]:
    with running_stack() as stack:
        return asyncio.run(run(stack, workload, model, size))


async def run(stack: Stack, workload: Workload, model: Path | None, size: Size) -> dict[str, Any]:
    texts = [post["text"] for post in workload.measured]
    year, began = Year(texts, size.entities), time.monotonic()
    async with running(WORKER, stack, **workload.settings(model)) as worker:
        with Archive(load_settings(worker.config)) as archive:
            disk_bytes = await asyncio.to_thread(fill, archive, year, size.posts)
        filled_s = time.monotonic() - began
        await worker.play(OPENING)
        with running_dashboard(worker.config) as (server, url):
            async with aiohttp.ClientSession(f"{url}api/v1/") as http:
                client = Client(http, server, worker)
                await client.probe("opening")
                cpu_us = await client.time_writing(year, min(size.backlog, size.posts))
                traffic = asyncio.create_task(send_traffic(worker, workload, size.traffic))
                delays = [await client.probe(str(number)) for number in range(size.probes)]
                kinds = filters(texts, size.requests)
                timed = {
                    name: await client.time_view(path, query, kinds)
                    for name, path, query in tqdm(list(views(year.names)), "Views", leave=False, disable=None)
                }
                export_ms = await client.time("export.parquet", {"range": "30d"})
                exported = await client.count(range="30d")
                traffic.cancel()
            return size._asdict() | {
                "views": timed,
                "stopped": client.stopped,
                "searchable_p95_ms": p95(delays),
                "cpu_us_a_post": round(cpu_us, 1),
                "bytes_a_post": round(disk_bytes / size.posts),
                "mean_characters": round(np.mean([len(text) for text in texts])),
                "exported_posts_a_second": round(1000 * exported / export_ms),
                "peak_memory_mb": peak_memory_mb(server),
                "filled_s": round(filled_s),
                "machine": describe_machine(),
            }


def fill(archive: Archive, year: Year, posts: int) -> int:
    """The agent's own writer fills one month, which ClickHouse copies to each. Gives the bytes on disk."""
    writer, now = Writer(archive), int(time.time())

    def write(count: int, first: int, start: float, end: float) -> None:
        batch, messages = writer.new_batch(), year.messages(count, start, end)
        batch.add(0, [(*each, offset, now * 1000) for offset, each in enumerate(messages, first)])
        writer.write(batch)

    archive.command("SYSTEM STOP MERGES posts")
    archive.command("ALTER TABLE posts DROP INDEX words SETTINGS alter_sync = 0, mutations_sync = 0")
    gap_s = YEAR_S / posts
    a_month = math.ceil(MONTH_S / gap_s)
    for first in tqdm(range(0, a_month, POSTS_AN_INSERT), "Making a month", leave=False, disable=None):
        count = min(POSTS_AN_INSERT, a_month - first)
        write(count, first, MADE_AT + first * gap_s, MADE_AT + (first + count) * gap_s)
    for table, statement in TABLES.items():
        archive.command(f"RENAME TABLE {table} TO made_{table}")
        archive.command(statement)

    def copy(number: int, start: int, end: int) -> None:
        key, offset = f"key || '{number:x}'", number * a_month
        both = f"{key} AS key, created_at + {start - MADE_AT} AS created_at"
        for table, own in {
            "posts": f"version + {offset} AS version, copy + {number} AS copy",
            "versions": f"CRC32({key}) AS key_hash, offset + {offset} AS offset",
        }.items():
            rows = f"SELECT * FROM made_{table} WHERE created_at < {MADE_AT + end - start}"
            archive.command(f"INSERT INTO {table} SELECT * REPLACE ({both}, {own}) FROM ({rows}) {ONE_PART}")

    months = np.arange(np.datetime64(now - YEAR_S, "s"), np.datetime64(now + MONTH_S, "s"), dtype="M8[M]")
    edges = sorted({now, *np.clip(months.astype("M8[s]").astype(int), now - YEAR_S, now).tolist()})
    with ThreadPoolExecutor(2) as threads:
        copies = threads.map(copy, range(len(edges)), edges, edges[1:])
        list(tqdm(copies, "Copying it", len(edges) - 1, leave=False, disable=None))
    for table in TABLES:  # as ClickHouse leaves a month, a day after its last write
        archive.command(f"DROP TABLE made_{table} SYNC")
        archive.command(f"OPTIMIZE TABLE {table} FINAL {UNLESS_MERGED}")
    [[size]] = archive.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")
    write(LATE_POSTS, len(edges) * a_month, now - MONTH_S, now)
    return int(size)


async def send_traffic(worker: Runner, workload: Workload, posts_a_second: int) -> None:
    posts, began, sent = renamed(workload.measured, "traffic"), time.monotonic(), 0
    while True:
        await asyncio.sleep(TRAFFIC_TICK_S)
        due = list(islice(posts, int((time.monotonic() - began) * posts_a_second) - sent))
        await worker.producer.publish(worker.settings.inputs[0].topic, list(map(as_record, due)))
        sent += len(due)


def views(names: list[str]) -> Iterator[tuple[str, str, Query]]:
    """The first entities are the busiest, and so the slowest."""
    one = {"entity": names[0]}
    yield "Entity: summary", "summary", one
    yield "Entity: series", "series", one
    yield "Entity: breakdown", "breakdown", one | {"by": "app_version"}
    yield "Entity: filter bar", "filters", one
    yield "Entity: newest posts", "posts", one
    yield "Entity: posts by reach", "posts", one | {"sort": "reach", "aspect": "FOOD", "polarity": "negative"}
    yield "Compare 5", "compare", {"entity": names[:5]}
    yield "All: overview", "overview", {}
    yield "All: search", "search", {}
    yield "All: series", "series", {}
    yield "All: breakdown", "breakdown", {"by": "app_version"}
    yield "All: filter bar", "filters", {}
    yield "All: newest posts", "posts", {}


def filters(texts: list[str], count: int) -> dict[str, list[Query]]:
    """Of each kind, with other values each time, the commonest first."""
    tokens = [TOKEN.findall(fold(text)) for text in texts]
    words = [word for word, _ in Counter(w for each in tokens for w in each if len(w) > 4).most_common()]
    pairs = Counter(pair for each in tokens for pair in pairwise(each) if len(pair[1]) > 4)
    kinds: dict[str, list[Query]] = {
        "attribute": [{"where": f"country:{country}"} for country in COUNTRIES],
        "language": [{"where": f"lang:{lang}"} for lang in LANGS],
        "common word": [{"text": word} for word in words],
        "word and attribute": [{"text": word, "where": "country:US"} for word in words[len(words) // 20 :]],
        "phrase": [{"text": f'"{first} {second}"'} for (first, second), _ in pairs.most_common(count)],
        "prefix": [{"text": f"{word[:4]}*"} for word in words],
    }
    return {kind: queries[:count] for kind, queries in kinds.items()}


class Client:
    def __init__(self, http: aiohttp.ClientSession, server: Process, worker: Runner) -> None:
        self._http, self._server, self._worker = http, server, worker
        self.stopped = 0  # queries, at their limit of time or memory

    async def time(self, path: str, query: Query) -> float:
        """In milliseconds."""
        began = time.perf_counter()
        async with self._http.get(path, params=query | {"tz": ZONE}) as reply:
            piece = b""
            async for piece in reply.content.iter_any():  # noqa: B007
                pass
            if b"the query was stopped" in piece:
                self.stopped += 1
            else:
                reply.raise_for_status()
        return 1000 * (time.perf_counter() - began)

    async def count(self, **query: str) -> int:
        async with self._http.get("search", params=query, raise_for_status=True) as reply:
            return int((await reply.json())["mentions"]["total"])

    async def time_view(self, path: str, query: Query, kinds: dict[str, list[Query]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for span in RANGES:
            asked, [before, _] = query | {"range": span}, clocks([self._server])
            timings = {kind: [await self.time(path, asked | each) for each in kinds[kind]] for kind in kinds}
            every = [timing for each in timings.values() for timing in each]
            found[span] = {
                "p95_ms": p95(every),
                "cpu_ms": round(1000 * (clocks([self._server])[0] - before) / len(every)),
                "median_ms": {kind: round(np.median(each)) for kind, each in timings.items()},
                "unfiltered_ms": round(await self.time(path, asked)),
                "distinct_ms": round(await self.time(path, asked | {"distinct": "true"})),
            }
        return found

    async def probe(self, name: str) -> float:
        """Milliseconds from a post's send to a worker until a search finds it."""
        word, worker, began = f"archiveprobe{name}", self._worker, time.perf_counter()
        post = {"id": word, "text": f"The {word} was good.", "entity": word}
        await worker.producer.publish(worker.settings.inputs[0].topic, [as_record(post)])
        await self._wait_for(1, range="1h", text=word)
        return 1000 * (time.perf_counter() - began)

    async def time_writing(self, year: Year, posts: int) -> float:
        """All the server's CPU time for a backlog on the topic, in µs a post. Our polls add a little."""
        now, worker = time.time(), self._worker
        messages, query = year.messages(posts, now - 60, now), {"start": str(int(now) - 60)}
        held, [before, _] = await self.count(**query), clocks([self._server])
        await worker.producer.publish(worker.settings.output_topic, messages)
        await self._wait_for(held + posts, every_s=1, **query)
        return 1e6 * (clocks([self._server])[0] - before) / posts

    async def _wait_for(self, posts: int, every_s: float = 0.02, **query: str) -> None:
        async def has_them() -> bool:
            await asyncio.sleep(every_s)
            return await self.count(**query) >= posts

        await wait_for(has_them, self._server, self._worker.process)


def p95(timings: list[float]) -> int:
    return round(float(np.percentile(timings, 95)))


def show(run: dict[str, Any]) -> Group:
    table = figures("Filtered, ms", "30 days, p95", "A year, p95", "CPU", "Slowest filter", "Copies once")
    for name, view in run["views"].items():
        month, year = (view[span] for span in RANGES)
        numbers = (f"{number:,}" for number in (month["p95_ms"], year["p95_ms"], year["cpu_ms"]))
        table.add_row(
            name, *numbers, max(year["median_ms"], key=year["median_ms"].get), f"{year['distinct_ms']:,}"
        )
    return Group(
        f"{run['machine']}. {run['posts']:,} posts, {run['entities']:,} entities, "
        f"and {run['traffic']:,} new posts a second.",
        table,
        f"A post is searchable in [bold]{run['searchable_p95_ms']:,} ms[/] (p95), and costs "
        f"[bold]{run['cpu_us_a_post']} µs[/] and [bold]{run['bytes_a_post']} bytes[/]. "
        f"An export takes {run['exported_posts_a_second']:,} posts a second. "
        f"The server's peak memory is [bold]{run['peak_memory_mb']:,} MB[/]. "
        f"Queries that were stopped: {run['stopped']}.",
    )
