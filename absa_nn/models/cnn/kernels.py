"""Operations on packed tensors, for which torch's own are missing, slow, or depend on the batch."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

_ROWS_AT_ONCE = {"cpu": 1024, "cuda": 16_384}


def bags(
    table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None = None, *, mean: bool = False
) -> Tensor:
    """The sum or mean of each run of a table's `rows`, taken in order."""
    weights = None if weights is None else weights.to(table.dtype)
    # `functional.embedding_bag` takes as long to check its arguments as this takes for one text.
    return torch.embedding_bag(table, rows, starts, False, int(mean), False, weights)[0]


def product_by_rows(inputs: Tensor, weight: Tensor) -> Tensor:
    """`functional.linear` of (R, I) and (O, I), in float32, with the same bits for a row in any batch.

    A matrix library orders its sums by the matrix's size, which now and then shows in a label or a rounded
    confidence. A weighted bag of the weight's columns sums each row alone, and on a CPU is as fast.
    """
    count, width = inputs.shape
    columns, starts = _every_column(width, inputs.device)
    if count > starts.numel():
        return torch.cat([product_by_rows(part, weight) for part in inputs.split(starts.numel())])
    return bags(weight.T.contiguous(), columns[: count * width], starts[:count], inputs.reshape(-1)).float()


@cache  # a network has two widths
@torch.inference_mode(False)
def _every_column(width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    cells = torch.arange(_ROWS_AT_ONCE[device.type] * width, dtype=torch.int32, device=device)
    return cells % width, cells[::width].contiguous()


def relu_(values: Tensor) -> Tensor:
    """In place. A half's bits, read as an integer, have its sign, and integers are eight times as fast."""
    (values.view(torch.int16) if values.dtype is torch.float16 else values).relu_()
    return values


def max_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """(count, F): the maximum of each group's rows, which are never negative."""
    return values.new_zeros(count, values.shape[1]).scatter_reduce_(
        0, groups[:, None].expand_as(values), values, "amax"
    )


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
        """From (N) to (Q)."""
        return values.new_zeros(self.starts.shape).scatter_add_(0, self.owners, values)

    def broadcast(self, values: Tensor) -> Tensor:
        """From (Q) to (N)."""
        return values.index_select(0, self.owners)

    def softmax(self, scores: Tensor) -> Tensor:
        weights = scores.clamp(-40, 40).exp()
        return weights / self.broadcast(self.sum(weights))

    def argmax(self, weights: Tensor) -> Tensor:
        """(Q) the last token of the highest weight, which is never negative."""
        # The bits of such floats sort as the floats do, so one maximum finds the weight and its token.
        ranked = self.tokens.add(weights.float().view(torch.int32), alpha=2**32)
        return torch.zeros_like(self.starts).scatter_reduce_(0, self.owners, ranked, "amax") & 0xFFFF_FFFF
