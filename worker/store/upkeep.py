"""Looking after a generation's keys: the server's fitness, eviction, retention and deletion."""

from collections.abc import Mapping

from worker.store.connection import KEYS_A_CALL, Connection
from worker.store.layout import LIFETIME, Bucket, Keys, Resolution
from worker.store.state import EVICTED, problems

BUCKETS_A_CALL = KEYS_A_CALL // 3

DROP_BUCKETS = """
local buckets, sizes, snapshots = KEYS[1], KEYS[2], KEYS[3]
redis.call("UNLINK", unpack(KEYS, 4))
redis.call("HDEL", snapshots, unpack(ARGV))
local dropped = redis.call("HDEL", buckets, unpack(ARGV))
if dropped > 0 and redis.call("HGET", sizes, "buckets") then
    redis.call("HSET", sizes, "buckets", redis.call("HLEN", buckets))
end
for _, name in ipairs(ARGV) do redis.call("HDEL", sizes, "mentions:" .. name, "aspects:" .. name) end
"""

# Whether one of the keys is smaller than `sizes` says. A reader's rights are enough.
# As in apply.lua, it allows for the expired buckets that a worker of 0.2.0 drops in a rolling upgrade.
HAS_SHRUNK = """
local sizes, buckets = KEYS[1], KEYS[2]
for i, name in ipairs(ARGV) do
    local size, left = redis.call("HLEN", KEYS[i + 2]), tonumber(redis.call("HGET", sizes, name)) or 0
    if size < left and (name ~= "buckets" or size == 0) then
        local bucket = name:match("^%a+:(%a+:.+)")
        if not bucket or redis.call("HGET", buckets, bucket) then return 1 end
    end
end
return 0
"""
FORGET_SIZES = 'redis.call("UNLINK", KEYS[1]) redis.call("HSET", KEYS[1], "sizes", "1")'

# Each command that APPLY runs after its first write, where a refusal would leave a batch half applied, and
# ZRANGE, without which no alert is sent.
CHECK_RIGHTS = """
redis.call("HSET", KEYS[1], "x", "1")
redis.call("HSETNX", KEYS[1], "x", "1")
redis.call("HINCRBY", KEYS[1], "x", "1")
redis.call("RENAME", KEYS[1], KEYS[1])
redis.call("HDEL", KEYS[1], "x")
redis.call("ZREM", KEYS[2], "x")
redis.call("ZADD", KEYS[2], "XX", "0", "x")
redis.call("ZRANGE", KEYS[2], "0", "0")
redis.call("UNLINK", KEYS[1])
"""


class Upkeep:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys

    async def has_lost_keys(self, *, in_buckets: bool = True) -> bool:
        keys, call = self._keys, self._redis.call
        counting = await call("HGET", keys.root, "counting")  # first, since it is written last
        if not await call("HGET", keys.state, "window"):
            return bool(counting == keys.generation)
        names = ["window", "buckets", f"mentions:{LIFETIME}", f"aspects:{LIFETIME}"]
        names = list(await call("HGETALL", keys.sizes)) if in_buckets else names
        for first in range(0, len(names), KEYS_A_CALL):
            some = names[first : first + KEYS_A_CALL]
            if await self._redis.run(HAS_SHRUNK, [keys.sizes, keys.buckets, *map(keys.named, some)], *some):
                return True
        return not await call("HLEN", keys.sizes)

    async def check_server(self) -> None:
        """Raise AbsaError if the server could leave the counts wrong."""
        await self._redis.check_eviction(self._keys.root)
        await self._redis.run(CHECK_RIGHTS, self._keys.counts("trial"))

    async def expire(self, oldest: Mapping[Resolution, int]) -> None:
        """Drop the buckets that start before these. A TTL would expose them to eviction."""
        buckets = map(Bucket.parse, await self._redis.call("HKEYS", self._keys.buckets))
        await self._drop([str(bucket) for bucket in buckets if bucket.start < oldest[bucket.resolution]])

    async def expire_old_posts(self, text_since: float) -> None:
        """Of those that 0.2.0 kept, while no archive has taken them. A full Redis allows all of this."""
        old, call, last = self._keys.old_posts, self._redis.call, int(text_since * 1000)
        await call("UNLINK", old.places, old.shelves, old.sizes)
        while keys := await call("ZRANGE", old.ages, "-inf", last, "BYSCORE", "LIMIT", 0, 2000):
            await call("HDEL", old.records, *keys)
            await call("ZREM", old.ages, *keys)

    async def delete(self) -> None:
        keys = self._keys
        await self._redis.call("UNLINK", *keys.old_posts)
        await self._drop(await self._redis.call("HKEYS", keys.buckets))
        await self._redis.call(
            "UNLINK",
            *keys.counts(LIFETIME),
            *keys.old_window,
            keys.window,
            keys.cells,
            keys.sizes,
            keys.snapshots,
            keys.deferred,
            keys.unsettled,
            keys.state,
        )

    async def clear_problems(self) -> list[str]:
        found = problems(await self._redis.call("HGETALL", self._keys.state))
        if EVICTED in found:  # or the next check would find the same keys lacking
            await self._redis.run(FORGET_SIZES, [self._keys.sizes])
        if found:
            await self._redis.call("HDEL", self._keys.state, *found)
        return list(found.values())

    async def _drop(self, buckets: list[str]) -> None:
        keys = self._keys
        for first in range(0, len(buckets), BUCKETS_A_CALL):
            names = buckets[first : first + BUCKETS_A_CALL]
            hashes = [key for name in names for key in keys.counts(name)]
            await self._redis.run(DROP_BUCKETS, [keys.buckets, keys.sizes, keys.snapshots, *hashes], *names)
