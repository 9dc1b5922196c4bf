"""The CPU's forms of the operations in `kernels.py`, for serving.

Every row goes through the same instructions, wherever it lies in its batch. A row that is narrower than a
vector is stored with some cells too many, which the next row overwrites: such arrays end with LANES to spare.
"""

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, Vectors
from absa_nn.simd import (
    LANES,
    Vector,
    from_bytes,
    from_halves,
    load,
    maximum,
    multiply_add,
    prefetch,
    splat,
    store,
    sum_of_lanes,
    to_halves,
)

TAPS = 5
_TOKENS_AT_ONCE = 16  # whose sums stay in the first cache
PRODUCT_ROWS = 6  # at once, whose sums stay in registers
_AHEAD = 8  # tokens: the time that a rare one's rows take to come from memory

Bytes = NDArray[np.int8]
Halves = NDArray[np.int16]


Window = tuple[tuple[int, ...], tuple[float, ...]]  # where its rows start, and their scales


@compiled
def _window(values: Bytes, scales: Vectors, rows: Indices, slots: Indices, token: int) -> Window:
    width, slot = values.shape[1], slots[token]
    ahead = rows[slots[min(token + _AHEAD, len(slots) - 1)] + TAPS // 2]
    prefetch(scales, ahead, TAPS)
    prefetch(values, ahead * width, TAPS * width)
    a, b, c, d, e = rows[slot], rows[slot + 1] + 1, rows[slot + 2] + 2, rows[slot + 3] + 3, rows[slot + 4] + 4
    starts = a * width, b * width, c * width, d * width, e * width
    return starts, (scales[a], scales[b], scales[c], scales[d], scales[e])


@compiled
def _window_sum(values: Bytes, window: Window, at: int) -> Vector:
    (a, b, c, d, e), (of_a, of_b, of_c, of_d, of_e) = window
    total = splat(of_a) * from_bytes(load(values, a + at))
    total = multiply_add(splat(of_b), from_bytes(load(values, b + at)), total)
    total = multiply_add(splat(of_c), from_bytes(load(values, c + at)), total)
    total = multiply_add(splat(of_d), from_bytes(load(values, d + at)), total)
    return multiply_add(splat(of_e), from_bytes(load(values, e + at)), total)


@compiled
def split_window_sums(
    values: Bytes, scales: Vectors, rows: Indices, slots: Indices, widths: Indices, out: Vectors
) -> None:
    """`out` has a (T, width) array for each of the widths in turn, with LANES after each."""
    count, whole = len(slots), values.shape[1]
    sums = np.zeros((_TOKENS_AT_ONCE + 1, whole), np.float32)
    for first in range(0, count, _TOKENS_AT_ONCE):
        tokens, start, column = min(_TOKENS_AT_ONCE, count - first), 0, 0
        for token in range(tokens):
            window = _window(values, scales, rows, slots, first + token)
            for at in range(0, whole, LANES):
                store(sums, token * whole + at, _window_sum(values, window, at))
        for width in widths:
            for token in range(tokens):
                at = 0
                while at < width:  # a `for` would be set up for long runs
                    store(out, start + (first + token) * width + at, load(sums, token * whole + column + at))
                    at += LANES
            start, column = start + count * width + LANES, column + width


@compiled
def window_products(
    values: Bytes, scales: Vectors, rows: Indices, slots: Indices, vectors: Vectors, chosen: Indices
) -> Vectors:
    """`vectors` are as wide as `values`."""
    width, out = values.shape[1], np.empty(len(slots), np.float32)
    for token in range(len(slots)):
        window, total = _window(values, scales, rows, slots, token), splat(0)
        for at in range(0, width, LANES):
            total = multiply_add(
                _window_sum(values, window, at), load(vectors, chosen[token] * width + at), total
            )
        out[token] = sum_of_lanes(total)
    return out


@compiled
def gated_window_sums(
    values: Bytes, scales: Vectors, rows: Indices, slots: Indices, context: Vectors, gains: Vectors,
    groups: Indices, out: Halves, maxima: Halves,
) -> None:  # fmt: skip
    width, columns, zero, one = len(gains), context.shape[1], splat(0), splat(1)
    for token in range(len(out)):
        window, column, pooled = _window(values, scales, rows, slots, token), 0, groups[token] * width
        for at in range(0, width, LANES):
            gate = multiply_add(load(gains, at), load(context, token * columns + column), one)
            feature = to_halves(_window_sum(values, window, at) * maximum(gate, zero))  # also the ReLU
            store(out, token * width + at, feature)
            store(maxima, pooled + at, maximum(load(maxima, pooled + at), feature))
            column = column + LANES if column + LANES < columns else 0


@compiled
def shares_around(values: Vectors, grid: float, starts: Indices, most: Indices, out: Vectors) -> None:
    """From (T, C) values, at most LANES wide. `starts` has a row of bounds for each of the R reaches."""
    count, width = values.shape
    cells, steps = values.reshape(-1), np.zeros(count * width + LANES, np.float32)
    for cell in range(len(cells)):
        steps[cell] = np.int32(cells[cell] * np.float32(grid))  # whole, so that a running sum is exact
    sums = np.zeros((len(most), 2, LANES), np.float32)  # before and after the token
    runs = np.zeros(len(most), np.int64)
    for token in range(count):
        own = load(steps, token * width)
        for reach in range(len(most)):
            run, far, cell = runs[reach], most[reach], reach * 2 * LANES
            while starts[reach, run + 1] <= token:
                runs[reach] = run = run + 1
            first, end = starts[reach, run], starts[reach, run + 1]
            if token == first:
                before = after = splat(0)
                for other in range(token, min(end, token + far)):
                    after = after + load(steps, other * width)
            else:
                before, after = load(sums, cell), load(sums, cell + LANES)
            after = after - own
            if token + far < end:
                after = after + load(steps, (token + far) * width)
            store(out, (token * len(most) + reach) * 2 * width, before)
            store(out, (token * len(most) + reach) * 2 * width + width, after)
            if token - far >= first:
                before = before - load(steps, (token - far) * width)
            store(sums, cell, before + own)
            store(sums, cell + LANES, after)
    for cell in range(len(out) - LANES):
        out[cell] /= out[cell] + np.float32(grid)


@compiled
def max_by(groups: Indices, values: Halves, out: Halves) -> None:
    """The bits of halves sort as their values do."""
    width = values.shape[1]
    for row, group in enumerate(groups):
        prefetch(values, (row + _AHEAD) * width, width)
        for at in range(0, width, LANES):
            cell = group * width + at
            store(out, cell, maximum(load(out, cell), load(values, row * width + at)))


@compiled
def weighted_sums(table: Halves, rows: Indices, starts: Indices, weights: Vectors, out: Halves) -> None:
    """(Q, 2F) by (2, N) weights. While one bag's rows are summed, those after them come from memory."""
    width, last = table.shape[1], len(rows) - 1
    for bag in range(len(starts)):
        first, end = starts[bag], starts[bag + 1] if bag + 1 < len(starts) else len(rows)
        for at in range(0, width, LANES):
            one = other = splat(0)
            for item in range(first, end):
                prefetch(table, rows[min(item + end - first, last)] * width + at, 1)
                values = from_halves(load(table, rows[item] * width + at))
                one = multiply_add(splat(weights[0, item]), values, one)
                other = multiply_add(splat(weights[1, item]), values, other)
            store(out, 2 * bag * width + at, to_halves(one))
            store(out, (2 * bag + 1) * width + at, to_halves(other))


@compiled
def product_of_halves(inputs: Halves, weight: Vectors, out: Vectors) -> None:
    panels, width = _panels(weight), inputs.shape[1]
    block = np.zeros((PRODUCT_ROWS, width), np.float32)
    for first in range(0, len(inputs), PRODUCT_ROWS):
        for at in range(0, min(PRODUCT_ROWS, len(inputs) - first) * width, LANES):
            store(block, at, from_halves(load(inputs, first * width + at)))
        _multiply(block, 0, panels, out, first)


@compiled
def product_by_rows(inputs: Vectors, weight: Vectors, out: Vectors) -> None:
    panels = _panels(weight)
    for first in range(0, len(inputs), PRODUCT_ROWS):
        _multiply(inputs, first, panels, out, first)


@compiled
def _panels(weight: Vectors) -> Vectors:
    """(O / LANES, I, LANES) from (O, I)."""
    panels = np.zeros((-(-len(weight) // LANES), weight.shape[1], LANES), np.float32)
    for output in range(len(weight)):
        for at in range(weight.shape[1]):
            panels[output // LANES, at, output % LANES] = weight[output, at]
    return panels


@compiled
def _multiply(inputs: Vectors, row: int, panels: Vectors, out: Vectors, first: int) -> None:
    """Six inputs from `row` on, into `out` from `first` on. It has rows to spare, and whole vectors."""
    width, columns, last = inputs.shape[1], out.shape[1], len(inputs) - 1
    one, two, three = inputs[row], inputs[min(row + 1, last)], inputs[min(row + 2, last)]
    four, five, six = inputs[min(row + 3, last)], inputs[min(row + 4, last)], inputs[min(row + 5, last)]
    for panel in range(len(panels)):
        a = b = c = d = e = f = splat(0)
        for at in range(width):
            weights = load(panels, (panel * width + at) * LANES)
            a = multiply_add(splat(one[at]), weights, a)
            b = multiply_add(splat(two[at]), weights, b)
            c = multiply_add(splat(three[at]), weights, c)
            d = multiply_add(splat(four[at]), weights, d)
            e = multiply_add(splat(five[at]), weights, e)
            f = multiply_add(splat(six[at]), weights, f)
        for offset, total in enumerate((a, b, c, d, e, f)):
            store(out, (first + offset) * columns + panel * LANES, total)
