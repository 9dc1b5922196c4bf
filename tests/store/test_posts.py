"""The post store, on real Redis: what it lists must be what a filter over the surviving records gives."""

import json
import random
import time
from collections import Counter
from datetime import datetime

import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.store.opinions import POLARITIES, opinion_record, recount, traffic
from tests.store.test_counts import DAY, NOW, any_redis, counts_at, names, on_a_loop, polarities  # noqa: F401
from worker.store.posts import PostReader
from worker.store.shard import Stale

NOW_MS = NOW * 1000


def post(key, *entities, at=NOW, analysed=NOW_MS, partition=0, **fields):
    mentions = [(entity, "negative") for entity in entities]
    opinions = [(entity, "SERVICE#GENERAL", "negative") for entity in entities]
    return str(key).encode(), opinion_record(mentions, opinions, at, **fields), partition, analysed


async def listed(counts, *filters, limit=1000, **options):
    reader, cursor, keys = PostReader(counts.store), None, []
    while True:
        page = await reader.find(*filters, limit=limit, cursor=cursor, **options)
        keys += [item["key"] for item in page.items]
        if not (cursor := page.next):
            return keys


async def held(counts):
    """The posts' keys, once the store's five keys are seen to agree."""
    keys, call = counts.shard.keys.posts, counts.store.redis.call
    posts, slots = set(await call("HKEYS", keys.records)), await call("ZRANGE", keys.shelves, 0, -1)
    assert posts == set(await call("HKEYS", keys.places)) == set(await call("ZRANGE", keys.ages, 0, -1))
    async with counts.store.redis.client() as client:
        sizes = dict(await client.zrange(keys.sizes, 0, -1, withscores=True))
    places = [(shelf, slot[len(shelf) + 10 :]) for slot in slots for shelf in sizes if slot.startswith(shelf)]
    assert len(places) == len(slots) and {key for _, key in places} == posts
    assert Counter(shelf for shelf, _ in places) == sizes
    return posts


aspects = st.sampled_from(["A", "A#x", "A#y", "AB#x"])
values = st.none() | st.builds(
    opinion_record,
    st.lists(st.tuples(names, polarities), max_size=2),
    st.lists(st.tuples(names, aspects, polarities), max_size=3),
    st.sampled_from([NOW, NOW - 1, NOW - 900 * DAY]),
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    batches=st.lists(st.lists(st.tuples(st.sampled_from(["a", "é", "a\0", "1"]), values)), max_size=3),
    aspect=st.none() | aspects,
    polarity=st.none() | polarities,
    span=st.sampled_from([(0, NOW + 1), (NOW - 1, NOW), (NOW, NOW + 1)]),
)
@on_a_loop
async def test_pages_equal_a_filter_of_the_surviving_records(any_redis, batches, aspect, polarity, span):  # noqa: F811
    def matches(record, entity):
        if aspect is None:
            said = [each["polarity"] for each in record["entities"] if each["name"] == entity]
        else:
            about = [each for each in record["opinions"] if each["entity"] == entity]
            said = [
                each["polarity"] for each in about if aspect in (each["aspect"], each["aspect"].split("#")[0])
            ]
        return set(said) & set([polarity] if polarity else POLARITIES)

    history = [version for batch in batches for version in batch]
    latest = {key: json.loads(value) for key, value in dict(history).items() if value}
    dated = [
        (datetime.fromisoformat(record["created_at"]).timestamp(), key) for key, record in latest.items()
    ]
    async with counts_at(any_redis, window_posts=1) as counts:
        for batch in batches:
            await counts.apply([(key.encode(), value, 0, NOW_MS) for key, value in batch])
        assert await held(counts) == {
            key for key, each in latest.items() if each["entities"] + each["opinions"]
        }
        for entity in recount(history):
            expected = [
                key
                for at, key in sorted(dated, reverse=True)
                if span[0] <= at < span[1] and matches(latest[key], entity)
            ]
            assert await listed(counts, entity, aspect, polarity, *span, limit=2) == expected


@pytest.mark.parametrize("successor", [None, opinion_record(text="About nobody.")])
@on_a_loop
async def test_deleted_or_edited_text_leaves_even_past_the_window(redis_url, successor):
    async with counts_at(redis_url, window_posts=1) as counts:
        for key in range(4):
            await counts.apply([post(key, "acme")])
        assert not any([await counts.store.redis.call("HGET", key, "0") for key in counts.shard.keys.window])
        await counts.apply([(b"0", successor, 0, NOW_MS)])
        assert await held(counts) == {"1", "2", "3"}


@on_a_loop
async def test_earlier_version_from_another_partition_neither_returns_nor_displaces(redis_url):
    async with counts_at(redis_url) as counts:
        await counts.apply([(b"gone", None, 1, NOW_MS), post("edited", "acme", partition=1, text="New.")])
        await counts.apply([post(key, "acme", analysed=NOW_MS - 1) for key in ("gone", "edited")])
        [item] = (await PostReader(counts.store).find("acme")).items
        assert (item["key"], item["text"]) == ("edited", "New.")


@on_a_loop
async def test_replayed_batch_does_not_bring_a_deleted_post_back(redis_url):
    async with counts_at(redis_url, window_posts=1) as counts:
        await counts.apply([post("a", "acme")])
        await counts.apply([(b"a", None, 0, NOW_MS)])
        counts.offset = ""
        with pytest.raises(Stale):
            await counts.apply([post("a", "acme")])
        assert await held(counts) == set()


