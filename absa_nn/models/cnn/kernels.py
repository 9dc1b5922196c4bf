"""Operations on packed tensors, for which torch's own are missing, slow, or depend on the batch.

Serving on a CPU runs the heavy ones as compiled loops. Training and a GPU use torch's.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from absa_nn.models.cnn import loops
from absa_nn.simd import LANES

_ROWS_AT_ONCE = 16_384
_GRID = 256.0  # whole multiples of its inverse add up exactly


class ByteRows(NamedTuple):
    """A table that only a CPU reads: a byte a number, and a scale a row."""

    values: Tensor  # (R, W rounded up to whole vectors)
    scales: Tensor  # (R)

    @classmethod
    def empty(cls, rows: int, width: int) -> "ByteRows":
        # numpy asks Linux for huge pages, which are quicker to fill and to read.
        values = np.zeros((rows, _whole_vectors(width)), np.int8)
        return cls(torch.from_numpy(values), torch.empty(rows))

    def __setitem__(self, at: slice, rows: Tensor) -> None:
        self.scales[at] = scales = rows.abs().amax(1).clamp(min=1e-8) / 127
        self.values[at, : rows.shape[1]] = (rows / scales[:, None]).round_()


class Windows(NamedTuple):
    """A token's window has the rows `rows[slot + tap] + tap` of a table."""

    rows: Tensor  # the first of each token, with padding between sentences
    slots: Tensor  # (T)
    taps: int


def _whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


def _is_compiled(values: Tensor) -> bool:
    return values.is_cpu and torch.is_inference_mode_enabled()


def _are_halves(values: Tensor) -> bool:
    """Whether the loops for halves take these rows."""
    return values.dtype is torch.float16 and _is_compiled(values) and not values.shape[1] % LANES


def _bits(halves: Tensor) -> loops.Halves:
    return np.ascontiguousarray(halves.numpy()).view(np.int16)


def _halves(bits: loops.Halves) -> Tensor:
    return torch.from_numpy(bits.view(np.float16))


def window_sums(table: Tensor | ByteRows, windows: Windows, widths: list[int]) -> tuple[Tensor, ...]:
    """The sum of each token's rows of a table, cut into columns of these widths."""
    rows, slots, taps = windows
    if isinstance(table, Tensor):
        every = torch.stack([rows[tap:].index_select(0, slots).add_(tap) for tap in range(taps)], 1)
        starts = torch.arange(len(slots), device=table.device) * taps
        return bags(table, every.view(-1), starts).split_with_sizes(widths, 1)
    count = len(slots)
    firsts = list(accumulate((count * width + LANES for width in widths), initial=0))
    sums = np.empty(firsts[-1], np.float32)
    values, scales = table.values.numpy(), table.scales.numpy()
    loops.split_window_sums(values, scales, rows.numpy(), slots.numpy(), np.array(widths), sums)
    return tuple(
        torch.from_numpy(sums[start : start + count * width].reshape(count, width))
        for start, width in zip(firsts, widths, strict=False)
    )


def window_products(
    table: Tensor | ByteRows, windows: Windows, vectors: Tensor, chosen: Tensor, dtype: torch.dtype
) -> Tensor:
    """(T): each token's sum of rows, times its `chosen` one of the (A, W) vectors."""
    if isinstance(table, Tensor):
        (sums,) = window_sums(table, windows, [vectors.shape[1]])
        products = sums * vectors.index_select(0, chosen)
        return products.sum(1, dtype=dtype)
    padded = functional.pad(vectors, (0, table.values.shape[1] - vectors.shape[1]))
    inputs = [each.numpy() for each in (*table, *windows[:2], padded, chosen)]
    return torch.from_numpy(loops.window_products(*inputs)).to(dtype)


def gated(features: Tensor, context: Tensor, gains: Tensor) -> Tensor:
    """Scale each of (T, F) features by its gain times a column of the (T, C) context, taken in turn."""
    gains = gains.view(-1, context.shape[1])
    gates = (1 + gains * context[:, None]).relu().to(features.dtype)  # (T, F / C, C)
    return torch.flatten(features.unflatten(1, gains.shape) * gates, 1)


