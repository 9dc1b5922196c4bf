"""What is known of each word of a batch whatever the model, worked out once for each spelling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, where
from absa_nn.simd import prefetch
from absa_nn.text.language_table import language_table
from absa_nn.text.roles import Links, Roles, roles_of
from absa_nn.text.strings import Flags, Strings

_ROLE_BITS, _LINK_BITS, _LANGUAGE_BITS = 4, 3, 16
_TRAITS = 1 << _ROLE_BITS + _LINK_BITS + _LANGUAGE_BITS
_SLOTS = 2**19
WORDS_AHEAD = 24  # the time that a rare word's slot takes to come from memory
# A slot has a word's traits in its low bits and the rest of its hash above, so threads can share it.
_cache = np.full(_SLOTS, 0)


class Traits(NamedTuple):
    roles: Roles  # (W)
    links: Links  # (W)
    languages: NDArray[np.uint16]  # (W) rows of the language table


def traits_of(hashes: Indices, words_at: Callable[[Indices], Strings]) -> Traits:
    roles, links, languages, is_missing = _held(_cache, hashes)
    if len(missing := where(is_missing)):
        new, first, which = np.unique(hashes[missing], return_index=True, return_inverse=True)
        words = words_at(missing[first])
        (role, link), language = roles_of(words), language_table().rows_of(words)
        _cache[new & (_SLOTS - 1)] = new & -_TRAITS | (language << _LINK_BITS | link) << _ROLE_BITS | role
        roles[missing], links[missing], languages[missing] = role[which], link[which], language[which]
    return Traits(roles, links, languages)


@compiled
def _held(cache: Indices, hashes: Indices) -> tuple[Roles, Links, NDArray[np.uint16], Flags]:
    count = len(hashes)
    roles, links, languages = np.empty(count, np.uint8), np.empty(count, np.uint8), np.empty(count, np.uint16)
    is_missing = np.empty(count, np.bool_)
    for word, hashed in enumerate(hashes):
        prefetch(cache, hashes[min(word + WORDS_AHEAD, count - 1)] & (_SLOTS - 1), 1)
        slot = cache[hashed & (_SLOTS - 1)]
        roles[word], links[word] = slot % 2**_ROLE_BITS, (slot >> _ROLE_BITS) % 2**_LINK_BITS
        languages[word], is_missing[word] = slot >> _ROLE_BITS + _LINK_BITS, (slot ^ hashed) & -_TRAITS != 0
    return roles, links, languages, is_missing
