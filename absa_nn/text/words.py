"""A batch's words, as spans of its text: making a string of each would cost more than the network does."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import Indices, where
from absa_nn.text.normalise import ENTITY, LONGEST_WORD, URL, USER
from absa_nn.text.traits import Traits, traits_of

REPLACEMENTS = ("", URL, ENTITY)

# Secret, so that nobody can write two words with one hash. By chance, it is one pair in 10^19.
_KEYS = np.frombuffer(secrets.token_bytes(8 * LONGEST_WORD), np.int64)
_REPLACEMENT_HASHES = np.frombuffer(secrets.token_bytes(8 * len(REPLACEMENTS)), np.int64)


@dataclass(eq=False)
class Words(Sequence[str]):
    """W words as written, but for URLs and entities, which are placeholders."""

    text: str  # begins with a blank
    codes: NDArray[np.uint32]  # its code points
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

    @cached_property
    def hashes(self) -> Indices:
        """(W) equal for equal words: the sum of each character times a key for its position in the word."""
        lengths = self.ends - self.starts
        last = self.ends - 1
        # Each character's position in its word, as a running sum that falls back to 0 at every start.
        positions = np.ones(len(self.codes), np.int64)
        positions[0] = 0
        positions[self.starts] += np.concatenate([[0], self.starts[:-1]]) - self.starts
        terms = _KEYS.take(positions.cumsum(out=positions), mode="clip")
        terms *= self.codes
        sums = terms.cumsum(out=terms)
        hashes: Indices = sums.take(last) - sums.take(last - lengths)
        if len(overlong := where(lengths > LONGEST_WORD)):
            hashes[overlong] = list(map(hash, self[overlong]))
        replaced = where(self.replacements > 0)
        hashes[replaced] = _REPLACEMENT_HASHES.take(self.replacements[replaced])
        # All handles read alike, and most are met only once.
        tagged = where((self.codes.take(self.starts) == ord("@")) & (self.replacements == 0))
        hashes[tagged[(lengths[tagged] > 1) & (lengths[tagged] <= LONGEST_WORD)]] = hash(USER)
        return hashes

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.hashes, self.__getitem__)
