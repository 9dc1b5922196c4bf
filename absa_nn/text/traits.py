"""What is known of each word of a batch whatever the model, worked out once for each spelling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from absa_nn.ragged import Indices, where
from absa_nn.text.language_table import language_table
from absa_nn.text.roles import Roles, roles_of
from absa_nn.text.strings import Strings

_ROLE_BITS = 4
_SLOTS = 2**20  # which leaves 16 bits for a row of the language table
# A slot has a word's traits in its low bits and the rest of its hash above, so threads can share it.
_cache = np.zeros(_SLOTS, np.int64)


class Traits(NamedTuple):
    roles: Roles  # (W)
    languages: Indices  # (W) rows of the language table


def traits_of(hashes: Indices, words_at: Callable[[Indices], Strings]) -> Traits:
    slots = hashes & (_SLOTS - 1)
    traits = _cache.take(slots) ^ hashes ^ slots
    if len(missing := where(traits.view(np.uint64) >= _SLOTS)):
        new, first, which = np.unique(hashes[missing], return_index=True, return_inverse=True)
        words = words_at(missing[first])
        found = language_table().rows_of(words) << _ROLE_BITS | roles_of(words)
        _cache[new & (_SLOTS - 1)] = new & -_SLOTS | found
        traits[missing] = found[which]
    return Traits(traits.astype(np.uint8) & (2**_ROLE_BITS - 1), traits >> _ROLE_BITS)
