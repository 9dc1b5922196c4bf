"""The store alone, on real Redis: batches go in, and the reader must agree with a recount."""

import asyncio
import functools
import time
import uuid
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime

import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from absa_nn import AbsaError
from tests.store.opinions import POLARITIES, Record, by_entity, opinion_record, recount, surviving, tally
from worker.records import DATE_ONLY_S
from worker.settings import Settings
from worker.store.batch import CountBatch
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.hashes import FIELDS_AT_ONCE
from worker.store.reader import Reader
from worker.store.shard import Shard, Stale
from worker.store.state import EVICTION

DAY = 86_400
NOW = int(time.time())
PRAISE = opinion_record([("acme", "positive")], [("acme", "PRICE", "positive")], NOW)
BLAME = opinion_record([("acme", "negative")], [("acme", "SERVICE", "negative")], NOW)


class Counts:
    """One shard, written to as a worker would."""

    def __init__(self, store, shard, reader):
        self.store, self.shard, self.reader = store, shard, reader
        self.offset = ""

    def batch(self, records):
        """records: (key, value), or (key, value, partition, timestamp), and perhaps an offset and headers."""
        batch = CountBatch(self.store.settings, time.time())
        for key, value, *place in records:
            partition, *rest = place or (0, 0)
            batch.add(partition, [Record(key, value, *rest)])
        return batch

    async def apply(self, records):
        following = str(int(self.offset or 0) + len(records))
        await self.shard.apply(self.batch(records), {"offset:t:0": self.offset}, {"offset:t:0": following})
        self.offset = following

    async def totals(self):
        return by_entity(await self.reader.report())


@asynccontextmanager
async def counts_at(url, **options):
    config = Settings(redis_url=url, store={"prefix": f"test-{uuid.uuid4().hex}"} | options)
    async with aclosing(Store(config)) as store, aclosing(Reader(config)) as reader:
        yield Counts(store, await store.live(0), reader)


def on_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


@pytest.fixture(params=["server", "cluster"])
def any_redis(request):
    if request.param == "cluster":
        return request.getfixturevalue("redis_cluster")[0].url
    return request.getfixturevalue("redis_url")


