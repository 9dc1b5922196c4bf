"""Reading whole hashes of counts, without holding the writers up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worker.store.connection import Connection

Cells = dict[str, str]  # as Redis holds them

FIELDS_AT_ONCE, FIELDS_A_GROUP, FIELDS_A_SCAN = 50_000, 30_000, 5000


def parse_counts(cells: Cells) -> NDArray[np.int64]:
    return np.fromstring(" ".join(cells.values()), np.int64, sep=" ")


@dataclass(frozen=True)
class Hashes:
    redis: Connection

    async def in_groups(self, keys: Sequence[str], most: float = math.inf) -> list[list[str]]:
        """For `read`: small hashes together, since a call costs as much as hundreds of fields."""
        groups: list[list[str]] = []
        room = 0
        for key, size in zip(keys, await self._each("HLEN", keys), strict=True):
            if size >= room or len(groups[-1]) >= most:
                groups.append([])
                room = FIELDS_A_GROUP
            groups[-1].append(key)
            room -= size
        return groups

    async def read(self, group: Sequence[str], match: str | None = None) -> list[Cells]:
        if match or len(group) == 1:
            return [await self.scan(key, match) for key in group]
        return await self._each("HGETALL", group)

    async def _each(self, command: str, keys: Sequence[str]) -> list[Any]:
        async with self.redis.client() as client:
            pipeline = client.pipeline(transaction=False)
            for key in keys:
                pipeline.execute_command(command, key)
            return list(await pipeline.execute())

    async def scan(self, key: str, match: str | None = None) -> Cells:
        """A large hash a piece at a time, so that it holds no writer up. That costs Redis twice as much."""
        cells: Cells = {}
        cursor = None
        async with self.redis.client() as client:
            if not match and await client.hlen(key) <= FIELDS_AT_ONCE:
                cells, cursor = await client.hgetall(key), 0
            while cursor != 0:
                cursor, piece = await client.hscan(key, cursor or 0, match, FIELDS_A_SCAN)
                cells |= piece
        return cells
