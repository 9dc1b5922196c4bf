"""From the network's attention to the words that show an opinion."""

import numpy as np
import torch
from torch import Tensor

from absa_nn.batch import Batch
from absa_nn.characters import WORDLIKE, Kind, any_of
from absa_nn.network import Runs
from absa_nn.ragged import Indices

FARTHEST_WORD = 8  # a judging word further than this from the aspect's is left out of the evidence
_TELLING = WORDLIKE | any_of(Kind.EMOJI)


class Evidence:
    def __init__(self, batch: Batch, device: torch.device) -> None:
        self._word_starts = batch.tokens.word_starts
        telling = np.repeat(_TELLING[batch.segments.kinds], np.diff(self._word_starts))
        self._telling = torch.from_numpy(telling).to(device)  # (T)

    def peaks(self, runs: Runs, weights: Tensor) -> Indices:
        """(Q) the word that each query weighs most. Punctuation counts only where there is nothing else."""
        # Equal weights may differ in their last bits from batch to batch: float32 makes them a tie again.
        weights = weights.float() * self._telling.index_select(0, runs.tokens)
        highest = weights.new_zeros(len(runs.starts)).scatter_reduce(0, runs.owners, weights, "amax")
        tokens = runs.tokens * (weights == highest.index_select(0, runs.owners))
        last = tokens.new_zeros(len(runs.starts)).scatter_reduce(0, runs.owners, tokens, "amax")
        return np.searchsorted(self._word_starts, last.cpu().numpy(), "right") - 1


def stretch(first: Indices, last: Indices, judging: Indices) -> tuple[Indices, Indices]:
    """Widen the words from `first` to `last`, which name an aspect, to take in the word that judges it."""
    near = (judging >= first - FARTHEST_WORD) & (judging <= last + FARTHEST_WORD)
    judging = np.where(near, judging, first)
    return np.minimum(first, judging), np.maximum(last, judging)
