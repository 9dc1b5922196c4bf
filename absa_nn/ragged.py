"""Index arithmetic for rows of unequal length that lie end to end in one array."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def bounds(lengths: Iterable[int] | Indices) -> Indices:
    """Where each row starts, and where the last one ends: [2, 3] gives [0, 2, 5]."""
    sizes = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=edges[1:])
    return edges


def covered(starts: Indices, ends: Indices) -> Indices:
    """Every index in each range: [1, 5] to [3, 6] gives [1, 2, 5]."""
    edges = bounds(ends - starts)
    return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], ends - starts)


def slices(lengths: Iterable[int], budget: int) -> Iterator[slice]:
    """Consecutive rows whose lengths sum to at most `budget`. A longer row goes alone."""
    edges = bounds(lengths)
    first = 0
    while first < len(edges) - 1:
        end = max(first + 1, int(np.searchsorted(edges, edges[first] + budget, "right")) - 1)
        yield slice(first, end)
        first = end
