"""One step of Adadelta: on the padded network, or by a shortcut that gives the same weights.

Shapes are those of `absa_nn.models.insight.packed`.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.packed import Filters
from absa_nn.models.insight.words import PADDING, Sentences
from absa_nn.ragged import Indices, bounds

DECAY, EPSILON = 0.95, 1e-6  # Zeiler's (2012)


class Adadelta:
    """torch's has no sparse gradients. A row with no gradient does not move, and its two running means only
    decay, so that can wait until the row is next used."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._steps = 0
        self._states = [
            (w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(len(w), requires_grad=False))
            for w in weights
        ]

    @torch.no_grad()
    def step(self) -> None:
        self._steps += 1
        for weight, gradients, moves, last_used in self._states:
            gradient, weight.grad = weight.grad, None
            if gradient is None:
                continue
            if not gradient.is_sparse:
                weight.sub_(_move(gradient, gradients, moves))
                continue
            gradient = gradient.coalesce()
            rows = gradient.indices()[0]
            missed = DECAY ** (self._steps - 1 - last_used[rows, None])
            row_gradients, row_moves = gradients[rows] * missed, moves[rows] * missed
            weight.index_add_(0, rows, _move(gradient.values(), row_gradients, row_moves), alpha=-1)
            gradients[rows], moves[rows], last_used[rows] = row_gradients, row_moves, self._steps


def _move(gradient: Tensor, gradients: Tensor, moves: Tensor) -> Tensor:
    """The step to take, in place of `gradient`. It updates the running means of the squares of both."""
    gradients.mul_(DECAY).addcmul_(gradient, gradient, value=1 - DECAY)
    move = gradient.mul_((moves + EPSILON).div_(gradients + EPSILON).sqrt_())
    moves.mul_(DECAY).addcmul_(move, move, value=1 - DECAY)
    return move


class PaddedSteps:
    def __init__(self, network: Classifier) -> None:
        self._network = network
        self._optimiser = Adadelta(self._weights())

    def step(self, sentences: Sentences, aspects: Tensor | None, targets: Tensor) -> None:
        functional.cross_entropy(self._logits(sentences, aspects), targets).backward()
        self._optimiser.step()

    def network(self) -> Classifier:
        """As trained so far."""
        return self._network

    def _weights(self) -> Iterable[Tensor]:
        return self._network.parameters()

    def _logits(self, sentences: Sentences, aspects: Tensor | None) -> Tensor:
        ids = torch.from_numpy(sentences.padded(self._network.settings.tokens))
        logits: Tensor = self._network(ids.to(self._network.output.weight.device), aspects)
        return logits


class PackedSteps(PaddedSteps):
    """For a CPU. It trains the convolutions in their packed layout, and copies them back on demand."""

    def __init__(self, network: Classifier) -> None:
        self._filters = filters = Filters(network)
        # Every tap of a filter sees the same aspect vector, so all get one gradient and make one move.
        self._aspect_start, self._aspect_move = filters.of_aspect, torch.zeros_like(filters.of_aspect)
        self._aspect_written = torch.zeros_like(filters.of_aspect)
        self._widths = torch.tensor(network.widths).repeat_interleave(network.settings.filters)[:, None]
        for weight in (filters.taps, filters.biases):
            weight.requires_grad_()
        super().__init__(network)

    def step(self, sentences: Sentences, aspects: Tensor | None, targets: Tensor) -> None:
        of_aspect = self._aspect_start.addcmul(self._aspect_move, self._widths).requires_grad_()
        self._filters.of_aspect = of_aspect
        functional.cross_entropy(self._logits(sentences, aspects), targets).backward()
        self._aspect_move.grad = of_aspect.grad
        self._optimiser.step()

    @torch.no_grad()
    def network(self) -> Classifier:
        filters, settings = self._filters, self._network.settings
        state = self._network.convolutions.state_dict()
        taps = filters.taps.view(-1, settings.filters, settings.dimensions).split(filters.widths)
        moves = (self._aspect_move - self._aspect_written).split(settings.filters)
        for at, bias in enumerate(filters.biases.split(settings.filters)):
            state[f"{at}.bias"].copy_(bias)
            state[f"{at}.weight"][:, : settings.dimensions] = taps[at].permute(1, 2, 0)
            state[f"{at}.weight"][:, settings.dimensions :] += moves[at][:, :, None]
        self._aspect_written = self._aspect_move.clone()
        return self._network

    def _weights(self) -> Iterable[Tensor]:
        others = (w for name, w in self._network.named_parameters() if not name.startswith("convolutions"))
        return self._filters.taps, self._filters.biases, self._aspect_move, *others

    def _logits(self, sentences: Sentences, aspects: Tensor | None) -> Tensor:
        network, filters = self._network, self._filters
        used, ids = np.unique(np.append(sentences.flat(), PADDING), return_inverse=True)
        windows, owners = filters.windows(ids[:-1], sentences.lengths)
        pooled = _BestWindows.apply(
            network.words(torch.from_numpy(used)), filters.taps, filters, windows, owners
        )
        vectors = None if aspects is None else network.aspect_vectors(aspects)
        return network.classify(filters.activate(pooled, vectors))


class _BestWindows(torch.autograd.Function):
    """Convolution and max-pooling. The gradient reaches only the window that won, so going back costs a
    few sums where autograd would multiply whole matrices."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, taps: Tensor, filters: Filters, windows: list[Indices], owners: Indices
    ) -> Tensor:
        scores = filters.scores(filters.fold(vectors), windows)  # (N, P)
        edges = bounds(np.bincount(owners)).tolist()
        each = scores.numpy()
        winners = np.stack([each[a:b].argmax(0) + a for a, b in pairwise(edges)])
        ctx.save_for_backward(vectors, taps)
        # (taps F, S): the word under each tap of each filter, where that filter scored highest
        ctx.words = np.concatenate(
            [
                words[won].transpose(2, 1, 0).reshape(-1, len(won))
                for words, won in zip(windows, np.split(winners, len(windows), 1), strict=True)
            ]
        )
        ctx.widths = filters.widths
        return scores.gather(0, torch.from_numpy(winners))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (vectors, taps), by_width = ctx.saved_tensors, gradients[0].T.chunk(len(ctx.widths))
        shares = torch.cat([each.repeat(w, 1) for each, w in zip(by_width, ctx.widths, strict=True)]).numpy()
        rows, sentences = np.nonzero(shares)  # most are zero, after dropout and the ReLU
        words, shares = ctx.words[rows, sentences], shares[rows, sentences]
        by_word = np.argsort(words.astype(np.min_scalar_type(len(vectors))), kind="stable")  # a radix sort
        return (
            _sums(words[by_word], len(vectors), taps, rows[by_word], shares[by_word]),
            _sums(rows, len(taps), vectors, words, shares),
            None, None, None,
        )  # fmt: skip


def _sums(groups: Indices, count: int, table: Tensor, rows: Indices, weights: Any) -> Tensor:
    """For each of `count` groups, which come in order, the weighted sum of its rows of `table`."""
    starts = torch.from_numpy(np.searchsorted(groups, np.arange(count)))
    return functional.embedding_bag(
        torch.from_numpy(rows),
        table.detach(),
        starts,
        mode="sum",
        per_sample_weights=torch.from_numpy(weights),
    )
