"""Counting into one generation of one shard: batches with their offsets."""

import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from worker.sections import StoreSettings
from worker.store.batch import CountBatch, Sums, subtract
from worker.store.connection import KEYS_A_CALL, Connection
from worker.store.layout import Keys
from worker.store.names import BusyEntities, Names, digest_of
from worker.store.state import EVICTION, MOVING, PACKED
from worker.store.upgrade import move_old_window
from worker.store.upkeep import Upkeep
from worker.store.window import WINDOW, Post, decode_entry, encode_entries

APPLY = WINDOW + files(__package__).joinpath("apply.lua").read_text("utf-8")

# The digest of the names, and then what `look_up` gives.
LOOK_UP = f"""{WINDOW}
local tags, slots = cmsgpack.unpack(ARGV[1]), {{}}
local digest, count = unpack(redis.call("HMGET", KEYS[1], "digest", "slots"))
return {{ digest or "", look_up(tags, load_slots(KEYS[1], tags, tonumber(count) or 1, slots), slots) }}
"""

pack = msgspec.msgpack.encode


class Stale(Exception):
    """Redis is not where the writer thought: it lost data, or another writer got there first."""


class Change(NamedTuple):
    """The posts to remember, by key, and what that does to the counts."""

    keys: list[str]
    posts: list[Post]
    tags: bytes
    entries: list[bytes]
    sums: Sums
    seen: Sequence[Any] = ()  # the window's entries that this allows for, each after its key's index
    unreadable: int = 0


class Missed(NamedTuple):
    earlier: Post
    between: list[Post]  # versions that the entry has replaced, and that decide whether it stands
    entry: Post


