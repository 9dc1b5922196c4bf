"""A few entities' counts over stretches of time. Redis adds them up, so that little crosses the network."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

from worker.store.layout import SIGNS, Bucket, parse_aspect_cell
from worker.store.reader import Reader, cells_of
from worker.store.shard import Shard

Table = NDArray[np.int64]  # its last axis is the polarity, in the order of SIGNS
Stretch = Sequence[Bucket | str]  # buckets, or LIFETIME

COLUMNS = {polarity: column for column, polarity in enumerate(SIGNS)}
CELLS_A_CALL = 1000  # unpack() fails short of 8,000 values
LOOKUPS_A_CALL = 20_000  # a script holds the writers up while it runs

SUM = """
local cells, stretches, sums = cjson.decode(ARGV[1]), cjson.decode(ARGV[2]), {}
local first = stretches[1]
for i = 1, (stretches[#stretches] - first + 1) * #cells do sums[i] = 0 end
for k, key in ipairs(KEYS) do
    if redis.call("HLEN", key) > 0 then
        local counts, base = redis.call("HMGET", key, unpack(cells)), (stretches[k] - first) * #cells
        for i = 1, #counts do
            if counts[i] then sums[base + i] = sums[base + i] + counts[i] end
        end
    end
end
return sums
"""


async def sum_mentions(reader: Reader, entities: Sequence[str], stretches: Sequence[Stretch]) -> Table:
    """(stretch, entity, polarity)"""
    cells = cells_of(entities)
    parts = await reader.from_each_shard(
        lambda shard: sum_cells(reader, lambda period: shard.keys.counts(period)[0], cells, stretches)
    )
    total = sum(parts, np.zeros((len(stretches), len(cells)), np.int64))
    return total.reshape(len(stretches), len(entities), len(SIGNS))


async def sum_aspects(
    reader: Reader,
    entities: Sequence[str],
    stretches: Sequence[Stretch],
    wanted: Callable[[str], bool] = lambda _: True,
) -> dict[str, dict[str, Table]]:
    """By entity and aspect: (stretch, polarity)."""

    async def read(shard: Shard) -> tuple[list[str], Table]:
        known = await reader.aspect_cells(shard, entities)
        cells = [cell for cell in known if wanted(parse_aspect_cell(cell)[1])]
        return cells, await sum_cells(reader, lambda period: shard.keys.counts(period)[1], cells, stretches)

    tables: dict[str, dict[str, Table]] = {
        entity: defaultdict(lambda: np.zeros((len(stretches), len(SIGNS)), np.int64)) for entity in entities
    }
    for cells, sums in await reader.from_each_shard(read):
        for cell, counts in zip(cells, sums.T, strict=True):
            entity, aspect, polarity = parse_aspect_cell(cell)
            tables[entity][aspect][:, COLUMNS[polarity]] += counts
    return tables


async def sum_cells(
    reader: Reader, hash_of: Callable[[str], str], cells: Sequence[str], stretches: Sequence[Stretch]
) -> Table:
    """(stretch, cell)"""
    hashes = [(row, hash_of(str(bucket))) for row, stretch in enumerate(stretches) for bucket in stretch]
    sums = np.zeros((len(stretches), len(cells)), np.int64)
    for left in range(0, len(cells), CELLS_A_CALL):
        some = cells[left : left + CELLS_A_CALL]
        hashes_a_call = LOOKUPS_A_CALL // len(some)
        for first in range(0, len(hashes), hashes_a_call):
            rows, keys = zip(*hashes[first : first + hashes_a_call], strict=True)
            reply = await reader.redis.run(SUM, keys, orjson.dumps(some), orjson.dumps(rows))
            sums[rows[0] : rows[-1] + 1, left : left + len(some)] += np.reshape(reply, (-1, len(some)))
    return sums
