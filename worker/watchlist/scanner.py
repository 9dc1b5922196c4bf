"""Finds whole-word phrases in a batch of texts, in one pass whatever the number of phrases.

Each character becomes a small number: its folded form's place in the phrases' alphabet, and two bits that say
whether it starts and ends a word. So the automaton itself keeps to whole words, and a list of short names
does not bury it in matches inside other words.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from ahocorasick_rs import BytesAhoCorasick
from numpy.typing import NDArray

from worker.watchlist.folding import fold_character, joins_words

Symbols = NDArray[np.unsignedinteger]
Places = NDArray[np.intp]

_STARTS, _ENDS = 1, 2
_FLAG_BITS = 2
# The places before the alphabet. The first three never reach the automaton.
_UNSEEN, _DROPPED, _SEVERAL, _SPACE, _OTHER = (place << _FLAG_BITS for place in range(5))
_FIRST_LETTER = 5
_SEPARATOR = "\0"


class Scanner:
    def __init__(self, phrases: Sequence[str]) -> None:
        """The phrases are folded already, and hold no NUL."""
        alphabet = sorted(set("".join(phrases)) - {" "})
        self._alphabet = {letter: place << _FLAG_BITS for place, letter in enumerate(alphabet, _FIRST_LETTER)}
        self._alphabet[" "] = _SPACE
        # Filled in as characters turn up: folding all of Unicode would take seconds.
        self._table: Symbols = np.zeros(
            0x110000, np.min_scalar_type(max(self._alphabet.values()) | _OTHER | 3)
        )
        self._several: dict[int, list[int]] = {}
        self._width = self._table.itemsize

        symbols, origins = self._encode(_SEPARATOR.join(phrases))
        edges = np.searchsorted(origins, _starts(phrases)).tolist()
        self._automaton = BytesAhoCorasick(
            [
                symbols[start : end - 1].tobytes()
                for start, end in zip(edges, [*edges[1:], len(symbols) + 1], strict=True)
            ]
        )

    def scan(self, texts: Sequence[str]) -> Iterator[tuple[int, int, int, int]]:
        """Every (text, phrase, start, end), overlaps included, text by text. Spans are in the given text."""
        symbols, origins = self._encode(_SEPARATOR.join(texts) + _SEPARATOR)
        matches = self._automaton.find_matches_as_indexes(symbols.tobytes(), overlapping=True)
        found = np.fromiter(chain.from_iterable(matches), np.intp, 3 * len(matches)).reshape(-1, 3)
        found = found[found[:, 1] % self._width == 0]
        first, after = found[:, 1] // self._width, found[:, 2] // self._width
        # The span takes in any accents that follow. It must not end inside a character, as in ハ of バ.
        starts, ends = origins[first], origins[after]
        whole = ends > origins[after - 1]
        starts, ends = starts[whole], ends[whole]
        offsets = _starts(texts)
        owners = np.searchsorted(offsets, starts, "right") - 1
        columns = (owners, found[whole, 0], starts - offsets[owners], ends - offsets[owners])
        return zip(*(column.tolist() for column in columns), strict=True)

    def _encode(self, text: str) -> tuple[Symbols, Places]:
        """The symbols, and the place in the text that each came from."""
        codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        symbols = self._table.take(codes)
        if not symbols.all():
            for code in np.unique(codes[symbols == _UNSEEN]).tolist():
                self._learn(code)
            symbols = self._table.take(codes)

        kept = symbols != _DROPPED
        spaces = symbols == _SPACE
        kept[1:] &= ~(spaces[1:] & spaces[:-1])
        origins, symbols = np.flatnonzero(kept), symbols[kept]

        if len(places := np.flatnonzero(symbols == _SEVERAL)):
            spellings = [self._several[code] for code in codes[origins[places]].tolist()]
            repeats = np.ones(len(symbols), np.intp)
            repeats[places] = [len(spelling) for spelling in spellings]
            origins, symbols = origins.repeat(repeats), symbols.repeat(repeats)
            symbols[symbols == _SEVERAL] = list(chain.from_iterable(spellings))

        joined = symbols[1:] & symbols[:-1] & _STARTS
        symbols[1:] ^= joined
        symbols[:-1] ^= joined * _ENDS
        return symbols, origins

    def _learn(self, code: int) -> None:
        spelling = [
            self._alphabet.get(letter, _OTHER) | (_STARTS | _ENDS if joins_words(letter) else 0)
            for letter in fold_character(chr(code))
        ]
        if len(spelling) > 1:
            self._several[code] = spelling
            self._table[code] = _SEVERAL
        else:
            self._table[code] = spelling[0] if spelling else _DROPPED


def _starts(texts: Sequence[str]) -> Places:
    """Where each text begins, once they are joined by a separator."""
    lengths = np.fromiter(map(len, texts), np.intp, len(texts)) + 1
    starts: Places = lengths.cumsum() - lengths
    return starts
