"""Redis, the archive and a recount of the same records agree, under any filter and in any zone."""

import asyncio
import csv
import io
import json
import random
import time
import uuid
from collections import Counter
from contextlib import aclosing, closing
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.archive.helpers import put
from tests.store.opinions import POLARITIES, Record, opinion_record
from tests.web.scene import DAY, HOUR, MARKUP, seconds, stamp
from worker.settings import Settings
from worker.store.archive import export, reading
from worker.store.archive.counts import ArchiveCounts
from worker.store.archive.database import Archive
from worker.store.archive.selection import EVER, Filter
from worker.store.batch import CountBatch
from worker.store.counts import Parts, RedisCounts
from worker.store.generations import Store
from worker.web import parameters
from worker.web.queries import Queries
from worker.web.timeline import Timeline

NOW = int(time.time()) - 60
ENTITIES = ["acme", "globex", "Café"]
LABELS = ["FOOD#QUALITY", "FOOD#PRICES", "FOODS", "SERVICE"]
VIRAL = "They lost my bag again, and nobody will answer the phone"
ZONES = ["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Havana"]


def made_up(draw, number):
    names = draw.sample(ENTITIES, draw.choice([0, 1, 1, 1, 2]))
    opinions = [
        (draw.choice([*names, *names, None]), draw.choice(LABELS), draw.choice(POLARITIES))
        for _ in range(draw.randrange(4))
    ]
    text = draw.choice([f"My bag {number}", f"=A late flight {number}", VIRAL, f"RT @x: {VIRAL}"])
    attributes = {
        "country": draw.choice(["DE", "FR", MARKUP, None]),
        "=text": None,
        "Text": draw.choice(["a:b", None]),
    }
    return opinion_record(
        [(name, draw.choice(POLARITIES)) for name in names],
        opinions,
        None if number % 50 == 0 else NOW - draw.randrange(draw.choice([HOUR, 3 * DAY, 40 * DAY, 500 * DAY])),
        id=str(number),
        text=text,
        polarity=draw.choice(POLARITIES),
        lang=draw.choice(["en", "de", None]),
        rating=draw.choice([1, 4.5, 5, None]),
        intents=draw.sample(["complaint", "churn"], draw.randrange(3)),
        reach=draw.choice([0, 0, 2.5, 7, -1, 10**18]),
        unread=draw.random() < 0.1,
        attributes={name: value for name, value in attributes.items() if value},
    )


class World:
    """The same records in Redis and in the archive, with edits, deletions and repeats."""

    def __init__(self, archive):
        self.archive, draw = archive, random.Random(1)
        numbers = [draw.randrange(1200) for _ in range(1500)]
        records = [(n, made_up(draw, n) if draw.random() < 0.93 else None) for n in numbers]
        for n in range(1200, 1220):  # an export of old reviews
            at = seconds("2012-03-05T12:00Z") + n % 20 * 45 * DAY
            records.append((n, opinion_record([("old", "neutral")], at=at, id=str(n), polarity="neutral")))
        records = [(f"{'ab'[n % 2]}/{n}".encode(), value) for n, value in records]
        for first in (0, 500, 500, 1000):
            put(archive, records[first : first + 520], first=first)
        self.count_in_redis(records)
        kept = ((key.decode(), value) for key, value in dict(records).items() if value)
        self.posts = [json.loads(value) | {"topic": key[0]} for key, value in kept]

    def count_in_redis(self, records):
        async def count():
            async with aclosing(Store(self.archive.settings)) as store:
                batch = CountBatch(store.settings, time.time())
                batch.add(0, [Record(*each, int(time.time() * 1000)) for each in records])
                await (await store.live(0)).apply(batch, {}, {"offset:made-up:0": str(time.time_ns())})

        asyncio.run(count())

    def run(self, use):
        async def run():
            async with aclosing(Queries(self.archive.settings, self.archive)) as queries:
                return await use(queries)

        return asyncio.run(run())

    def ask(self, method, kind, *more, **query):
        query = getattr(parameters, kind)(**query)
        return self.run(lambda queries: getattr(queries, method)(query, *more))

    def matching(self, period, entity=None, where=(), text="", distinct=False, **_):
        """The posts, with their number of `copies`."""
        wanted, found = parameters.by_name(list(where)), {}
        start, end = period.start.timestamp(), period.end.timestamp()
        for post in sorted(self.posts, key=lambda post: (post["text"][:2] == "RT", date_of(post))):
            if (
                start <= date_of(post) < end
                and entity in (None, *polarities(post))
                and all(set(values) & set(values_of(post, name)) for name, values in wanted.items())
                and text in post["text"]
            ):
                family = VIRAL if distinct and VIRAL in post["text"] else post["id"]
                found.setdefault(family, post | {"copies": 0})["copies"] += 1
        return list(found.values())