@on_a_loop
async def test_viral_brand_displaces_only_its_own_posts(any_redis):  # noqa: F811
    async with counts_at(any_redis, max_posts=200) as counts:
        small = [post(f"s{n}", "small", "viral", at=NOW - DAY + n) for n in range(50)]
        await counts.apply(small)
        for first, past in [(0, 1), (1, 300), (300, 4800), (4800, 4801)]:
            await counts.apply([post(n, "viral", at=NOW - 5000 + n) for n in range(first, past)])
        assert len(await held(counts)) == 200
        assert await listed(counts, "small") == [f"s{n}" for n in reversed(range(50))]
        assert await listed(counts, "viral", "SERVICE") == [str(4800 - n) for n in range(150)]


@on_a_loop
async def test_with_more_entities_than_room_the_oldest_posts_go(redis_url):
    async with counts_at(redis_url, max_posts=10) as counts:
        for n in range(30):
            await counts.apply([post(n, f"product{n}", analysed=NOW_MS - 100 + n)])
        assert await held(counts) == set(map(str, range(20, 30)))


@pytest.mark.parametrize("most", [1, 150, 600])
@on_a_loop
async def test_bound_holds_and_keys_agree_under_edits_and_deletions(redis_url, most):
    draw = random.Random(most)
    async with counts_at(redis_url, max_posts=most) as counts:
        for seed in range(12):
            records = [(*record, 0, NOW_MS) for record in traffic(seed, draw.randrange(600), posts=2000)]
            await counts.apply(records)
            assert len(await held(counts)) <= most
        assert len(await held(counts)) >= most * 0.8


@on_a_loop
async def test_text_expires_with_no_new_post_even_in_a_full_redis(private_redis):
    with redis.from_url(private_redis.url) as server:
        async with counts_at(private_redis.url, max_post_days=2) as counts:
            await counts.apply([post(n, "acme", analysed=NOW_MS - DAY * 1000) for n in range(2500)])
            await counts.apply([post("too old", "acme", analysed=NOW_MS - 3 * DAY * 1000)])
            await counts.apply([post("fast clock", "acme", analysed=NOW_MS * 2)])
            assert len(await held(counts)) == 2501
            server.config_set("maxmemory", 1)
            await counts.store.sweep(0, NOW + 1.5 * DAY)
            assert await held(counts) == {"fast clock"}
            await counts.store.sweep(0, time.time() + 2 * DAY + 1)
            assert server.keys("*:kept:*") == []


@pytest.mark.parametrize("most", [0, 30])
@on_a_loop
async def test_lowered_limit_or_switching_off_applies_to_what_is_held(redis_url, name, most):
    async with counts_at(redis_url, prefix=name) as before:
        await before.apply([post(n, "acme") for n in range(2500)])
    async with counts_at(redis_url, prefix=name, max_posts=most) as counts:
        await counts.store.sweep(0, NOW)
        assert len(await held(counts)) == most
        counts.offset = before.offset
        await counts.apply([post("new", "acme")])
        assert len(await held(counts)) == len(await listed(counts, "acme")) == most


@on_a_loop
async def test_reader_passes_only_web_links_and_readable_records(redis_url):
    links = ["https://example.com/1", "javascript:alert(1)", " https://example.com", 7]
    key, broken, *place = post("broken", "acme", text="@")
    async with counts_at(redis_url) as counts:
        await counts.apply([post(n, "acme", url=link) for n, link in enumerate(links)])
        await counts.apply([(key, broken.replace(b"@", b"\xff"), *place)])
        page = await PostReader(counts.store).find("acme")
        assert [item.get("url") for item in page.items] == [None, None, None, links[0]]
        for cursor in ("x", "é", "AAAA", "____"):
            with pytest.raises(ValueError):
                await PostReader(counts.store).find("acme", cursor=cursor)


@on_a_loop
async def test_posts_of_format_v1_still_open(redis_url):
    """Written out by hand: a release that fails this could not delete the posts that users hold."""
    async with counts_at(redis_url) as counts:
        base, call = counts.shard.keys.state.removesuffix("state") + "kept", counts.store.redis.call
        await call("HSET", f"{base}:records", "t/1", '{"text": "Hello."}')
        await call("HSET", f"{base}:places", "t/1", b"\x92\xaa0000000007\xa8m5:acme-")
        await call("ZADD", f"{base}:shelves", 0, "m5:acme-0000000007t/1")
        await call("ZADD", f"{base}:sizes", 1, "m5:acme-")
        await call("ZADD", f"{base}:ages", NOW_MS, "t/1")
        assert await listed(counts, "acme") == ["t/1"]
        await counts.apply([(b"t/1", None)])
        assert await held(counts) == set()


@on_a_loop
async def test_memory_of_a_post_is_what_the_docs_say(redis_url):
    posts = [post(f"tweets/{10**18 + n}", f"brand{n % 10}", text="x" * 350) for n in range(3000)]
    async with counts_at(redis_url) as counts:
        await counts.apply(posts)
        used = [
            await counts.store.redis.call("MEMORY USAGE", key, "SAMPLES", 0)
            for key in counts.shard.keys.posts
        ]
    size, record = sum(used) / len(posts), len(posts[0][1])
    print(f"bytes: {size:.0f} a kept post, of which {record} are its record")
    assert size - record < 900
