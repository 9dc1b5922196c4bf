"""A batch's words, as places in its text: making a string of each would cost more than the network does."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import Indices, where
from absa_nn.text.normalise import ENTITY, LONGEST_WORD, URL

STAND_INS = ("", URL, ENTITY)

# Secret, so that nobody can write two words with one hash. By chance, it is one pair in 10^19.
_KEYS = np.frombuffer(secrets.token_bytes(8 * LONGEST_WORD), np.int64)
_STAND_IN_HASHES = np.frombuffer(secrets.token_bytes(8 * len(STAND_INS)), np.int64)


@dataclass(eq=False)
class Words(Sequence[str]):
    """W words as written, but for URLs and entities, which are placeholders."""

    text: str  # begins with a blank
    codes: NDArray[np.uint32]  # its code points
    starts: Indices  # (W)
    ends: Indices  # (W)
    stand_ins: NDArray[np.uint8]  # (W) in STAND_INS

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
        places = zip(
            self.starts[at].tolist(), self.ends[at].tolist(), self.stand_ins[at].tolist(), strict=True
        )
        return [STAND_INS[stand_in] if stand_in else text[start:end] for start, end, stand_in in places]

    def hashes(self) -> Indices:
        """(W) equal for equal words: the sum of each character times a key for its place in the word."""
        lengths = self.ends - self.starts
        last = self.ends - 1
        # Each character's place in its word, as a running sum that falls back to 0 at every start.
        places = np.ones(len(self.codes), np.int64)
        places[0] = 0
        places[self.starts] += np.concatenate([[0], self.starts[:-1]]) - self.starts
        terms = _KEYS.take(places.cumsum(out=places), mode="clip")
        terms *= self.codes
        sums = terms.cumsum(out=terms)
        hashes: Indices = sums.take(last) - sums.take(last - lengths)
        if len(overlong := where(lengths > LONGEST_WORD)):
            hashes[overlong] = list(map(hash, self[overlong]))
        replaced = where(self.stand_ins > 0)
        hashes[replaced] = _STAND_IN_HASHES.take(self.stand_ins[replaced])
        return hashes
