"""The sums behind the views, on real Redis, against a recount."""

import random
import time
from contextlib import aclosing

import pytest
import redis

from tests.store.opinions import POLARITIES, Record, opinion_record
from tests.web.scene import DAY, run
from worker.settings import load_settings
from worker.store.batch import CountBatch
from worker.store.cache import BucketCache, CellIndex
from worker.store.hashes import Hashes
from worker.store.layout import LIFETIME, Bucket
from worker.store.reader import Reader
from worker.store.snapshots import Snapshots

TODAY = int(time.time()) // DAY * DAY
WEEKS = [[Bucket("day", TODAY - (7 * week + day) * DAY) for day in range(1, 8)] for week in (0, 1)]


async def apply(shard, settings, posts):
    """posts: key -> (entity, aspect, polarity, days ago), or None to delete it."""
    batch = CountBatch(settings.store, time.time())
    for key, post in posts.items():
        value = post and opinion_record([(post[0], post[2])], [post[:3]], TODAY - post[3] * DAY)
        batch.add(0, [Record(key.encode(), value, int(time.time() * 1000))])
    await shard.apply(batch, {}, {"offset:test:0": str(time.time_ns())})


def recount(posts):
    totals = {}
    for entity, _, polarity, days in filter(None, posts.values()):
        weeks = totals.setdefault(entity, [[0, 0, 0], [0, 0, 0]])
        weeks[(days - 1) // 7][POLARITIES.index(polarity)] += 1
    return totals


async def cached(reader, cache):
    index, counts = await reader.read(lambda buckets: cache.sum(buckets, [*WEEKS, [LIFETIME]]))
    assert (counts[2] == counts[:2].sum(axis=0)).all()
    tables = {name: counts[:2, row] for row, name in enumerate(index.names[: counts.shape[1]])}
    return {name: table.tolist() for name, table in tables.items() if table.any()}


async def take_snapshots(reader):
    for keys in await reader.store.live_keys():
        await Snapshots(reader.redis, keys).take(quiet_s=-60)


async def with_snapshots(reader):
    [keys] = await reader.store.live_keys()
    return set(await reader.redis.call("HKEYS", keys.snapshots)) - {"format", "digest", "cells"}


@pytest.mark.parametrize(("cluster", "max_bytes"), [(False, 2**24), (False, 3000), (True, 2**24)])
def test_copies_stay_right_through_late_posts_edits_and_deletions(make_config, request, cluster, max_bytes):
    url = request.getfixturevalue("redis_cluster")[0].url if cluster else request.getfixturevalue("redis_url")
    settings, draw, posts = (
        load_settings(make_config(redis_url=url, store={"shards": 2})),
        random.Random(1),
        {},
    )

    async def check():
        async with aclosing(Reader(settings)) as reader:
            cache = BucketCache("mentions", max_bytes)
            for turn in range(12):
                changes = {
                    f"{turn % 2}/{draw.randrange(150)}": None
                    if draw.random() < 0.2
                    else (
                        f"é{draw.randrange(4 + 4 * turn)}-",
                        "A",
                        draw.choice(POLARITIES),
                        draw.randint(1, 14),
                    )
                    for _ in range(draw.choice([2, 60]))
                }
                await apply(await reader.store.live(turn % 2), settings, changes)
                posts.update(changes)
                expected = recount(posts)
                if turn % 3:  # so the next turn changes buckets that have snapshots
                    await take_snapshots(reader)
                assert await cached(reader, cache) == expected
                assert await cached(reader, BucketCache("mentions", max_bytes)) == expected
                sums = await reader.sum_mentions(list(expected), WEEKS)
                assert sums.swapaxes(0, 1).tolist() == list(expected.values())

    run(check())


def test_copies_do_not_outlive_a_rebuild_and_unchanged_buckets_are_not_read_again(make_config, private_redis):
    settings = load_settings(make_config(redis_url=private_redis.url))

    def reads():
        with redis.from_url(private_redis.url) as server:
            return server.info("commandstats")["cmdstat_hlen"]["calls"]  # each read of a hash starts so

    async def check():
        async with aclosing(Reader(settings)) as reader:
            cache, first = BucketCache("mentions", 2**24), {"a": ("acme", "A", "positive", 1)}
            assert await cached(reader, cache) == {}
            await apply(await reader.store.live(0), settings, first)
            assert await cached(reader, cache) == recount(first)
            before = reads()
            assert await cached(reader, cache) == recount(first)
            assert reads() == before

            rebuilt, second = await reader.store.begin(0), {"b": ("globex", "A", "negative", 1)}
            await apply(rebuilt, settings, second)
            await reader.store.promote(rebuilt)
            assert await cached(reader, cache) == recount(second)

    run(check())


def test_snapshots_stand_in_for_hashes_and_go_with_their_buckets(make_config, monkeypatch):
    monkeypatch.setattr("worker.store.snapshots.BUCKETS_A_WRITE", 5)
    settings = load_settings(make_config())
    posts = {str(n): (f"é{n % 400 * (n % 2)}", "A", POLARITIES[n % 3], 1 + n % 5 * 3) for n in range(9000)}

    async def check():
        async with aclosing(Reader(settings)) as reader:
            await apply(first := await reader.store.live(0), settings, {"a": posts["0"]})
            await reader.store.take_snapshots()
            assert not await with_snapshots(reader)  # they have only just changed
            await take_snapshots(reader)
            cache = BucketCache("mentions", 2**24)
            assert await cached(reader, cache) == recount({"a": posts["0"]})

            async with reader.store.rebuilding() as [shard]:
                await apply(shard, settings, posts)
            assert not await reader.redis.call("EXISTS", first.keys.snapshots)
            assert await with_snapshots(reader) == set(await reader.redis.call("HKEYS", shard.keys.buckets))
            await reader.redis.call("UNLINK", *(shard.keys.hash("mentions", str(day)) for day in WEEKS[1]))
            assert await cached(reader, cache) == recount(posts)

            await reader.store.sweep(0, time.time() + 900 * DAY)
            assert not await with_snapshots(reader)

    run(check())


@pytest.mark.parametrize("meanwhile", ["an edit", "another server", "eviction", "a worker of 0.2.0"])
def test_no_snapshot_is_wrong_whatever_happens_while_it_is_taken(make_config, monkeypatch, meanwhile):
    settings, read = load_settings(make_config()), Hashes.read
    posts = {"a": ("acme", "A", "positive", 1), "b": ("globex", "A", "neutral", 9)}

    async def check():
        async with aclosing(Reader(settings)) as reader:
            shard = await reader.store.live(0)
            await apply(shard, settings, posts)
            await take_snapshots(reader)
            posts["c"] = ("initech", "A", "negative", 3)
            await apply(shard, settings, posts)

            async def interrupted(*arguments):
                monkeypatch.undo()
                found = await read(*arguments)
                if meanwhile == "eviction":
                    await reader.redis.call("UNLINK", shard.keys.snapshots)
                elif meanwhile == "a worker of 0.2.0":
                    await reader.redis.call("HDEL", shard.keys.state, "window")
                else:
                    posts["c" if meanwhile == "an edit" else "d"] = ("hooli", "A", "positive", 3)
                    await apply(shard, settings, posts)
                if meanwhile == "another server":
                    await take_snapshots(reader)
                return found

            monkeypatch.setattr(Hashes, "read", interrupted)
            await take_snapshots(reader)
            assert (str(WEEKS[0][2]) in await with_snapshots(reader)) == (meanwhile == "another server")
            assert await cached(reader, BucketCache("mentions", 2**24)) == recount(posts)

    run(check())


def test_sums_hold_for_more_cells_and_buckets_than_one_call_takes(make_config):
    settings = load_settings(make_config())
    posts = {str(n): ("acme", f"ASPECT{n}", POLARITIES[n % 3], 1 + n % 90) for n in range(1200)}
    months = [[Bucket("day", TODAY - (30 * month + day) * DAY) for day in range(1, 31)] for month in range(3)]

    async def check():
        async with aclosing(Reader(settings)) as reader:
            await apply(await reader.store.live(0), settings, posts)
            return (await reader.sum_aspects(["acme"], months))["acme"]

    found = {aspect: [each.tolist() for each in table.nonzero()] for aspect, table in run(check()).items()}
    assert found == {f"ASPECT{n}": [[n % 90 // 30], [n % 3]] for n in range(1200)}


def test_cells_that_share_a_slot_keep_their_own_columns(monkeypatch):
    monkeypatch.setattr("worker.store.cache.SLOTS", 16)
    index, draw = CellIndex(), random.Random(1)
    cells = [f"brand {number}{sign}" for number in range(40) for sign in "+=-"]
    for size in (0, 1, 10, 100, 10, 100):
        some = draw.sample(cells, size)
        assert index.columns(some).tolist() == [index[cell] for cell in some]
