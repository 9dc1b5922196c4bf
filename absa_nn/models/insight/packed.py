"""The padded network's outputs, without computing its padding.

Two facts make that exact. All windows that lie wholly in the padding score the same, so one stands for them.
And the aspect vector adds the same amount at every position, so it can be added after max-pooling, like the
bias, and one convolution serves all of a sentence's aspects.

Shapes: S sentences, N windows, Q queries, E dimensions, F filters of each width, P filters in all.
"""

import copy
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.words import PADDING, Sentences
from absa_nn.ragged import Indices, bounds, covered

PADDED_BATCH = 64  # sentences a pass, where the padded network has to run


class Filters:
    """A network's convolutions, laid out for packed sentences. A tap is one position in a filter's window."""

    def __init__(self, network: Classifier) -> None:
        self.widths, self.settings = network.widths, network.settings
        self.first_taps = list(accumulate(self.widths, initial=0))
        state, numbers = network.convolutions.state_dict(), range(len(self.widths))
        weights, dimensions = [state[f"{at}.weight"] for at in numbers], self.settings.dimensions
        self.taps = torch.cat(
            [w[:, :dimensions].permute(2, 0, 1).flatten(0, 1) for w in weights]
        )  # (taps F, E)
        self.of_aspect = torch.cat([weight[:, dimensions:].sum(2) for weight in weights])  # (P, E)
        self.biases = torch.cat([state[f"{at}.bias"] for at in numbers])  # (P)

    def fold(self, vectors: Tensor) -> Tensor:
        """What each word adds at each tap: a row of F for each pair."""
        return functional.linear(vectors, self.taps).view(-1, self.settings.filters)

    def windows(self, ids: Indices, lengths: Indices) -> tuple[list[Indices], Indices]:
        """For each width, the words of N windows; and each window's sentence.

        A sentence has a window that starts at each token, and one that starts after the last.
        """
        slots = bounds(lengths + max(self.widths))
        spaced = np.full(slots[-1], PADDING)
        spaced[covered(slots[:-1], slots[:-1] + lengths)] = ids
        sentences = np.repeat(np.arange(len(lengths)), lengths + 1)
        offsets = covered(np.zeros_like(lengths), lengths + 1)
        # The padded network has no window that runs past its length: repeat its last one instead.
        starts = (slots[sentences] + np.minimum(offsets, self.settings.tokens - w) for w in self.widths)
        return [
            spaced[first[:, None] + np.arange(width)]
            for first, width in zip(starts, self.widths, strict=True)
        ], sentences

    def scores(self, table: Tensor, windows: list[Indices]) -> Tensor:
        """(N, P), before the bias."""
        rows = (
            torch.from_numpy(words * self.first_taps[-1] + first + np.arange(words.shape[1]))
            for words, first in zip(windows, self.first_taps, strict=False)
        )
        return torch.cat([functional.embedding_bag(r.to(table.device), table, mode="sum") for r in rows], 1)

    def activate(self, pooled: Tensor, aspect_vectors: Tensor | None) -> Tensor:
        if aspect_vectors is None:
            return (pooled + self.biases).relu()
        return (pooled + functional.linear(aspect_vectors, self.of_aspect, self.biases)).relu()


def max_pool(values: Tensor, sentences: Tensor, count: int) -> Tensor:
    """(S, P): the maximum of each sentence's rows."""
    return values.new_empty(count, values.shape[1]).scatter_reduce_(
        0, sentences[:, None].expand_as(values), values, "amax", include_self=False
    )


class Predictor:
    """A trained network, ready to predict. As in the default model, it sums in float64 what a batch's size
    could reorder, so that no output depends on its neighbours."""

    def __init__(self, network: Classifier, device: torch.device) -> None:
        self._device = device
        self._network = copy.deepcopy(network).to(device, torch.float64).eval().requires_grad_(False)
        self._filters = Filters(self._network)
        # Average pooling comes after the ReLU, so nothing passes through it: it needs the padded network.
        self._is_packed = not network.settings.average_pooling
        if self._is_packed:
            self._filters.taps = self._filters.taps.float()
            self._table = self._filters.fold(self._network.words.weight.float())

    @torch.inference_mode()
    def probabilities(
        self, sentences: Sentences, rows: Indices, aspects: Indices | None = None
    ) -> NDArray[np.float64]:
        """(Q, C) for the sentences in `rows`, each with its row of (Q, K) aspect tokens if there are any."""
        if not len(rows):
            return np.empty((0, self._network.output.out_features))
        tokens = None if aspects is None else self._tensor(aspects)
        logits = (self._packed if self._is_packed else self._padded)(sentences, rows, tokens)
        return logits.softmax(1).cpu().numpy()

    def _packed(self, sentences: Sentences, rows: Indices, aspects: Tensor | None) -> Tensor:
        distinct, rows = np.unique(rows, return_inverse=True)
        chosen = sentences.take(distinct)
        windows, owners = self._filters.windows(chosen.flat(), chosen.lengths)
        pooled = max_pool(self._filters.scores(self._table, windows), self._tensor(owners), len(distinct))
        vectors = None if aspects is None else self._network.aspect_vectors(aspects)
        return self._network.classify(self._filters.activate(pooled[self._tensor(rows)], vectors))

    def _padded(self, sentences: Sentences, rows: Indices, aspects: Tensor | None) -> Tensor:
        ids = self._tensor(sentences.take(rows).padded(self._network.settings.tokens))
        parts = (slice(first, first + PADDED_BATCH) for first in range(0, len(rows), PADDED_BATCH))
        return torch.cat([self._network(ids[p], None if aspects is None else aspects[p]) for p in parts])

    def _tensor(self, indices: Indices) -> Tensor:
        return torch.from_numpy(indices).to(self._device)
