"""A batch's words, as spans of its text: making a string of each would cost more than the network does."""

import secrets
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, picked, where
from absa_nn.text.characters import Codes
from absa_nn.text.normalise import ENTITY, LONGEST_WORD, URL
from absa_nn.text.strings import Strings
from absa_nn.text.traits import Traits, traits_of

REPLACEMENTS = ("", URL, ENTITY)

# Secret, so that nobody can write two words with one hash. By chance, it is one pair in 10^19.
_KEYS = np.frombuffer(secrets.token_bytes(8 * LONGEST_WORD), np.int64)
_PLACEHOLDER_HASHES = np.frombuffer(secrets.token_bytes(8 * len(REPLACEMENTS)), np.int64)  # a handle's first
_OVERLONG = 0


@dataclass(eq=False)
class Words(Sequence[str]):
    """W words as written, but for URLs and entities, which are placeholders."""

    text: str  # begins with a blank
    codes: Codes  # its code points
    starts: Indices  # (W)
    ends: Indices  # (W)
    replacements: NDArray[np.uint8]  # (W) in REPLACEMENTS

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice | Indices) -> list[str]: ...
    def __getitem__(self, at: int | slice | Indices) -> str | list[str]:
        if not isinstance(at, slice | np.ndarray):
            return self[np.array([at])][0]
        text = self.text
        spans = zip(
            self.starts[at].tolist(), self.ends[at].tolist(), self.replacements[at].tolist(), strict=True
        )
        return [
            REPLACEMENTS[replacement] if replacement else text[start:end] for start, end, replacement in spans
        ]

    def strings(self, at: Indices, longest: int = sys.maxsize) -> Strings:
        starts, replacements = self.starts[at], self.replacements[at].astype(np.int64)
        written = Strings.between(self.codes, starts, starts + np.minimum(self.ends[at] - starts, longest))
        replaced = where(replacements > 0)
        return written.replaced(replaced, picked(REPLACEMENTS, replacements[replaced]))

    @cached_property
    def hashes(self) -> Indices:
        """(W) equal for equal words."""
        hashes = _hashes(self.codes, self.starts, self.ends, self.replacements, _KEYS, _PLACEHOLDER_HASHES)
        if len(overlong := where(hashes == _OVERLONG)):
            hashes[overlong] = list(map(hash, self[overlong]))
        return hashes

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.hashes, lambda new: self.strings(new, LONGEST_WORD))


@compiled
def _hashes(
    codes: Codes, starts: Indices, ends: Indices, replacements: NDArray[np.uint8], keys: Indices,
    placeholders: Indices,
) -> Indices:  # fmt: skip
    """The sum of each character times a key for its position in the word."""
    hashes = np.empty(len(starts), np.int64)
    for word in range(len(starts)):
        start, length = starts[word], ends[word] - starts[word]
        if replacements[word]:
            hashes[word] = placeholders[replacements[word]]
        elif length > len(keys):
            hashes[word] = _OVERLONG
        elif codes[start] == ord("@") and length > 1:  # all handles read alike, and most are met only once
            hashes[word] = placeholders[0]
        else:
            total, at = np.uint64(0), 0  # only unsigned products may overflow
            while at < length:
                total, at = total + np.uint64(keys[at]) * codes[start + at], at + 1
            hashes[word] = total
    return hashes