class Shard:
    def __init__(
        self,
        redis: Connection,
        settings: StoreSettings,
        number: int,
        generation: str,
        watched: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self.keys = Keys(settings.prefix, number, generation)
        self.upkeep = Upkeep(redis, self.keys)
        self._redis = redis
        self._settings = settings
        self._watched = watched
        self._seed = xxh3_64_intdigest(generation.encode())
        self._busy = BusyEntities()
        self._names = Names(None, settings.live_entities)

    async def state(self) -> dict[str, str]:
        state: dict[str, str] = await self._redis.call("HGETALL", self.keys.state)
        return state

    async def apply(self, batch: CountBatch, expected: Mapping[str, str], changes: Mapping[str, str]) -> None:
        """Count the batch and set `changes` in the state, in one atomic step.

        Raises Stale, having changed nothing, unless the state holds `expected` ("" for a missing field).
        """
        keys = list(batch.posts)
        while True:
            names = await self.names() if self._names.has_changed else self._names  # by a try that failed
            names.prefer(self._watched(), self._busy.found)
            # First suppose that every post is new. Where some are not, Redis answers with their entries.
            posts = list((batch.posts | {key: batch.outcome(key) for key in batch.later}).values())
            for post in (counted := posts + batch.past_window):
                post.shape = names.shape(post.labels)
            change = all_new = self._change(keys, posts, batch.sum(counted), batch.unreadable)
            while (
                seen := await self._commit(change, expected, changes)
            ) is not None and self._names is names:
                change = _allow_for(seen, all_new, batch, names)
            if seen is None:
                break
        if names.table.whole is not None:
            self._busy.add([cell for post in counted for cell in post.shape.other_mentions])

    async def take_back(
        self, missed: Mapping[str, Missed], expected: Mapping[str, str], changes: Mapping[str, str]
    ) -> None:
        """By key, an earlier version that is counted beside the window's entry."""
        batch, keys = CountBatch(self._settings, time.time()), list(missed)
        seen = await self._look_up(keys)
        names, earlier = self._names, [each.earlier for each in missed.values()]
        later = [decode_entry(entry, names) for entry in seen[1::2]]
        if [(each.begins, each.place) for each in later] != [
            (each.entry.begins, each.entry.place) for each in missed.values()
        ]:
            raise Stale
        posts = [
            each.earlier.followed_by([*each.between, entry])
            for each, entry in zip(missed.values(), later, strict=True)
        ]
        for first, post in zip(earlier, posts, strict=True):
            first.shape, post.shape = names.earlier_shape(first.labels), names.shape(post.labels)
            post.firsts = {}
        sums = subtract(batch.sum(posts), batch.sum(earlier + later))
        if (
            await self._commit(self._change(keys, posts, sums)._replace(seen=seen), expected, changes)
            is not None
        ):
            raise Stale

    async def window(self, post_keys: Sequence[str]) -> dict[str, Post]:
        """Those of these posts that the window holds."""
        seen = await self._look_up(post_keys)
        return {
            post_keys[index]: decode_entry(entry, self._names)
            for index, entry in zip(seen[::2], seen[1::2], strict=True)
        }

    async def remember(self, posts: Mapping[str, Post], changes: Mapping[str, str]) -> bool:
        """Posts of 0.2.0's window, which are counted already. False if another writer came between."""
        for post in posts.values():
            post.shape = self._names.shape(post.labels)
        change = self._change(list(posts), list(posts.values()), {})
        return await self._commit(change, {}, changes, MOVING) is None

    async def unsettled(self, cursor: int) -> tuple[int, list[str]]:
        """The next cursor, and some of the keys for which a partition ends with a version that lost."""
        async with self._redis.client() as client:
            cursor, keys = await client.hscan(self.keys.unsettled, cursor, count=KEYS_A_CALL)
        return cursor, list(keys)

    async def unlist(self, keys: Sequence[str], as_seen: Mapping[str, Post]) -> None:
        """As unsettled, unless they have changed since."""
        if keys:
            await self._redis.call("HDEL", self.keys.unsettled, *keys)
            for key, post in (await self.window(keys)).items():
                if post != as_seen.get(key):
                    await self._redis.call("HSET", self.keys.unsettled, key, "")

    def may_have_buckets(self, entity: str) -> bool:
        """By the names as they were last read."""
        return self._names.may_number(entity) or entity in self._watched()

    async def names(self) -> Names:
        async with self._redis.client() as client:
            stored = await client.execute_command("HGET", self.keys.window, "names", NEVER_DECODE=True)
        self._names = Names(stored, self._settings.live_entities)
        return self._names

    async def _look_up(self, post_keys: Sequence[str]) -> list[Any]:
        """Afterwards the names are those of the entries."""
        while True:
            digest, seen = await self._run(LOOK_UP, [self.keys.window], self._tags(post_keys))
            if digest.decode() == self._names.digest and not self._names.has_changed:
                return list(seen)
            await self.names()

    async def _commit(
        self, change: Change, expected: Mapping[str, str], changes: Mapping[str, str], layout: str = PACKED
    ) -> list[Any] | None:
        """None if it is applied. Or else the entries to allow for, or the names have been read anew."""
        names, sums = self._names, list(change.sums.items())
        # More periods than one command takes are stored, and added before anything else.
        parts = [dict(sums[first : first + KEYS_A_CALL]) for first in range(0, len(sums), KEYS_A_CALL)]
        merged = zip(change.keys, change.posts, strict=True)
        stale = {key: post.stale_homes for key, post in merged if post.firsts is not None}
        step = {
            "layout": layout,
            "expected": expected,
            "changes": changes,
            "seen": change.seen[::2],
            "unreadable": change.unreadable,
            "deferred": [
                item
                for part in parts[1:]
                for item in (secrets.token_hex(8), msgspec.json.encode(part).decode())
            ],
            "unsettled": [item for key in stale if stale[key] for item in (key, "")],
            "settled": [key for key in stale if not stale[key]],
            "digest": names.digest,
        }
        if table := names.has_changed and names.encode_table():
            step |= {"names": table.decode(), "new_digest": digest_of(table)}
        reply = await self._step(step, parts[0] if parts else {}, change)
        if isinstance(reply, list):
            return reply
        if reply == b"applied":
            if table:
                names.digest, names.has_changed = digest_of(table), False
            if len(parts) > 1:
                await self._add_deferred(layout)
            return None
        if reply == b"stale":
            raise Stale
        if reply == b"old" and layout == MOVING:
            return None  # another writer has finished
        if reply == b"deferred":
            await self._add_deferred(layout)
        elif reply == b"old":
            await move_old_window(self._redis, self, self._settings.shards)
        await self.names()
        return []

    async def _step(self, step: dict[str, Any], sums: Sums, change: Change) -> Any:
        keys = self.keys
        fixed = [keys.root, keys.state, keys.window, keys.buckets, keys.cells, keys.sizes, keys.deferred]
        fixed += [keys.unsettled, keys.old_posts.records, keys.snapshots]
        step |= {
            "generation": keys.generation,
            "periods": list(sums),
            "window_posts": self._settings.window_posts,
        }
        distinct = {id(pair): pair for pair in sums.values()}  # periods often share one
        places = {identity: index for index, identity in enumerate(distinct)}
        step["sums"] = [places[id(pair)] for pair in sums.values()]
        moved = change.keys if step["layout"] == PACKED else []
        return await self._run(
            APPLY,
            [*fixed, *chain.from_iterable(map(keys.counts, sums))],
            pack(step | {"evicted": EVICTION}),
            change.tags,
            pack_bytes(change.entries),
            pack(
                [
                    [[*mentions], [*mentions.values()], [*aspects], [*aspects.values()]]
                    for mentions, aspects in distinct.values()
                ]
            ),
            pack(moved),
            pack_bytes(change.seen[1::2]),
        )

    async def _add_deferred(self, layout: str) -> None:
        parts = await self._redis.call("HGETALL", self.keys.deferred)
        nothing = dict.fromkeys(("expected", "changes", "seen", "deferred", "unsettled", "settled"), ())
        for name, part in parts.items():
            step = nothing | {"layout": layout, "unreadable": 0, "part": name}
            if await self._step(step, msgspec.json.decode(part), self._change([], [], {})) != b"applied":
                raise Stale

    async def _run(self, script: str, keys: Sequence[str], *arguments: bytes) -> Any:
        """The reply's strings are bytes."""
        async with self._redis.client() as client:
            return await client.execute_command(
                "EVAL", script, len(keys), *keys, *arguments, NEVER_DECODE=True
            )

    def _change(self, keys: list[str], posts: list[Post], sums: Sums, unreadable: int = 0) -> Change:
        return Change(keys, posts, self._tags(keys), encode_entries(posts), sums, (), unreadable)

    def _tags(self, post_keys: Sequence[str]) -> bytes:
        seed = self._seed
        tags = [xxh3_64_digest(key.encode(), seed) for key in post_keys]
        return b"\xa8".join([b"\xdd" + len(tags).to_bytes(4), *tags])  # as pack_bytes, but quicker


def _allow_for(seen: Sequence[Any], all_new: Change, batch: CountBatch, names: Names) -> Change:
    """What the batch comes to, given these entries of the window."""
    posts, entries, indexes = all_new.posts.copy(), all_new.entries.copy(), seen[::2]
    earlier = [decode_entry(entry, names) for entry in seen[1::2]]
    outcomes = [
        batch.outcome(all_new.keys[index], each) for index, each in zip(indexes, earlier, strict=True)
    ]
    for post in outcomes:
        post.shape = names.shape(post.labels)
    taken = subtract(batch.sum([*earlier, *map(posts.__getitem__, indexes)]), batch.sum(outcomes))
    for index, post, entry in zip(indexes, outcomes, encode_entries(outcomes), strict=True):
        posts[index], entries[index] = post, entry
    return all_new._replace(posts=posts, entries=entries, sums=subtract(all_new.sums, taken), seen=seen)


def pack_bytes(items: Sequence[bytes]) -> bytes:
    """As a list of strings, since the MessagePack of Redis's Lua has no type for bytes."""
    return b"\xdb".join([b"\xdd" + len(items).to_bytes(4), *[len(item).to_bytes(4) + item for item in items]])
