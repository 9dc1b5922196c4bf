"""Which generation of a shard is live. A rebuild fills another beside it, and then moves one pointer."""

import contextlib
import math
import secrets
import time
from collections import ChainMap
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from absa_nn import AbsaError
from worker.settings import Settings
from worker.store.connection import Connection, Unavailable
from worker.store.layout import DAY_S, Keys, oldest_starts, root_key
from worker.store.shard import Shard, Stale
from worker.store.snapshots import Snapshots
from worker.store.state import is_unmended
from worker.store.window import Post
from worker.versions import merge

RETIRED = "retired:"
ABANDONED_AFTER_S = 3600  # a rebuild that has written nothing for this long was killed
MENDER_AWAY_S = 30

MOVE = """
local root, action, generation = KEYS[1], ARGV[1], ARGV[2]
local live, building = unpack(redis.call("HMGET", root, "live", "building"))
local retired = building
if action == "begin" then
    redis.call("HSET", root, "building", generation)
elseif building == generation then
    redis.call("HDEL", root, "building") -- a full Redis allows this write, and so the ones after it
else
    return 0
end
if action == "promote" then
    redis.call("HSET", root, "live", generation)
    redis.call("HDEL", root, "full")
    retired = live
end
if retired then redis.call("HSET", root, "retired:" .. retired, "") end
return 1
"""

RESTART = """
if redis.call("HGET", KEYS[1], "live") ~= ARGV[1] then return end
redis.call("HSET", KEYS[1], "live", ARGV[2], "retired:" .. ARGV[1], "")
"""

# A full Redis allows the first write, and so the second.
NOTE_FULL = 'redis.call("HDEL", KEYS[1], "full") redis.call("HSET", KEYS[1], "full", "1")'
FULL = "Redis is over its maxmemory, so new posts, edits and deletions wait: raise it, and they are counted"


class Store:
    """All the shards under one prefix."""

    def __init__(self, settings: Settings) -> None:
        self.redis = Connection(settings)
        self.settings = settings.store
        self.watched = settings.entities  # replaced when the watchlist is edited
        self._text_days = settings.text_days

    async def aclose(self) -> None:
        await self.redis.close()

    async def find(self, number: int, role: Literal["live", "building"] = "live") -> Shard | None:
        generation = (await self._root(number)).get(role)
        return self._shard(number, generation) if generation else None

    async def live_keys(self) -> list[Keys]:
        """Of each shard that exists."""
        return [shard.keys for shard in await self.live_shards()]

    async def states(self) -> dict[str, str]:
        """Those of all shards, in one."""
        return dict(ChainMap(*[await shard.state() for shard in await self.live_shards()]))

    async def window(self, post_keys: Sequence[str]) -> dict[str, Post]:
        found: dict[str, Post] = {}
        for shard in await self.live_shards() if post_keys else ():
            for key, post in (await shard.window(post_keys)).items():
                found[key] = merge(found[key], post)[0] if key in found else post
        return {key: found[key] for key in post_keys if key in found}

    async def is_full(self) -> bool:
        """Whether a worker has found it so, and counted nothing since."""
        return any(["full" in await self._root(number) for number in range(self.settings.shards)])

    async def note_full(self, number: int, is_full: bool) -> None:
        root = self._root_key(number)
        await (self.redis.run(NOTE_FULL, [root]) if is_full else self.redis.call("HDEL", root, "full"))

    async def lacks_mending(self) -> bool:
        """While `absa serve` keeps up, a post past the window counts twice for seconds only."""
        if time.time() - float((await self._root(0)).get("mended_at", 0)) < MENDER_AWAY_S:
            return False
        return any([is_unmended(await shard.state()) for shard in await self.live_shards()])

    async def note_mended(self) -> None:
        await self.redis.call("HSET", self._root_key(0), "mended_at", int(time.time()))

    async def restart(self, shard: Shard) -> None:
        """Put an empty generation in its place, for the workers to count into."""
        await self.redis.run(RESTART, [shard.keys.root], shard.keys.generation, secrets.token_hex(4))

    @contextlib.asynccontextmanager
    async def rebuilding(self) -> AsyncIterator[list[Shard]]:
        """An empty generation of each shard. They replace the live ones if the block ends well."""
        shards: list[Shard] = []
        try:
            for number in range(self.settings.shards):
                shards.append(await self.begin(number))
                await self.sweep(number, time.time())  # what a killed rebuild left
                await shards[number].upkeep.check_server()
            yield shards
            for shard in shards:  # or the first view of the new counts would read every bucket's hash
                with contextlib.suppress(Unavailable):
                    await Snapshots(self.redis, shard.keys).take(quiet_s=-math.inf)
            if not all([await self.promote(shard) for shard in shards]):
                raise Stale
        except Stale:
            raise AbsaError("Redis lost data meanwhile, or another rebuild or replay took over") from None
        finally:
            with contextlib.suppress(AbsaError):  # the next sweep will do it
                for number, shard in enumerate(shards):
                    await self.abandon(shard)
                    await self.sweep(number, time.time())

    async def live(self, number: int) -> Shard:
        """The live generation, made if there is none."""
        while not (shard := await self.find(number)):
            await self._root(0)  # a shard that is new may be one more than the counts were made with
            await self.redis.call("HSETNX", self._root_key(number), "shards", self.settings.shards)
            await self.redis.call("HSETNX", self._root_key(number), "live", secrets.token_hex(4))
        return shard

    async def begin(self, number: int) -> Shard:
        """Start an empty generation beside the live one, in place of any other that is being built."""
        await self.live(number)
        shard = self._shard(number, secrets.token_hex(4))
        await self._move("begin", shard)
        return shard

    async def promote(self, shard: Shard) -> bool:
        return await self._move("promote", shard)

    async def abandon(self, shard: Shard) -> None:
        await self._move("abandon", shard)

    async def sweep(self, number: int, now: float) -> None:
        """Free what is no longer needed: old posts and buckets, and generations that are out of use."""
        if live := await self.find(number):
            await live.upkeep.expire_old_posts(now - self._text_days * DAY_S)
            await live.upkeep.expire(oldest_starts(self.settings, now))
        building = await self.find(number, "building")
        if building and now - float((await building.state()).get("updated", now)) > ABANDONED_AFTER_S:
            await self.abandon(building)
        for field in await self._root(number):
            if field.startswith(RETIRED):
                await self._shard(number, field.removeprefix(RETIRED)).upkeep.delete()
                await self.redis.call("HDEL", self._root_key(number), field)

    async def take_snapshots(self) -> None:
        for keys in await self.live_keys():
            await Snapshots(self.redis, keys).take()

    async def live_shards(self) -> list[Shard]:
        return [shard for number in range(self.settings.shards) if (shard := await self.find(number))]

    async def _root(self, number: int) -> dict[str, str]:
        root: dict[str, str] = await self.redis.call("HGETALL", self._root_key(number))
        if (shards := int(root.get("shards", self.settings.shards))) != self.settings.shards:
            raise AbsaError(
                f"the counts under {self.settings.prefix!r} were made with store.shards = {shards}: "
                "set that, or count afresh under another store.prefix"
            )
        return root

    async def _move(self, action: str, shard: Shard) -> bool:
        return bool(await self.redis.run(MOVE, [shard.keys.root], action, shard.keys.generation))

    def _root_key(self, number: int) -> str:
        return root_key(self.settings.prefix, number)

    def _shard(self, number: int, generation: str) -> Shard:
        return Shard(self.redis, self.settings, number, generation, lambda: self.watched)
