"""Writing to one generation of one shard: batches with their offsets, and retention."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from importlib.resources import files
from typing import Any

import msgspec

from worker.sections import StoreSettings
from worker.store.batch import CountBatch, WindowEntry, decode_entry, subtract
from worker.store.connection import Connection
from worker.store.layout import DAY_S, LIFETIME, Bucket, Keys, oldest_starts

APPLY = files(__package__).joinpath("apply.lua").read_text("utf-8")

DROP_BUCKETS = """
redis.call("UNLINK", unpack(KEYS, 2))
redis.call("HDEL", KEYS[1], unpack(ARGV))
"""
BUCKETS_A_CALL = 500

# Each command that APPLY runs after its first write, where a refusal would leave a batch half applied, and
# ZRANGE, without which no alert is sent.
CHECK_RIGHTS = """
redis.call("HSET", KEYS[1], "x", "1")
redis.call("HINCRBY", KEYS[1], "x", "1")
redis.call("RENAME", KEYS[1], KEYS[1])
redis.call("HDEL", KEYS[1], "x")
redis.call("ZREM", KEYS[2], "x")
redis.call("ZADD", KEYS[2], "XX", "0", "x")
redis.call("ZRANGE", KEYS[2], "0", "0")
redis.call("UNLINK", KEYS[1])
"""

PROBLEM = "problem:"  # starts the name of each field that says why the counts cannot be trusted
HALF_APPLIED = PROBLEM + "torn"

pack = msgspec.msgpack.encode


class Stale(Exception):
    """Redis is not where the writer thought: it lost data, or another writer got there first."""


class Shard:
    def __init__(self, redis: Connection, settings: StoreSettings, number: int, generation: str) -> None:
        self.keys = Keys(settings.prefix, number, generation)
        self._redis = redis
        self._settings = settings

    async def state(self) -> dict[str, str]:
        state: dict[str, str] = await self._redis.call("HGETALL", self.keys.state)
        return state

    async def apply(self, batch: CountBatch, expected: Mapping[str, str], changes: Mapping[str, str]) -> None:
        """Count the batch and set `changes` in the state, in one atomic step.

        Raises Stale, having changed nothing, unless the state holds `expected` ("" for a missing field).
        """
        keys, posts = self.keys, list(batch.posts.values())
        fixed = [keys.root, keys.state, *keys.window, keys.buckets, keys.cells, keys.old_posts.records]
        post_keys = pack(list(batch.posts))
        # First suppose that every post is new. Where some are not, Redis answers with their earlier versions.
        new_entries, new_sums = batch.entries(), batch.sum(posts)
        entries, sums = new_entries, new_sums
        seen: list[Any] = []
        while True:
            step = {
                "generation": keys.generation,
                "expected": expected,
                "changes": changes,
                "seen": seen,
                "periods": list(sums),
                "unreadable": batch.unreadable,
                "window_posts": self._settings.window_posts,
                "window_s": self._settings.window_days * DAY_S,
            }
            counts = [key for period in sums for key in keys.counts(period)]
            arguments = pack(step), post_keys, pack(entries), pack(list(sums.values()))
            reply = await self._redis.run(APPLY, fixed + counts, *arguments)
            if reply == "applied":
                return
            if reply == "stale":
                raise Stale
            seen, entries, replaced = reply, new_entries.copy(), []
            for index, entry in zip(seen[::2], seen[1::2], strict=True):
                if posts[index].replaces(earlier := decode_entry(entry)):
                    replaced.append(earlier)
                else:
                    replaced.append(posts[index])
                    entries[index] = entry
            sums = subtract(new_sums, batch.sum(replaced))

    async def check_server(self) -> None:
        """Raise AbsaError if the server could leave the counts wrong."""
        await self._redis.check_eviction(self.keys.root)
        await self._redis.run(CHECK_RIGHTS, self.keys.counts("trial"))

    async def expire(self, now: float) -> None:
        """Drop the buckets that are past their retention. A TTL would expose them to eviction."""
        oldest = oldest_starts(self._settings, now)
        buckets = map(Bucket.parse, await self._redis.call("HKEYS", self.keys.buckets))
        await self._drop([str(bucket) for bucket in buckets if bucket.start < oldest[bucket.resolution]])

    async def expire_old_posts(self, text_since: float) -> None:
        """Of those that 0.2.0 kept, while no archive has taken them. A full Redis allows all of this."""
        old, call, last = self.keys.old_posts, self._redis.call, int(text_since * 1000)
        await call("UNLINK", old.places, old.shelves, old.sizes)
        while keys := await call("ZRANGE", old.ages, "-inf", last, "BYSCORE", "LIMIT", 0, 2000):
            await call("HDEL", old.records, *keys)
            await call("ZREM", old.ages, *keys)

    async def window(self, post_keys: Sequence[str]) -> dict[str, WindowEntry]:
        """The latest version of those of these posts that the window holds."""
        newer, older = [await self._redis.call("HMGET", name, *post_keys) for name in self.keys.window]
        found = zip(post_keys, newer, older, strict=True)
        return {key: decode_entry(new or old) for key, new, old in found if new or old}

    async def delete(self) -> None:
        keys = self.keys
        await self._redis.call("UNLINK", *keys.old_posts)
        await self._drop(await self._redis.call("HKEYS", keys.buckets))
        await self._redis.call("UNLINK", *keys.counts(LIFETIME), *keys.window, keys.cells, keys.state)

    async def clear_problems(self) -> list[str]:
        found = problems(await self.state())
        if found:
            await self._redis.call("HDEL", self.keys.state, *found)
        return list(found.values())

    async def _drop(self, buckets: list[str]) -> None:
        for first in range(0, len(buckets), BUCKETS_A_CALL):
            names = buckets[first : first + BUCKETS_A_CALL]
            hashes = [key for name in names for key in self.keys.counts(name)]
            await self._redis.run(DROP_BUCKETS, [self.keys.buckets, *hashes], *names)


def version_of(state: dict[str, str]) -> str:
    """The state holds the offsets, and no count changes without them."""
    return blake2b(repr(sorted(state.items())).encode(), digest_size=8).hexdigest()


def problems(state: Mapping[str, str]) -> dict[str, str]:
    return {field: text for field, text in sorted(state.items()) if field.startswith(PROBLEM)}
