"""Tensor operations for which torch's usual form is slow, or depends on the rest of the batch."""

from functools import cache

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
