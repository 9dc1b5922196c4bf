"""A number for each word of a batch, worked out once for each spelling."""

from collections.abc import Callable

import numpy as np

from absa_nn.ragged import Indices, where
from absa_nn.text.words import Words

SLOTS = 2**18  # 8 bytes each; values are smaller than this


class WordValues:
    """A slot holds a value in its low bits, and the rest of its word's hash above: threads can share it."""

    def __init__(self, values_of: Callable[[list[str]], Indices]) -> None:
        self._values_of = values_of
        self._slots = np.zeros(SLOTS, np.int64)

    def __call__(self, words: Words, at: Indices) -> Indices:
        hashes = words.hashes.take(at)
        values: Indices = self._slots.take(hashes & (SLOTS - 1)) ^ (hashes & -SLOTS)
        if len(missing := where(values & -SLOTS != 0)):
            new, first, which = np.unique(hashes[missing], return_index=True, return_inverse=True)
            found = self._values_of(words[at[missing[first]]])
            self._slots[new & (SLOTS - 1)] = new & -SLOTS | found
            values[missing] = found[which]
        return values
