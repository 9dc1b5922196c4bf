"""Spells a word in the pieces of a unigram vocabulary, just as the `tokenizers` library does.

The library's tree of the same pieces would add 55 MB to every worker.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, repeat

WORD_START = "▁"
PADDING, UNKNOWN = 0, 1
_UNKNOWN_PENALTY = 10.0  # beyond the rarest piece's cost
_NO_PIECE = -1


class Subwords:
    def __init__(self, pieces: Sequence[tuple[str, float]]) -> None:
        self._scores = [score for _, score in pieces]
        self._scores[UNKNOWN] = min(self._scores) - _UNKNOWN_PENALTY
        self._scores.append(-math.inf)  # of _NO_PIECE
        self.word_ids = {piece[1:]: at for at, (piece, _) in enumerate(pieces) if piece[0] == WORD_START}
        self._bare_start = self.word_ids.get("", UNKNOWN)
        tails = {piece: at for at, (piece, _) in enumerate(pieces) if piece[0] != WORD_START}
        # With every beginning of each, so that a search can stop at its first miss.
        self._tails = {tail[:end]: _NO_PIECE for tail in tails for end in range(1, len(tail))} | tails

    def spell(self, word: str) -> list[int]:
        """The likeliest pieces. A run of characters that are in none is one UNKNOWN."""
        scores, tail, size = self._scores, self._tails.get, len(word)
        # For each prefix, its best spelling so far: the last piece, the score, and where that piece starts.
        last = [self._bare_start, *map(self.word_ids.get, accumulate(word), repeat(_NO_PIECE))]
        best, starts = [scores[piece] for piece in last], [-1] * (size + 1)
        for start, character in enumerate(word):
            so_far, end, piece = best[start], start + 1, tail(character, _NO_PIECE)
            if piece == _NO_PIECE:
                piece = UNKNOWN
            while piece:
                if (score := scores[piece] + so_far) > best[end]:
                    best[end], last[end], starts[end] = score, piece, start
                if end == size:
                    break
                end += 1
                piece = tail(word[start:end], PADDING)
        ids: list[int] = []
        while size >= 0:
            if last[size] != UNKNOWN or ids[-1:] != [UNKNOWN]:
                ids.append(last[size])
            size = starts[size]
        return ids[::-1]