def date_of(post):
    return seconds(post["created_at"]) if post["created_at"] else 0


def polarities(post):
    return {each["name"]: each["polarity"] for each in post["entities"]}


def values_of(post, name):
    if name == "intent":
        return post.get("intents") or [""]
    return [str(post.get(name) or post.get("attributes", {}).get(name, ""))]


def signs(post, entity, aspect=None):
    if not aspect:
        return [polarities(post)[entity] if entity else post["polarity"]]
    names = [entity] if entity else polarities(post) or [None]
    own = [each for each in post["opinions"] if each["entity"] in names]
    return [each["polarity"] for each in own if aspect in (each["aspect"], each["aspect"].split("#")[0])]


def recount(posts, entity, aspect=None):
    found = Counter(sign for post in posts for sign in signs(post, entity, aspect))
    return [found[polarity] for polarity in POLARITIES]


def counts(figures):
    return [getattr(figures, polarity) for polarity in POLARITIES]


@pytest.fixture(scope="module")
def world(redis_url, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("counts") / "archive", f"test-{uuid.uuid4().hex[:12]}"
    with Archive(
        Settings(redis_url=redis_url, store={"prefix": prefix}, archive={"path": folder})
    ) as archive:
        yield World(archive)


FILTERS = [
    {},
    {"where": ["country:DE", f"country:{MARKUP}", "lang:en", "lang:"]},
    {"where": ["rating:5.0", "rating:4.5", "intent:churn", "intent:", "topic:a"], "range": "1y"},
    {"where": ["Text:a:b"], "text": "bag", "range": "all"},
    {"distinct": True, "range": "30d"},
    {"distinct": True, "text": "bag", "where": ["country:"], "range": "90d"},
]
each_filter = pytest.mark.parametrize("query", FILTERS, ids=range(len(FILTERS)))


def test_redis_and_the_archive_give_the_same_counts(world):
    timeline, draw = Timeline(world.archive.settings.store, ZoneInfo("UTC"), NOW), random.Random(2)
    edges = sorted({timeline.now - draw.randrange(3**n * 60) for n in range(1, 14)})
    spans = [timeline.span(*pair) for pair in pairwise(edges) if pair[1] > NOW - 700 * DAY]
    spans = [span for span, later in pairwise([*spans, None]) if not later or span.end <= later.start]
    ranges = [Parts(span.parts.buckets, [span.interval]) for span in [*spans, timeline.lifetime()]]

    async def answers(source):
        (cells, totals), aspects = await source.totals(ranges), await source.aspects(ENTITIES, ranges, None)
        return (
            {name: totals[:, row].tolist() for row, name in enumerate(cells.names)},
            (await source.mentions([*ENTITIES, "nobody"], ranges)).tolist(),
            {(name, label): table.tolist() for name in aspects for label, table in aspects[name].items()},
            sorted((await source.aspects(["acme"], ranges, "FOOD"))["acme"]),
        )

    of_redis = world.run(lambda queries: answers(RedisCounts(queries.reader, 2**20)))
    assert of_redis == world.run(lambda queries: answers(ArchiveCounts(queries.archive, Filter())))
    assert np.count_nonzero(of_redis[1]) > 60 and of_redis[3] == ["FOOD#PRICES", "FOOD#QUALITY"]


@each_filter
def test_every_view_is_a_recount(world, query):
    overview = world.ask("overview", "OverviewQuery", 9, **query)
    period, before = overview.range, overview.range.previous
    assert {each.entity for each in overview.entities} == set(ENTITIES)
    for each in overview.entities:
        assert counts(each.mentions) == recount(world.matching(period, each.entity, **query), each.entity)
        if before:
            assert counts(each.previous) == recount(world.matching(before, each.entity, **query), each.entity)

    summary = world.ask("summary", "SummaryQuery", entity="acme", **query)
    [column] = world.ask("comparison", "CompareQuery", entity=["acme"], **query).entities
    posts = world.matching(summary.range, "acme", **query)
    assert counts(summary.mentions) == counts(column.mentions) == recount(posts, "acme")
    assert (summary.unread, column.complaints.posts) == (sum(post["unread"] for post in posts), len(posts))
    for group in summary.aspects:
        for each, shares in [(group, column.complaints.groups), (group.parts[0], column.complaints.aspects)]:
            assert counts(each.opinions) == recount(posts, "acme", each.aspect)
            share = shares[each.aspect].share if each.aspect in shares else 0
            expected = np.mean(["negative" in signs(post, "acme", each.aspect) for post in posts])
            assert share == pytest.approx(100 * expected, abs=0.01)

    for entity in ("acme", None):
        found = world.ask("search", "ScopedQuery", entity=entity, **query)
        posts = world.matching(found.range, entity, **query)
        assert counts(found.mentions) == recount(posts, entity) != [0, 0, 0]
        series = world.ask("series", "SeriesQuery", entity=[entity] if entity else [], **query)
        for point in series.points:
            within = [
                post for post in posts if point.start.timestamp() <= date_of(post) < point.end.timestamp()
            ]
            assert counts(point) == recount(within, entity)
        for name, aspect in [("country", None), ("rating", None), ("intent", "FOOD")]:
            rows = world.ask(
                "breakdown", "BreakdownQuery", entity=entity, by=name, aspect=aspect, **query
            ).rows
            expected = {
                value: recount([post for post in posts if value in values_of(post, name)], entity, aspect)
                for value in {value for post in posts for value in values_of(post, name)}
            }
            assert {row.value: counts(row.mentions) for row in rows} == {
                v: c for v, c in expected.items() if any(c)
            }


@each_filter
def test_the_filter_bar_offers_each_value_with_the_posts_that_it_would_give(world, query):
    answer = world.ask("filters", "FiltersQuery", entity=["acme"], limit=2, **query)
    assert answer.posts == len(world.matching(answer.range, "acme", **query))
    assert [field.name for field in answer.fields] == ["topic", "lang", "rating", "intent", "Text", "country"]
    for field in answer.fields:
        others = [each for each in query.get("where", []) if not each.startswith(f"{field.name}:")]
        posts = world.matching(answer.range, "acme", **query | {"where": others})
        values = Counter(value for post in posts for value in values_of(post, field.name) if value)
        commonest = sorted(values.items(), key=lambda each: (-each[1], each[0]))[:2]
        assert (field.distinct, [(each.value, each.posts) for each in field.values]) == (
            len(values),
            commonest,
        )


@pytest.mark.parametrize("zone", ZONES)
def test_days_hours_and_months_are_the_viewers_at_any_age(world, zone):
    for days, step, shape in [(480, "1d", "%H:%M"), (60, "1h", "%M"), (480, "1mo", "%d %H:%M")]:
        start = NOW - days * DAY - 7
        series = world.ask("series", "SeriesQuery", entity=["acme"], start=start, tz=zone, step=step)
        assert (series.range.start.timestamp(), series.range.rounded_to, series.notes) == (start, None, [])
        posts = world.matching(series.range, "acme")
        edges = [point.start.timestamp() for point in series.points]
        steps = np.searchsorted(edges, [date_of(post) for post in posts], "right") - 1
        assert [point.total for point in series.points] == np.bincount(steps, minlength=len(edges)).tolist()
        begins = {point.start.astimezone(ZoneInfo(zone)).strftime(shape) for point in series.points[1:]}
        assert begins <= {"00:00", "00", "01 00:00", *(["01:00"] if zone == "America/Havana" else [])}


def test_all_draws_an_export_of_old_reviews(world):
    series = world.ask("series", "SeriesQuery", entity=["old"], range="all", tz="Asia/Tokyo")
    assert (series.step, series.range.start.year, series.range.end.year) == ("1mo", 2012, 2014)
    assert sum(point.total for point in series.points) == 20


@each_filter
@pytest.mark.parametrize("sort", ["newest", "reach"])
def test_pages_and_csv_hold_each_post_behind_a_number_once_and_in_order(world, query, sort, monkeypatch):
    monkeypatch.setattr("worker.store.archive.listing.FAMILIES_A_READ", 40)
    for entity, aspect in [("acme", None), (None, "FOOD")]:
        asked = query | {"entity": entity, "aspect": aspect, "polarity": "negative", "sort": sort}
        found, cursor = [], None
        while not found or cursor:
            page = world.ask("posts", "PostsQuery", limit=45, cursor=cursor, **asked)
            found, cursor = found + page.items, page.next
        posts = world.matching(world.ask("search", "ScopedQuery", **query).range, entity, **query)
        expected = {post["id"]: post["copies"] for post in posts if "negative" in signs(post, entity, aspect)}
        assert sorted((post["id"], post["copies"]) for post in found) == sorted(expected.items())
        order = [(post.get("reach", 0) * (sort == "reach"), date_of(post)) for post in found]
        assert order == sorted(order, reverse=True)
        with closing(reading.ArchiveReader(world.archive)) as reader:
            listing = parameters.PostsExport(**asked).listing(reader)
            text = b"".join(export.write(lambda: export.posts(listing, None), "csv"))  # noqa: B023
        assert [row["id"] for row in csv.DictReader(io.StringIO(text.decode()))] == [
            post["id"] for post in found
        ]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_pandas_and_duckdb_read_a_row_for_each_opinion(world, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "CELLS_A_BLOCK", 2000)
    monkeypatch.setattr(export, "BYTES_A_ROW_GROUP", 50_000)

    def write(**query):
        with closing(reading.ArchiveReader(world.archive)) as reader:
            listing = parameters.OpinionsExport(**query).listing(reader)
            pieces = list(export.write(lambda: export.opinions(listing), kind))
        path.write_bytes(b"".join(pieces))
        return len(pieces)

    path, guard = tmp_path / f"out.{kind}", "'" * (kind == "csv")
    assert write() > 5
    expected = Counter(
        (
            int(post["id"]),
            each.get("aspect"),
            each.get("polarity") or [*polarities(post).values(), post["polarity"]][0],
            post["text"].replace("=", guard + "="),
            post.get("attributes", {}).get("Text"),
        )
        for post in world.posts
        for each in post["opinions"] or [{}]
    )
    columns = ["id", "aspect", "polarity", "text", "attribute_Text"]
    frame = pd.read_json(path, lines=True) if kind == "jsonl" else getattr(pd, f"read_{kind}")(path)
    by_pandas = frame[columns].astype(object).where(frame.notna(), None).itertuples(index=False)
    by_duckdb = duckdb.sql(f"SELECT {', '.join(columns)} FROM '{path}'").fetchall()
    for rows in (by_pandas, by_duckdb):
        assert Counter((int(number), *rest) for number, *rest in rows) == expected
    assert set(frame["country"].dropna()) == {"DE", "FR", guard + MARKUP}
    assert pd.to_datetime(frame["created_at"]).min() == datetime.fromisoformat("2012-03-05T12:00Z")
    if kind != "jsonl":  # with no row, the columns are still there
        write(text="absent")
        assert list(getattr(pd, f"read_{kind}")(path))[:3] == ["entity", "entity_polarity", "aspect"]


def test_a_slow_or_hungry_query_is_stopped_and_holds_up_no_other(world, monkeypatch):
    monkeypatch.setitem(reading.LIMITS, "max_execution_time", 4)

    async def ask(queries):
        selection = queries.archive.select("posts", [EVER], Filter())
        sleeping = "SELECT sum(sleepEachRow(0.05)) FROM numbers(9999) SETTINGS max_block_size = 1"
        slow = asyncio.create_task(queries.archive.query(f"SELECT * FROM ({sleeping})", selection))
        await asyncio.sleep(0.1)
        assert await queries.archive.query("SELECT 1", selection) == [(1,)] and not slow.done()
        with pytest.raises(reading.Stopped, match=r"stopped at 4 s: narrow"):
            await slow
        monkeypatch.setitem(reading.LIMITS, "max_memory_usage", 2**24)
        with pytest.raises(reading.Stopped, match="memory"):
            await queries.archive.query("SELECT length(groupArray(number)) FROM numbers(1e8)", selection)

    world.run(ask)


def test_counts_that_only_redis_has_stay_in_unfiltered_views_and_the_rest_say_so(world, monkeypatch):
    """Last, since it changes the archive."""
    ages = [HOUR * 30, 10 * DAY, 100 * DAY]
    world.count_in_redis(
        [(b"a/r%d" % age, opinion_record([("released", "positive")], at=NOW - age)) for age in ages]
    )
    world.archive.set_state({"complete_since": NOW - DAY})
    for zone in ZONES[:3]:
        query = {"entity": ["released"], "tz": zone}
        for asked in ({"range": "1y"}, {"range": "all"}):
            series = world.ask("series", "SeriesQuery", **query, **asked)
            assert sum(point.total for point in series.points) == 3
        recent = world.ask("series", "SeriesQuery", **query, start=stamp(NOW - 20 * DAY - 7))
        assert (recent.range.rounded_to, recent.notes) == ("hour", [])
    filtered = world.ask("summary", "SummaryQuery", entity="released", where=["lang:"], range="1y")
    assert (
        filtered.mentions.total == 0 and filtered.previous is None and "may lack posts" in filtered.notes[0]
    )
    assert world.ask("summary", "SummaryQuery", entity="acme", text="bag", range="1h").notes == []
    old = world.ask("series", "SeriesQuery", entity=["old"], range="all")
    assert sum(point.total for point in old.points) == 20

    monkeypatch.setattr(world.archive, "behind", lambda: 1234)
    assert "1,234" in world.ask("posts", "PostsQuery", range="1h").notes[0]
    monkeypatch.setattr(world.archive, "refusal", "it is away")
    summary = world.ask("summary", "SummaryQuery", entity="released", range="1y")
    assert (summary.mentions.total, summary.unread) == (3, None) and "figures are missing" in summary.notes[0]
