"""Finds whole-word phrases in a batch of texts, in one pass whatever the number of phrases.

Each character becomes a symbol: its folded form's index in the phrases' alphabet, and two bits that say
whether it starts and ends a word. So the Aho-Corasick automaton itself matches only whole words, and short
names do not flood it with matches inside other words.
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
# Reserved symbols, below the alphabet's. The first three never reach the automaton.
_UNSEEN, _DROPPED, _EXPANDED, _SPACE, _OTHER = (index << _FLAG_BITS for index in range(5))
_FIRST_LETTER = 5
_SEPARATOR = "\0"
_MAX_DFA_CELLS = 8_000_000  # a full table of transitions scans in half the time, at four bytes a cell


class Spans(NamedTuple):
    """Labelled spans of a batch's joined text, as parallel arrays."""

    labels: Indices  # what was found: the index of a phrase, or of the entity or aspect that it stands for
    starts: Indices
    ends: Indices

    @classmethod
    def from_flat(cls, numbers: list[int]) -> Self:
        """From [label, start, end, label, start, end, ...]."""
        return cls(*np.array(numbers, np.int64).reshape(-1, 3).T)

    def where(self, chosen: Mask | Indices) -> "Spans":
        return Spans(self.labels[chosen], self.starts[chosen], self.ends[chosen])

    def concat(self, later: "Spans") -> "Spans":
        return Spans(*map(np.concatenate, zip(self, later, strict=True)))

    def in_text_order(self) -> "Spans":
        """Leftmost, then longest."""
        return self.where(np.lexsort((-self.ends, self.starts)))

    def shifted_by_label(self, length: int) -> "Spans":
        """Moves each label to a range of its own, so that only spans of the same label can overlap."""
        shift = self.labels * length
        return Spans(self.labels, self.starts + shift, self.ends + shift)

    def furthest_end(self, positions: Indices) -> Indices:
        """For each position, the furthest end of the spans that start there or before."""
        order = self.starts.argsort(kind="stable")
        furthest = np.maximum.accumulate(np.append(0, self.ends[order]))
        return furthest[self.starts[order].searchsorted(positions, "right")]

    def overlaps(self, others: "Spans") -> Mask:
        return others.furthest_end(self.ends - 1) > self.starts

    def without_overlaps(self) -> Mask:
        """Which spans a greedy left-to-right pass keeps, so that none overlap. They must be sorted."""
        kept = np.ones(len(self.starts), np.bool_)
        kept[1:] = self.starts[1:] >= np.maximum.accumulate(self.ends)[:-1]
        # The others overlap an earlier span, but stay if that one was itself dropped.
        overlapping = np.flatnonzero(~kept)
        columns = (
            overlapping,
            self.starts[overlapping],
            self.ends[overlapping],
            (self.ends * kept)[overlapping - 1],
        )
        free_from = 0
        for index, start, end, kept_end in zip(*(column.tolist() for column in columns), strict=True):
            free_from = kept_end or free_from
            if start >= free_from:
                kept[index], free_from = True, end
        return kept


class JoinedTexts:
    """Texts end to end, with a separator before, between and after them."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.text = _SEPARATOR.join(["", *texts, ""])
        self.codes = codes_of(self.text)
        self.starts = bounds(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) + 1  # (N + 1)

    def texts_at(self, positions: Indices) -> Indices:
        """The index of the text that holds each position."""
        return rows_of(self.starts, positions)


class _OffsetMap(NamedTuple):
    """From a symbol's index to its character's. It stores only the characters that give none or several."""

    added: Indices  # the symbols that are not their character's first
    gaps: Indices  # for each dropped character, how many were kept before it

    def to_text(self, symbols: Indices) -> Indices:
        kept = symbols - self.added.searchsorted(symbols, "right")
        return kept + self.gaps.searchsorted(kept, "right")


class Scanner:
    def __init__(self, phrases: Sequence[str]) -> None:
        """The phrases are folded already, and hold no NUL."""
        alphabet = sorted(set("".join(phrases)) - {" "})
        self._alphabet = {letter: index << _FLAG_BITS for index, letter in enumerate(alphabet, _FIRST_LETTER)}
        self._alphabet[" "] = _SPACE
        # Filled in as characters turn up: folding all of Unicode would take seconds.
        self._table: Symbols = np.zeros(
            0x110000, np.min_scalar_type(max(self._alphabet.values()) | _OTHER | 3)
        )
        self._expansions: dict[int, list[int]] = {}
        self._width = self._table.itemsize

        joined = JoinedTexts(phrases)
        symbols, offsets = self._encode(joined.codes)
        edges = offsets.to_text(np.arange(len(symbols))).searchsorted(joined.starts).tolist()
        cells = symbols.nbytes * len(np.unique(symbols.view(np.uint8)))
        self._automaton = BytesAhoCorasick(
            [symbols[start : end - 1].tobytes() for start, end in pairwise(edges)],
            implementation=Implementation.DFA if cells <= _MAX_DFA_CELLS else Implementation.ContiguousNFA,
        )

    def scan(self, joined: JoinedTexts) -> Spans:
        """Every occurrence of a phrase, overlaps included."""
        symbols, offsets = self._encode(joined.codes)
        matches = self._automaton.find_matches_as_indexes(symbols.tobytes(), overlapping=True)
        phrases, first, after = Spans.from_flat(list(chain.from_iterable(matches)))
        aligned = first % self._width == 0
        first, after = first // self._width, after // self._width
        # The span takes in any accents that follow. It must not end inside a character, as in ハ of バ.
        spans = Spans(phrases, offsets.to_text(first), offsets.to_text(after))
        return spans.where(aligned & (spans.ends > offsets.to_text(after - 1)))

    def _encode(self, codes: NDArray[np.uint32]) -> tuple[Symbols, _OffsetMap]:
        symbols = self._table.take(codes)
        if not symbols.all():
            for code in np.unique(codes[symbols == _UNSEEN]).tolist():
                self._add_character(code)
            symbols = self._table.take(codes)

        is_dropped = symbols == _DROPPED
        spaces = symbols == _SPACE
        is_dropped[1:] |= spaces[1:] & spaces[:-1]
        dropped, expanded = np.flatnonzero(is_dropped), np.flatnonzero(symbols == _EXPANDED)
        expansions = [self._expansions[code] for code in codes[expanded].tolist()]
        symbols[expanded] = [expansion[0] for expansion in expansions]
        symbols = symbols[~is_dropped]
        before = (expanded - dropped.searchsorted(expanded) + 1).repeat(
            [len(each) - 1 for each in expansions]
        )
        if expansions:
            symbols = np.insert(symbols, before, [symbol for each in expansions for symbol in each[1:]])
        offsets = _OffsetMap(before + np.arange(len(before)), dropped - np.arange(len(dropped)))

        # A word character has both flags. Clear them between neighbours in one word.
        same_word = symbols[1:] & symbols[:-1] & _STARTS
        symbols[1:] ^= same_word
        symbols[:-1] ^= same_word * _ENDS
        return symbols, offsets

    def _add_character(self, code: int) -> None:
        expansion = [
            self._alphabet.get(letter, _OTHER) | (_STARTS | _ENDS if joins_words(letter) else 0)
            for letter in fold_character(chr(code))
        ]
        if len(expansion) > 1:
            self._expansions[code] = expansion
            self._table[code] = _EXPANDED
        else:
            self._table[code] = expansion[0] if expansion else _DROPPED