# Made of what a careless layout would take for its own syntax.
names = st.text("1:+-={}a\x00é\U0001f600", max_size=3)
polarities = st.sampled_from(POLARITIES)
times = st.sampled_from([None, 0, NOW, NOW - 70, NOW - 4000, NOW - 10 * DAY, NOW - 100 * DAY, 32_500_000_000])
values = st.none() | st.builds(
    opinion_record,
    st.lists(st.tuples(names, polarities), max_size=3),
    st.lists(st.tuples(st.none() | names, names, polarities), max_size=3),
    times,
)
versions = st.lists(st.tuples(st.sampled_from([b"a", b"b", b"c", b"d"]), values, st.integers(0, 2)))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(history=versions, random=st.randoms(use_true_random=False))
@on_a_loop
async def test_totals_and_buckets_equal_a_recount_in_any_order_of_partitions(any_redis, history, random):
    partitions = defaultdict(list)
    for timestamp, (key, value, partition) in enumerate(history):
        partitions[partition].append((key, value, partition, timestamp))
    posts = surviving((key, value) for key, value, _ in history)
    async with counts_at(any_redis) as counts:
        while unread := [records for records in partitions.values() if records]:
            batch = []
            for records in random.sample(unread, random.randint(1, len(unread))):
                batch += [records.pop(0) for _ in range(random.randint(1, len(records)))]
            await counts.apply(batch)

        assert await counts.totals() == tally(posts)
        for resolution, width, days in [("minute", 60, 2), ("hour", 3600, 35), ("day", DAY, 800)]:
            buckets = defaultdict(list)
            for post in filter(lambda post: post["created_at"], posts):
                at = int(datetime.fromisoformat(post["created_at"]).timestamp())
                if NOW - days * DAY < at <= NOW:
                    buckets[at // width * width].append(post)
            tallies = {start: tally(bucket) for start, bucket in buckets.items()}
            for entity in tally(posts):
                expected = {start: each[entity] for start, each in tallies.items() if entity in each}
                assert await counts.reader.series(entity, resolution, 0, 1e11) == expected


def test_a_post_takes_no_date_from_its_neighbour():
    midnight = NOW // DAY * DAY - 3 * DAY
    timed, undated = opinion_record([], at=midnight), opinion_record([], at=None)
    by_day = timed.removesuffix(b"}") + b', "date_only": true}'
    batch, values = CountBatch(Settings().store, NOW), [timed, timed, by_day, timed, undated, by_day, undated]
    batch.add(0, [Record(b"%d" % n, value, NOW * 1000) for n, value in enumerate(values)])
    dates = {timed: midnight, by_day: midnight + DATE_ONLY_S, undated: 0}
    assert [post.date for post in batch.posts.values()] == [dates[value] for value in values]


@on_a_loop
async def test_replayed_or_skipping_batch_changes_nothing(any_redis):
    async with counts_at(any_redis) as counts:
        await counts.apply([(b"a", PRAISE)])
        await counts.apply([(b"a", BLAME)])
        for counts.offset in ("", "1", "3"):
            with pytest.raises(Stale):
                await counts.apply([(b"a", PRAISE), (b"b", PRAISE)])
        assert await counts.totals() == recount([(b"a", BLAME)])


@on_a_loop
async def test_two_writers_of_a_moved_key_count_it_once(redis_url):
    async with counts_at(redis_url) as counts:
        batches = [
            counts.batch([(b"%d" % key, value, partition, partition) for key in range(500)])
            for partition, value in enumerate([PRAISE, None, PRAISE, BLAME])
        ]
        await asyncio.gather(*(counts.shard.apply(batch, {}, {"x": "1"}) for batch in batches))
        assert await counts.totals() == recount((key, BLAME) for key in range(500))


@on_a_loop
async def test_batch_past_luas_limit_of_arguments_is_counted_and_deleted(any_redis):
    records = [(b"%d" % n, opinion_record([(f"e{n}", "neutral")], at=NOW)) for n in range(9000)]
    async with counts_at(any_redis) as counts:
        await counts.apply(records)
        assert await counts.totals() == recount(records)
        await counts.apply([(key, None) for key, _ in records])
        assert await counts.totals() == {}


@on_a_loop
async def test_window_holds_at_least_its_count_and_little_more(redis_url):
    async with counts_at(redis_url, window_posts=640) as counts:
        for first in range(0, 3000, 50):
            again = range(max(first - 580, 0), max(first - 575, 0))
            await counts.apply([(b"%d" % n, PRAISE) for n in (*range(first, first + 50), *again)])
        assert await counts.totals() == recount((n, PRAISE) for n in range(3000))
        held = await counts.shard.window([str(n) for n in range(3000)])
        assert all(str(n) in held for n in range(3000 - 640, 3000)) and len(held) < 1.3 * 640


@on_a_loop
async def test_entries_of_any_length_are_found_as_the_window_grows(redis_url):
    posts = [opinion_record([("e" * (200 + n), "neutral")]) for n in range(40)] + [PRAISE] * 160
    async with counts_at(redis_url, live_entities=1) as counts:
        await counts.apply([(b"first", PRAISE)])
        for first in range(0, 3000, 200):  # past 256 slots, which a tag's second byte tells apart
            await counts.apply([(b"%d" % n, post) for n, post in enumerate(posts, first)])
        await counts.apply([(b"%d" % n, None) for n in range(3000)])
        assert await counts.totals() == recount([(b"first", PRAISE)])


@on_a_loop
async def test_no_command_has_more_arguments_than_hosted_redis_takes(redis_url, monkeypatch):
    """Each post is in buckets of its own. The writer dies before it has added them all."""
    moments = [NOW - 60 * n for n in range(2000)] + [NOW - DAY * n for n in range(3, 700)]
    records = [(b"%d" % at, opinion_record([("acme", "neutral")], at=at)) for at in moments]
    sizes, execute = [], redis.asyncio.Redis.execute_command
    monkeypatch.setattr(
        redis.asyncio.Redis,
        "execute_command",
        lambda *all_, **named: sizes.append(len(all_)) or execute(*all_, **named),
    )
    async with counts_at(redis_url) as counts:
        with monkeypatch.context() as dying, pytest.raises(ZeroDivisionError):
            dying.setattr(Shard, "_add_deferred", lambda *_: 1 / 0)
            await counts.apply(records)
        counts.offset = str(len(records))
        await counts.apply([(records[-1][0], None)])
        for resolution, posts in [("minute", 2000), ("day", len(records) - 1)]:
            series = await counts.reader.series("acme", resolution, 0, 1e11)
            assert sum(each["mentions"]["neutral"] for each in series.values()) == posts
    assert max(sizes) < 3999


@on_a_loop
async def test_buckets_hold_only_the_first_watched_and_busy_entities(redis_url):
    def posts(*names):
        return [
            (uuid.uuid4().hex.encode(), opinion_record([(n, "neutral")], [(n, "A", "neutral")], NOW))
            for n in names
        ]

    async def bucketed():
        cells = await counts.store.redis.call(
            "HKEYS", counts.shard.keys.hash("mentions", f"day:{NOW // DAY * DAY}")
        )
        return {cell[:-1] for cell in cells}

    async with counts_at(redis_url, live_entities=2) as counts:
        counts.store.watched = {"watched"}
        sent = posts("a", "b", *map(str, range(100)), *["busy"] * 60), posts("busy", "watched", "a", "rare")
        for records in sent:
            await counts.apply(records)
        assert await bucketed() == {"a", "b", "watched", "busy"}
        assert await counts.reader.whole_entities() == {"a", "b", "watched"}
        assert await counts.totals() == recount(sent[0] + sent[1])
        await counts.apply([(key, None) for key, _ in sent[0]])  # each takes back only what it added
        assert await bucketed() == {"a", "watched", "busy"}
        assert await counts.totals() == recount(sent[1])


@pytest.mark.parametrize(
    "lost", ["state", "window", "sizes", "buckets", "cells", "mentions:total", "aspects:day"]
)
@on_a_loop
async def test_an_evicted_key_is_noticed_even_once_it_is_written_again(redis_url, lost):
    async with counts_at(redis_url) as counts:
        await counts.apply([(b"a", PRAISE)])
        assert (await counts.reader.report()).problems == []
        await counts.store.redis.call(
            "DEL", counts.shard.keys.named(lost.replace("day", f"day:{NOW // DAY * DAY}"))
        )
        assert (await counts.reader.report()).problems == [EVICTION] or lost == "cells"
        with suppress(Stale):
            await counts.apply([(b"b", PRAISE)])
        assert (await counts.reader.report()).problems == [EVICTION]


@pytest.mark.parametrize("at", [NOW, NOW - DAY], ids=["another bucket", "the same"])
@on_a_loop
async def test_a_bucket_that_a_worker_of_the_release_expires_is_no_eviction(redis_url, at):
    async with counts_at(redis_url) as counts:
        old = opinion_record([("a", "neutral"), ("b", "neutral")], [("a", "PRICE", "neutral")], NOW - DAY)
        await counts.apply([(b"a", PRAISE), (b"b", old)])
        keys, bucket = counts.shard.keys, f"minute:{(NOW - DAY) // 60 * 60}"
        assert await counts.store.redis.call("UNLINK", *keys.counts(bucket)) == 2
        await counts.store.redis.call("HDEL", keys.buckets, bucket)
        assert (await counts.reader.report()).problems == []
        await counts.apply([(b"c", opinion_record([("a", "neutral")], at=at))])
        assert (await counts.reader.report()).problems == []


@on_a_loop
async def test_buckets_expire_and_lifetime_totals_do_not(private_redis):
    records = [(b"now", PRAISE)] + [
        (date.encode(), opinion_record([("acme", "neutral")], created_at=f"{date}T00:00:00Z"))
        for date in ("0001-01-01", "1970-01-01", "2999-01-01", "9999-12-31")
    ]
    with redis.from_url(private_redis.url, decode_responses=True) as server:
        async with counts_at(private_redis.url) as counts:
            await counts.apply(records)
            for days, left in [(1, "day hour minute"), (3, "day hour"), (36, "day"), (802, "")]:
                await counts.store.sweep(0, NOW + days * DAY)
                periods = sorted(key.split(":")[5] for key in server.keys("*:mentions:*"))
                assert periods == [*left.split(), "total"]
            assert await counts.totals() == recount(records)
            assert server.info("keyspace")["db0"]["expires"] == 0  # so no volatile-* policy can evict


@on_a_loop
async def test_full_redis_takes_a_whole_batch_or_none_of_it(private_redis):
    applied = []
    with redis.from_url(private_redis.url) as server:
        server.config_set("maxmemory", server.info("memory")["used_memory"] + 1_500_000)
        server.config_set("maxmemory-policy", "volatile-lru")
        async with counts_at(private_redis.url) as counts:
            with pytest.raises(Unavailable, match="maxmemory"):
                for first in range(0, 100_000, 1000):
                    batch = [
                        (b"%d" % n, opinion_record([(f"e{n}", "neutral")], at=NOW))
                        for n in range(first, first + 1000)
                    ]
                    await counts.apply(batch)
                    applied += batch
            assert applied and await counts.totals() == recount(applied)
            server.config_set("maxmemory", 0)
            await counts.apply(batch)
            assert await counts.totals() == recount(applied + batch)


@on_a_loop
async def test_batch_that_fails_halfway_is_reported_and_stops_the_counting(redis_url):
    async with counts_at(redis_url) as counts:
        _, aspects = counts.shard.keys.counts("total")
        await counts.store.redis.call("SET", aspects, "not a hash")
        with pytest.raises(Unavailable, match="WRONGTYPE"):
            await counts.apply([(b"a", PRAISE)])
        await counts.store.redis.call("DEL", aspects)
        assert (await counts.reader.report()).problems == ["a batch was applied only in part"]
        with pytest.raises(Stale):
            await counts.shard.apply(counts.batch([(b"b", PRAISE)]), {}, {"x": "1"})


@on_a_loop
async def test_generation_of_a_killed_rebuild_is_swept_away(private_redis):
    with redis.from_url(private_redis.url) as server:
        async with counts_at(private_redis.url) as counts:
            counts.shard = await counts.store.begin(0)
            await counts.apply([(b"a", PRAISE)])
            assert await counts.totals() == {}
            await counts.store.sweep(0, time.time())
            assert server.dbsize() > 1
            await counts.store.sweep(0, time.time() + 7200)
            assert server.keys() == [counts.shard.keys.root.encode()]
            assert not await counts.store.promote(counts.shard)


@on_a_loop
async def test_another_number_of_shards_is_refused(redis_url, name):
    async with counts_at(redis_url, prefix=name):
        with pytest.raises(AbsaError, match=r"store\.shards = 1"):
            async with counts_at(redis_url, prefix=name, shards=2):
                pass


@on_a_loop
async def test_keys_of_format_v1_still_open(redis_url, name):
    """Written out by hand: a release that fails this would strand every user's history."""
    hour, base = NOW // 3600 * 3600, f"{name}:v1:{{0}}"
    with redis.from_url(redis_url) as server:
        server.hset(f"{base}:root", mapping={"shards": 1, "live": "0a1b2c3d"})
        base += ":0a1b2c3d"
        server.hset(f"{base}:state", mapping={"offset:t:0": 7, "window_since": NOW})
        for period in ("total", f"hour:{hour}"):
            server.hset(f"{base}:mentions:{period}", "acme+", 2)
            server.hset(f"{base}:aspects:{period}", "4:acmePRICE+", 2)
        server.hset(f"{base}:buckets", f"hour:{hour}", NOW * 10**6)
        server.zadd(f"{base}:cells", {"4:acmePRICE+": 0})
        server.hset(f"{base}:posts:older", "a", f'[1,0,{NOW // 60},["acme+"],["4:acmePRICE+"]]')
    async with counts_at(redis_url, prefix=name) as counts:
        counts.offset = "7"
        await counts.apply([(b"a", None)])
        expected = recount([(b"b", PRAISE)])
        assert await counts.totals() == expected
        assert await counts.reader.series("acme", "hour", hour, hour + 1) == {hour: expected["acme"]}


@on_a_loop
async def test_entities_of_the_release_stay_in_buckets_past_the_limit(redis_url):
    def post(entity):
        return opinion_record([(entity, "positive")], at=NOW)

    hour, old = NOW // 3600 * 3600, [f"e{n}" for n in range(9)]
    async with (
        counts_at(redis_url, live_entities=1, shards=2) as counts,
        counts.store.redis.client() as client,
    ):
        keys = counts.shard.keys
        await client.hset((await counts.store.live(1)).keys.hash("mentions", "total"), "elsewhere+", 1)
        await client.hset(keys.state, "window_since", NOW)
        await client.hset(keys.buckets, f"hour:{hour}", NOW * 10**6)
        for period in ("total", f"hour:{hour}"):
            await client.hset(keys.hash("mentions", period), mapping={f"{name}+": 1 for name in old})
        entries = {name: f'[1,0,{NOW // 60},["{name}+"],[]]' for name in old[1:]}  # e0 is past the window
        await client.hset(keys.old_window[0], mapping=entries)

        await counts.apply([(name.encode(), None) for name in old[2:]] + [(b"e1", post("e1"))])
        await counts.apply([(b"%d" % n, post("busy")) for n in range(60)])
        await counts.apply([(b"last", post("busy"))])
        assert await client.hgetall(keys.hash("mentions", f"hour:{hour}")) == dict.fromkeys(
            ["e0+", "e1+", "busy+"], "1"
        )
        assert await counts.reader.whole_entities() == {*old, "elsewhere"}


@on_a_loop
async def test_a_hash_too_large_to_read_at_once_is_read_whole(redis_url):
    cells = {f"brand{n}+": str(n) for n in range(FIELDS_AT_ONCE + 1)}
    async with counts_at(redis_url) as counts, counts.store.redis.client() as client:
        key = counts.shard.keys.counts("total")[0]
        await client.hset(key, mapping=cells)
        assert await counts.reader.read(lambda buckets: buckets.scan(key)) == cells
        await client.unlink(key)


@on_a_loop
async def test_memory_is_what_the_docs_say(redis_url):
    brands = [f"brand{n}" for n in range(10_000)]
    async with counts_at(redis_url) as counts:
        await counts.apply(
            [
                (
                    b"tweets/%d" % (10**18 + n),
                    opinion_record([(brand, "positive")], [(brand, "SERVICE#GENERAL", "positive")], NOW),
                )
                for n, brand in enumerate(brands)
            ]
        )
        keys = counts.shard.keys
        post, mention, aspect = [
            await counts.store.redis.call("MEMORY USAGE", key, "SAMPLES", 0) / len(brands)
            for key in (keys.window, *keys.counts("total"))
        ]
    print(
        f"bytes: {post:.0f} a post in the window, {mention:.0f} a mention cell, {aspect:.0f} an aspect cell"
    )
    assert post < 60 and max(mention, aspect) < 110
