"""Lays a packed batch of T tokens out for the transformer, in R rows of width W."""

import heapq
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from absa_nn.models.cnn.network import Packed
from absa_nn.ragged import Indices, slices

LONGEST_CHUNK = 110  # tokens that attend to each other
ROW_TOKENS = 120
_BEGIN, _PADDING, _END, _FIRST_POSITION = 0, 1, 2, 2  # the transformer's own numbering


def pack_rows(packed: Packed) -> tuple[Indices, Indices, Indices, Indices]:
    """Several chunks to a row, so that little is padding.

    Gives each (R, W) cell's id, position and chunk, and each (T) token's cell.
    """
    chunks = sorted(_chunks(packed), key=len, reverse=True)
    filled = [(0, row) for row in range(1 + (len(packed.ids) + 2 * len(chunks)) // ROW_TOKENS)]
    origins = []
    for chunk in chunks:
        column, row = filled[0]  # the emptiest
        origins.append((row, column))
        heapq.heapreplace(filled, (column + len(chunk) + 2, row))
    width = (max(filled)[0] // 8 + 1) * 8
    ids, positions, owners = np.full((3, len(filled) * width), _PADDING)
    token_cells, tokens = np.zeros(len(packed.ids), np.int64), packed.ids.cpu().numpy()
    for number, (chunk, (row, column)) in enumerate(zip(chunks, origins, strict=True), _PADDING + 1):
        cells = row * width + column + np.arange(len(chunk) + 2)
        ids[cells] = _BEGIN, *tokens[chunk], _END
        positions[cells], owners[cells] = np.arange(len(cells)) + _FIRST_POSITION, number
        token_cells[chunk] = cells[1:-1]
    return ids.reshape(-1, width), positions.reshape(-1, width), owners.reshape(-1, width), token_cells


def _chunks(packed: Packed) -> Iterator[range]:
    """Runs of a post's whole sentences; only an overlong sentence is cut."""
    starts, posts = packed.sentence_starts.tolist(), packed.sentence_posts.tolist()
    for _, sentences in groupby(range(len(posts)), posts.__getitem__):
        parts = [
            range(first, min(first + LONGEST_CHUNK, starts[at + 1]))
            for at in sentences
            for first in range(starts[at], starts[at + 1], LONGEST_CHUNK)
        ]
        for run in slices(map(len, parts), LONGEST_CHUNK) if parts else ():
            yield range(parts[run][0].start, parts[run][-1].stop)