def gated_window_sums(
    table: ByteRows, windows: Windows, context: Tensor, gains: Tensor, groups: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """`window_sums`, ReLU, `gated` and `max_by` in one pass, since a batch's features fit no cache."""
    features, maxima = np.empty((len(context), len(gains)), np.int16), np.zeros((count, len(gains)), np.int16)
    inputs = [each.numpy() for each in (*table, *windows[:2], context, gains, groups)]
    loops.gated_window_sums(*[*inputs, features, maxima])
    return _halves(features), _halves(maxima)


def shares_around(values: Tensor, reaches: Sequence[tuple[Tensor, int]], exact: bool) -> Tensor:
    """(T, 2RC): s / (s + 1), for the sums of (T, C) rows before and after a token in each of R reaches.

    A reach has the bounds of runs of tokens, which no sum crosses, and the most rows to sum.
    `exact` rounds the values, so that no sum depends on the rest of the batch.
    """
    count, width = values.shape
    if exact and _is_compiled(values) and width <= LANES:
        bounds = np.full((len(reaches), max(len(starts) for starts, _ in reaches)), count)
        for own, (starts, _) in zip(bounds, reaches, strict=True):
            own[: len(starts)] = starts.numpy()
        shares = np.empty(count * 2 * len(reaches) * width + LANES, np.float32)
        limits = np.array([most for _, most in reaches])
        loops.shares_around(values.contiguous().numpy(), _GRID, bounds, limits, shares)
        return torch.from_numpy(shares[:-LANES].reshape(count, 2 * len(reaches) * width))
    steps = (values * _GRID).int() if exact else values  # should a total overflow, differences stay right
    totals = functional.pad(steps, (0, 0, 1, 0)).cumsum(0, dtype=steps.dtype)  # (T + 1, C)
    tokens = torch.arange(count, device=values.device)
    firsts, ends = list[Tensor](), list[Tensor]()
    for starts, most in reaches:
        runs = torch.repeat_interleave(starts.diff(), output_size=count)
        firsts += starts.index_select(0, runs).maximum(tokens - most), tokens + 1
        ends += tokens, starts.index_select(0, runs + 1).minimum(tokens + (1 + most))
    before, after = (totals.index_select(0, torch.stack(edges, 1).view(-1)) for edges in (firsts, ends))
    sums = after.sub_(before).view(count, len(ends) * width)
    return sums / (sums + (_GRID if exact else 1))


def bags(
    table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None = None, *, mean: bool = False
) -> Tensor:
    """The sum or mean of each run of a table's `rows`, taken in order."""
    weights = None if weights is None else weights.to(table.dtype)
    # `functional.embedding_bag` takes as long to check its arguments as this takes for one text.
    return torch.embedding_bag(table, rows, starts, False, int(mean), False, weights)[0]


def weighted_bags(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """(Q, HW): `bags` for each row of (H, N) weights, side by side."""
    if not (len(weights) == 2 and _are_halves(table)):
        return torch.cat([bags(table, rows, starts, own) for own in weights], 1)
    sums = np.empty((len(starts), 2 * table.shape[1]), np.int16)
    loops.weighted_sums(_bits(table), rows.numpy(), starts.numpy(), weights.float().numpy(), sums)
    return _halves(sums)


def product_by_rows(inputs: Tensor, weight: Tensor) -> Tensor:
    """`functional.linear` of (R, I) and (O, I), in float32, with the same bits for a row in any batch.

    A matrix library orders its sums by the matrix's size, which now and then shows in a label or a rounded
    confidence. A weighted bag of the weight's columns sums each row alone. No input in halves is negative.
    """
    count, width = inputs.shape
    if _is_compiled(inputs):
        outputs = np.empty((count + loops.PRODUCT_ROWS, _whole_vectors(len(weight))), np.float32)
        if _are_halves(inputs):
            loops.product_of_halves(_bits(inputs), weight.detach().numpy(), outputs)
        else:
            loops.product_by_rows(inputs.float().contiguous().numpy(), weight.detach().numpy(), outputs)
        return torch.from_numpy(outputs[:count, : len(weight)])
    columns, starts = _every_column(width, inputs.device)
    if count > starts.numel():
        return torch.cat([product_by_rows(part, weight) for part in inputs.split(starts.numel())])
    return bags(weight.T.contiguous(), columns[: count * width], starts[:count], inputs.reshape(-1))


@cache  # a network has two widths
@torch.inference_mode(False)
def _every_column(width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    cells = torch.arange(_ROWS_AT_ONCE * width, dtype=torch.int32, device=device)
    return cells % width, cells[::width].contiguous()


def softmax_rows(logits: Tensor) -> Tensor:
    """Along (R, 3) rows, which torch does ten times as fast down columns."""
    return logits.T.contiguous().softmax(0).T


def max_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """(count, F): the maximum of each group's rows, which are never negative."""
    if _are_halves(values):
        bits = np.zeros((count, values.shape[1]), np.int16)
        loops.max_by(groups.numpy(), _bits(values), bits)
        return _halves(bits)
    maxima = values.new_zeros(count, values.shape[1])
    return maxima.scatter_reduce_(0, groups[:, None].expand_as(values), values, "amax")


class Runs(NamedTuple):
    """Q queries, each of which reads a run of tokens: N in all, end to end."""

    tokens: Tensor  # (N)
    owners: Tensor  # (N) the query
    starts: Tensor  # (Q)

    @classmethod
    def between(cls, first: Tensor, end: Tensor) -> "Runs":
        lengths = end - first
        owners = torch.repeat_interleave(lengths)
        starts = lengths.cumsum(0) - lengths
        tokens = torch.arange(owners.numel(), device=first.device) + (first - starts).index_select(0, owners)
        return cls(tokens, owners, starts)

    def concat(self, more: "Runs") -> "Runs":
        shifted = more.tokens, more.owners + self.starts.numel(), more.starts + self.tokens.numel()
        return Runs._make(map(torch.cat, zip(self, shifted, strict=True)))

    def sum(self, values: Tensor) -> Tensor:
        """From (..., N) to (..., Q)."""
        sums = values.new_zeros(*values.shape[:-1], len(self.starts))
        return sums.scatter_add_(-1, self.owners.expand_as(values), values)

    def broadcast(self, values: Tensor) -> Tensor:
        """From (Q) to (N)."""
        return values.index_select(0, self.owners)

    def softmax(self, scores: Tensor) -> Tensor:
        """Along (..., N)."""
        weights = scores.clamp(-40, 40).exp()
        return weights / self.sum(weights).gather(-1, self.owners.expand_as(weights))

    def argmax(self, weights: Tensor) -> Tensor:
        """(Q) the last token of the highest weight, which is never negative."""
        # The bits of such floats sort as the floats do, so one maximum finds the weight and its token.
        ranked = self.tokens.add(weights.float().view(torch.int32), alpha=2**32)
        return torch.zeros_like(self.starts).scatter_reduce_(0, self.owners, ranked, "amax") & 0xFFFF_FFFF
