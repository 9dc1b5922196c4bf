"""Arrow's arrays, from lists. `pyarrow.array` would import pandas, which takes 45 MB for good."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike


def numbers(values: ArrayLike, kind: DTypeLike = np.int64) -> pa.Array:
    array = np.ascontiguousarray(values, kind)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(array)])


def binaries(values: Sequence[bytes]) -> pa.Array:
    return _cut(pa.large_binary(), b"".join(values), values)


def strings(values: Sequence[str]) -> pa.Array:
    if (joined := "".join(values)).isascii():  # so each is as long in bytes
        return _cut(pa.large_string(), joined.encode(), values)
    return binaries(list(map(str.encode, values))).view(pa.large_string())


def lists(lengths: Sequence[int], items: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(numbers(np.cumsum([0, *lengths])), items)


def _cut(kind: pa.DataType, data: bytes, values: Sequence[str | bytes]) -> pa.Array:
    edges = np.zeros(len(values) + 1, np.int64)
    if data:
        np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=edges[1:])
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(edges), pa.py_buffer(data)])
