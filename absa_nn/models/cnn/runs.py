"""Q queries, each of which reads a run of tokens: N in all, end to end."""

from typing import NamedTuple

import torch
from torch import Tensor


class Runs(NamedTuple):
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

    def then(self, more: "Runs") -> "Runs":
        shifted = more.tokens, more.owners + self.starts.numel(), more.starts + self.tokens.numel()
        return Runs._make(map(torch.cat, zip(self, shifted, strict=True)))

    def sum(self, values: Tensor) -> Tensor:
        """From (N) to (Q)."""
        return values.new_zeros(self.starts.shape).scatter_add_(0, self.owners, values)

    def spread(self, values: Tensor) -> Tensor:
        """From (Q) to (N)."""
        return values.index_select(0, self.owners)

    def softmax(self, scores: Tensor) -> Tensor:
        weights = scores.clamp(-40, 40).exp()
        return weights / self.spread(self.sum(weights))

    def peaks(self, weights: Tensor) -> Tensor:
        """(Q) the last token of the highest weight, which is never negative."""
        # The bits of such floats sort as the floats do, so one maximum finds the weight and its token.
        ranked = self.tokens.add(weights.float().view(torch.int32), alpha=2**32)
        return torch.zeros_like(self.starts).scatter_reduce_(0, self.owners, ranked, "amax") & 0xFFFF_FFFF


class Queries(NamedTuple):
    """Aspects of sentences, or spans, made ready to judge."""

    runs: Runs
    match: Tensor  # (N) how well the token names the aspect
    before: Tensor  # (N) how far it lies before the aspect or span; negative if it does not
    after: Tensor  # (N)
    sentences: Tensor  # (Q)
    kinds: Tensor  # (Q) rows of `Network.query_bias`

    def then(self, more: "Queries") -> "Queries":
        return Queries(self.runs.then(more.runs), *map(torch.cat, zip(self[1:], more[1:], strict=True)))
