"""The post store, fed from the opinions topic."""

import asyncio
import json
from contextlib import aclosing

import redis

from tests.aggregate.conftest import Running
from tests.store.opinions import traffic
from tests.store.test_counts import counts_at
from tests.store.test_posts import post
from worker.local.stack.process import LOOPBACK, free_ports
from worker.replay.rebuild import rebuild
from worker.settings import Settings
from worker.store.generations import Store
from worker.store.posts import PostReader


def test_posts_come_back_after_a_flush_and_a_rebuild_without_the_deleted_ones(make_site, private_redis):
    site = make_site(redis_url=private_redis.url, store={"shards": 2})

    async def listed():
        async with aclosing(Store(site.settings)) as store:
            return {item["key"] for item in (await PostReader(store).find("acme", limit=1000)).items}

    site.start()
    site.send(traffic(0, 600, posts=300))
    expected = {
        key.decode()
        for key, value in dict(site.sent).items()
        if value and any(each["name"] == "acme" for each in json.loads(value)["entities"])
    }
    with redis.from_url(private_redis.url) as server:
        for upset in (
            lambda: None,
            server.flushall,
            lambda: asyncio.run(rebuild(site.settings, force=False)),
        ):
            upset()
            site.wait_for_recount()
            assert asyncio.run(listed()) == expected
        assert len(server.keys("*:kept:records")) == 2  # and none of the generation before


def test_text_expires_while_kafka_is_away(make_site, redis_url, name):
    async def keep():
        async with counts_at(redis_url, prefix=name) as counts:
            await counts.apply([post("a", "acme")])
            return counts.shard.keys.posts

    keys, [port], site = asyncio.run(keep()), free_ports(1), make_site()
    store = {"prefix": name, "max_post_days": 1e-9}
    with redis.from_url(redis_url) as server:
        assert server.exists(*keys) == len(keys)
        site.running.append(Running(Settings(broker=f"{LOOPBACK}:{port}", redis_url=redis_url, store=store)))
        site.wait_until(lambda: not server.exists(*keys))
