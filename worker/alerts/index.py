"""Where each entity's latest complaints are in the opinions topic.

Counting notes only their places, which costs next to nothing. Their texts are read once counts are high.
This is a stored format: see worker/store/README.md.
"""

import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from worker.alerts.rule import PAST_HOURS, Numbers
from worker.alerts.store import alert_keys
from worker.store.batch import CountBatch
from worker.store.connection import KEYS_A_CALL
from worker.store.generations import Store
from worker.store.names import CACHED_SHAPES, Labels, unpack_labels

PACKED = struct.Struct("<IHQ")
PLACE = np.dtype([("date", "<u4"), ("partition", "<u2"), ("offset", "<u8")])
PLACES_A_PAGE = 64
MOST_PAGES, FEWEST_PAGES = 512, 32  # of an entity: the fewer while the hash has more than
ROOMY_FIELDS = 50_000

# An entity's head is the numbers of its first page and its next, and then the places that fill no page yet.
APPEND = """
local index, size, most = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])
if redis.call("HLEN", index) > tonumber(ARGV[4]) then most = tonumber(ARGV[3]) end
local fields, heads = {}, {}
for i = 5, #ARGV, 2 do fields[#fields + 1] = ":" .. ARGV[i] end
for i, head in ipairs(redis.call("HMGET", index, unpack(fields))) do
    local field, at = fields[i], 9
    head = (head or "\\0\\0\\0\\0\\0\\0\\0\\0") .. ARGV[4 + 2 * i]
    if #head >= 8 + size then
        local first, following = struct.unpack("<I4I4", head)
        while #head - at + 1 >= size do
            redis.call("HSET", index, following .. field, string.sub(head, at, at + size - 1))
            following, at = following + 1, at + size
        end
        for page = first, following - most - 1 do redis.call("HDEL", index, page .. field) end
        head = struct.pack("<I4I4", math.max(first, following - most), following) .. string.sub(head, at)
    end
    heads[2 * i - 1], heads[2 * i] = field, head
end
redis.call("HSET", index, unpack(heads))
"""
READ = """
local head, found = redis.call("HGET", KEYS[1], ":" .. ARGV[1]), {}
if not head then return { 0, "" } end
local first, following = struct.unpack("<I4I4", head)
for page = first, following - 1 do
    found[#found + 1] = redis.call("HGET", KEYS[1], page .. ":" .. ARGV[1]) or ""
end
return { first, table.concat(found) .. string.sub(head, 9) }
"""


class Places(NamedTuple):
    places: Numbers  # of PLACE, by date
    whole_since: float  # earlier ones may have been dropped


class Faulted(dict[Labels, tuple[str, ...]]):
    """The entities that a post complains of, as a whole or in one aspect."""

    def __missing__(self, labels: Labels) -> tuple[str, ...]:
        if len(self) >= CACHED_SHAPES:
            self.clear()
        self[labels] = names = tuple({name for name, _, sign in unpack_labels(labels) if sign == "negative"})
        return names


class ComplaintIndex:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._key = alert_keys(store.settings.prefix).complaints
        self._faulted = Faulted()

    async def add(self, batch: CountBatch, can_alert: Callable[[str], bool]) -> None:
        """Before the batch is counted, so that a crash leaves places twice, and none out."""
        faulted, pack, oldest = self._faulted, PACKED.pack, int(time.time()) - PAST_HOURS * 3600
        found: defaultdict[str, list[bytes]] = defaultdict(list)
        for post in chain(batch.posts.values(), *batch.later.values()):
            if post.date > oldest and post.labels.find(b'"negative"') >= 0:  # quicker than `in`
                for entity in faulted[post.labels]:
                    found[entity].append(pack(post.date, post.partition, post.offset))
        bounds = map(str, (PLACES_A_PAGE * PACKED.size, MOST_PAGES, FEWEST_PAGES, ROOMY_FIELDS))
        start, names = list(bounds), list(filter(can_alert, found))
        for first in range(0, len(names), KEYS_A_CALL):
            pairs = ((name.encode(), b"".join(found[name])) for name in names[first : first + KEYS_A_CALL])
            await self._redis.run(APPEND, [self._key], *start, *chain.from_iterable(pairs))

    async def read(self, spellings: Sequence[str]) -> Places:
        parts, whole_since = [], 0.0
        async with self._redis.client() as client:
            for name in spellings:
                dropped, packed = await client.execute_command(
                    "EVAL", READ, 1, self._key, name, NEVER_DECODE=True
                )
                parts.append(places := np.frombuffer(packed, PLACE))
                if dropped:  # by the first to have come, of which a few may be late
                    whole_since = max(whole_since, float(np.median(places["date"][:PLACES_A_PAGE])))
        return Places(np.unique(np.concatenate(parts)), whole_since)
