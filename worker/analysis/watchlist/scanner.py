"""Finds whole-word phrases in a batch of texts, in one pass whatever the number of phrases.

Each character becomes a small number: its folded form's place in the phrases' alphabet, and two bits that say
whether it starts and ends a word. So the automaton itself keeps to whole words, and a list of short names
does not bury it in matches inside other words.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation
from numpy.typing import NDArray

from absa_nn.ragged import Indices, bounds, rows_of
from absa_nn.text.characters import codes_of
from worker.ingest.folding import fold_character, joins_words

Mask = NDArray[np.bool_]
Symbols = NDArray[np.unsignedinteger]

_STARTS, _ENDS = 1, 2
_FLAG_BITS = 2
# The places before the alphabet. The first three never reach the automaton.
_UNSEEN, _DROPPED, _SEVERAL, _SPACE, _OTHER = (place << _FLAG_BITS for place in range(5))
_FIRST_LETTER = 5
_SEPARATOR = "\0"
_MAX_DFA_CELLS = 8_000_000  # a full table of transitions scans in half the time, at four bytes a cell


class Hits(NamedTuple):
    labels: Indices  # what was found: the number of a phrase, or of the entity or aspect that it stands for
    starts: Indices
    ends: Indices

    @classmethod
    def from_flat(cls, numbers: list[int]) -> Self:
        return cls(*np.array(numbers, np.int64).reshape(-1, 3).T)

    def where(self, chosen: Mask | Indices) -> "Hits":
        return Hits(self.labels[chosen], self.starts[chosen], self.ends[chosen])

    def then(self, later: "Hits") -> "Hits":
        return Hits(*map(np.concatenate, zip(self, later, strict=True)))

    def in_text_order(self) -> "Hits":
        """Leftmost, then longest."""
        return self.where(np.lexsort((-self.ends, self.starts)))

    def apart_by_label(self, length: int) -> "Hits":
        """As if each label had a text of its own, so that only hits of one label can overlap."""
        shift = self.labels * length
        return Hits(self.labels, self.starts + shift, self.ends + shift)

    def reach(self, places: Indices) -> Indices:
        """For each place, the furthest end of the hits that start there or before."""
        order = self.starts.argsort(kind="stable")
        furthest = np.maximum.accumulate(np.append(0, self.ends[order]))
        return furthest[self.starts[order].searchsorted(places, "right")]

    def touches(self, others: "Hits") -> Mask:
        return others.reach(self.ends - 1) > self.starts

    def first_come(self) -> Mask:
        """Which hits stay if each yields to an earlier one that it overlaps. They must be in order."""
        kept = np.ones(len(self.starts), np.bool_)
        kept[1:] = self.starts[1:] >= np.maximum.accumulate(self.ends)[:-1]
        # The others overlap something, but stay if that has had to yield itself.
        doubtful = np.flatnonzero(~kept)
        columns = (doubtful, self.starts[doubtful], self.ends[doubtful], (self.ends * kept)[doubtful - 1])
        free = 0
        for place, start, end, sure_end in zip(*(column.tolist() for column in columns), strict=True):
            free = sure_end or free
            if start >= free:
                kept[place], free = True, end
        return kept


class Joined:
    """Texts end to end, with a separator before, between and after them."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.text = _SEPARATOR.join(["", *texts, ""])
        self.codes = codes_of(self.text)
        self.starts = bounds(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) + 1  # (N + 1)

    def texts_at(self, places: Indices) -> Indices:
        return rows_of(self.starts, places)


class _Origins(NamedTuple):
    """From a symbol back to its character. Few characters give other than one symbol, so it lists those."""

    added: Indices  # the symbols that are not their character's first
    gaps: Indices  # for each dropped character, how many were kept before it

    def of(self, symbols: Indices) -> Indices:
        kept = symbols - self.added.searchsorted(symbols, "right")
        return kept + self.gaps.searchsorted(kept, "right")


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

        joined = Joined(phrases)
        symbols, origins = self._encode(joined.codes)
        edges = origins.of(np.arange(len(symbols))).searchsorted(joined.starts).tolist()
        cells = symbols.nbytes * len(np.unique(symbols.view(np.uint8)))
        self._automaton = BytesAhoCorasick(
            [symbols[start : end - 1].tobytes() for start, end in pairwise(edges)],
            implementation=Implementation.DFA if cells <= _MAX_DFA_CELLS else Implementation.ContiguousNFA,
        )

    def scan(self, joined: Joined) -> Hits:
        """Every place where a phrase stands, overlaps included."""
        symbols, origins = self._encode(joined.codes)
        matches = self._automaton.find_matches_as_indexes(symbols.tobytes(), overlapping=True)
        phrases, first, after = Hits.from_flat(list(chain.from_iterable(matches)))
        aligned = first % self._width == 0
        first, after = first // self._width, after // self._width
        # The span takes in any accents that follow. It must not end inside a character, as in ハ of バ.
        hits = Hits(phrases, origins.of(first), origins.of(after))
        return hits.where(aligned & (hits.ends > origins.of(after - 1)))

    def _encode(self, codes: NDArray[np.uint32]) -> tuple[Symbols, _Origins]:
        symbols = self._table.take(codes)
        if not symbols.all():
            for code in np.unique(codes[symbols == _UNSEEN]).tolist():
                self._learn(code)
            symbols = self._table.take(codes)

        is_dropped = symbols == _DROPPED
        spaces = symbols == _SPACE
        is_dropped[1:] |= spaces[1:] & spaces[:-1]
        dropped, several = np.flatnonzero(is_dropped), np.flatnonzero(symbols == _SEVERAL)
        spellings = [self._several[code] for code in codes[several].tolist()]
        symbols[several] = [spelling[0] for spelling in spellings]
        symbols = symbols[~is_dropped]
        before = (several - dropped.searchsorted(several) + 1).repeat([len(each) - 1 for each in spellings])
        if spellings:
            symbols = np.insert(symbols, before, [symbol for each in spellings for symbol in each[1:]])
        origins = _Origins(before + np.arange(len(before)), dropped - np.arange(len(dropped)))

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
