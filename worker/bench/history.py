"""Months of made-up counts, written straight into Redis: through Kafka, they would take minutes."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from tqdm import tqdm

from worker.store.batch import CountBatch
from worker.store.generations import Store
from worker.store.layout import (
    DAY_S,
    LIFETIME,
    SIGNS,
    WIDTHS_S,
    Bucket,
    aspect_cell,
    mention_cells,
    oldest_starts,
)
from worker.store.shard import Shard
from worker.versions import Headers

ASPECTS = [
    f"{group}#{attribute}"
    for group in ("FOOD", "SERVICE", "DELIVERY", "PLACE")
    for attribute in ("GENERAL", "QUALITY", "PRICES")
]
POLARITY_SHARES = (0.45, 0.25, 0.3)
TEXT = "The parcel came on time, but the box was crushed and nobody at the help desk would answer the phone."
FIELDS_A_CALL = 20_000

Numbers = NDArray[np.int64]


@dataclass
class Message:
    key: bytes | None
    value: bytes | None
    timestamp: int
    offset: int = 0
    headers: Headers = ()


class History:
    """Each post mentions one entity, with one opinion. The nth entity gets 1/n of the first one's posts."""

    def __init__(self, store: Store, shard: Shard, entities: int) -> None:
        self._store, self._shard = store, shard
        self.names = [f"Brand {number:05}" for number in range(1, entities + 1)]
        self._shares = 1 / np.arange(1, entities + 1)
        self._draw = np.random.default_rng(1)
        self._posts = 0
        aspects = [
            aspect_cell(n, aspect, s) for n in self.names for aspect in ASPECTS for s in SIGNS.values()
        ]
        self._cells = np.array(mention_cells(self.names), object), np.array(aspects, object)

    async def write_counts(self, days: int, posts_a_day: int) -> None:
        now, keys = int(time.time()), self._shard.keys
        oldest = oldest_starts(self._store.settings, now)
        moments = np.sort(self._draw.integers(now - days * DAY_S, now, days * posts_a_day))
        entities, aspects, polarities = self._topics(len(moments))
        indexes = entities * 3 + polarities, (entities * len(ASPECTS) + aspects) * 3 + polarities
        periods = {LIFETIME: slice(None)} | {
            str(Bucket(resolution, start)): slice(*moments.searchsorted([start, start + width]))
            for resolution, width in WIDTHS_S.items()
            for start in range(max(oldest[resolution], int(moments[0]) // width * width), now, width)
        }
        for period, posts in tqdm(
            periods.items(), "Writing history", unit="bucket", leave=False, disable=None
        ):
            for key, cells, index in zip(keys.counts(period), self._cells, indexes, strict=True):
                found, counts = np.unique(index[posts], return_counts=True)
                await self._write("HSET", key, cells[found].tolist(), counts.tolist())
        used = self._cells[1][np.unique(indexes[1])].tolist()
        await self._write("ZADD", keys.cells, [0] * len(used), used)
        buckets = [period for period in periods if period != LIFETIME]
        await self._write("HSET", keys.buckets, buckets, [1] * len(buckets))

    async def add_posts(self, count: int, oldest_s: int) -> list[Message]:
        """Count them as a worker would."""
        now, records = time.time(), []
        ages = self._draw.integers(0, oldest_s + 1, count).tolist()
        for age, entity, aspect, sign in zip(ages, *self._topics(count), strict=True):
            self._posts += 1
            name, polarity = self.names[entity], list(SIGNS)[sign]
            opinion = {"entity": name, "aspect": ASPECTS[aspect], "polarity": polarity, "evidence": [29, 48]}
            record = {
                "version": 1,
                "id": str(self._posts),
                "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - age)),
                "text": TEXT,
                "entities": [{"name": name, "polarity": polarity}],
                "opinions": [opinion],
            }
            records.append(Message(f"posts/{self._posts}".encode(), orjson.dumps(record), int(now * 1000)))
        batch = CountBatch(self._store.settings, now)
        batch.add(0, records)
        await self._shard.apply(batch, {}, {"offset:made-up:0": str(self._posts)})
        return records

    def _topics(self, count: int) -> tuple[Numbers, Numbers, Numbers]:
        return (
            self._draw.choice(len(self.names), count, p=self._shares / self._shares.sum()),
            self._draw.integers(0, len(ASPECTS), count),
            self._draw.choice(len(SIGNS), count, p=POLARITY_SHARES),
        )

    async def _write(self, command: str, key: str, firsts: list[Any], seconds: list[Any]) -> None:
        pairs = [None] * (2 * len(firsts))
        pairs[::2], pairs[1::2] = firsts, seconds
        for start in range(0, len(pairs), 2 * FIELDS_A_CALL):
            some: list[Any] = pairs[start : start + 2 * FIELDS_A_CALL]
            await self._store.redis.call(command, key, *some)
