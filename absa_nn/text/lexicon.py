"""Known words and pieces of words, and the likeliest way to spell a run of letters in them.

Spelling gives just what the `tokenizers` library does, whose tree of the same pieces would add 55 MB to every
worker. Strings are known by their hashes.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from absa_nn.compiled import compiled
from absa_nn.ragged import Floats, Indices
from absa_nn.text.characters import Codes, codes_of
from absa_nn.text.strings import Flags, Strings

WORD_START = "▁"
PADDING, UNKNOWN = 0, 1
_UNKNOWN_PENALTY = 10.0  # beyond the rarest piece's cost
_LONGEST_TAG_WORD = 20
_LEAST_MEAN_LENGTH = 2.5  # of a hashtag's words: a name splits into shorter ones
_WORD_COST = 4.0  # a hashtag's word costs this much beyond its rarity, which favours few, long words

_MISSING = -1
_ROW_MASK = 2**22 - 1  # a slot has a row in its low bits, and the rest of a hash above
_EMPTY_HASH, _START_CODE = 0x2545F4914F6CDD1D, ord(WORD_START)


class StringSet:
    def __init__(self, strings: Sequence[str]) -> None:
        self._slots = _indexed(Strings.of(strings))

    def has(self, words: Strings) -> Flags:
        return _are_known(self._slots, *words, False)

    def begins(self, words: Strings) -> Flags:
        """Whether each starts with one of the set."""
        return _are_known(self._slots, *words, True)


class Lexicon:
    def __init__(self, pieces: Sequence[tuple[str, float]]) -> None:
        """Each with its log-probability. A word, or the beginning of one, starts with WORD_START."""
        self.pieces = Strings.of([piece for piece, _ in pieces])
        self.scores = np.array([score for _, score in pieces], np.float64)
        self._slots = _indexed(self.pieces)

    @classmethod
    def of_words(cls, scores: dict[str, float]) -> Self:
        return cls([(WORD_START + word, score) for word, score in scores.items()])

    def score(self, word: str, otherwise: float) -> float:
        row = _row_of(self._slots, codes_of(WORD_START + word))
        return otherwise if row == _MISSING else float(self.scores[row])

    def split(self, words: Strings, is_run: Flags) -> Strings:
        """Cut each run into the likeliest known words, if any spell it."""
        return Strings(words.codes, _split(self._slots, self.scores, *words, is_run))

    def spell(self, words: Strings) -> tuple[Indices, Indices]:
        """Rows of pieces, and (N + 1) where each word's start. A run of characters in none is one UNKNOWN."""
        return _spell(self._slots, self.scores, self._unknown_score, *words)

    @cached_property
    def _unknown_score(self) -> float:
        return float(self.scores.min()) - _UNKNOWN_PENALTY


def _indexed(strings: Strings) -> Indices:
    return _index(*strings, np.zeros(2 << len(strings.edges).bit_length(), np.int64))


@compiled
def _extended(hashed: int, code: int) -> int:
    mixed = np.uint64(hashed ^ code) * np.uint64(0x5851F42D4C957F2D)  # only unsigned products may overflow
    return int(np.int64(mixed ^ (mixed >> np.uint64(29))))


@compiled
def _hash(codes: Codes, hashed: int) -> int:
    for code in codes:
        hashed = _extended(hashed, code)
    return hashed


@compiled
def _slot(slots: Indices, hashed: int) -> int:
    """The one that holds a hash, or else would."""
    slot = hashed & (len(slots) - 1)
    while slots[slot] and (slots[slot] ^ hashed) & ~_ROW_MASK:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compiled
def _row(slots: Indices, hashed: int) -> int:
    held: int = slots[_slot(slots, hashed)]
    return (held & _ROW_MASK) - 1


@compiled
def _row_of(slots: Indices, codes: Codes) -> int:
    return _row(slots, _hash(codes, _EMPTY_HASH))


@compiled
def _are_known(slots: Indices, codes: Codes, edges: Indices, by_beginning: bool) -> Flags:
    known = np.zeros(len(edges) - 1, np.bool_)
    for word in range(len(known)):
        hashed = _EMPTY_HASH
        for at in range(edges[word], edges[word + 1]):
            hashed = _extended(hashed, codes[at])
            if by_beginning or at == edges[word + 1] - 1:
                known[word] |= _row(slots, hashed) != _MISSING
    return known


@compiled
def _index(codes: Codes, edges: Indices, slots: Indices) -> Indices:
    for row in range(len(edges) - 1):
        hashed = _hash(codes[edges[row] : edges[row + 1]], _EMPTY_HASH)
        slots[_slot(slots, hashed)] = hashed & ~_ROW_MASK | row + 1
    return slots


@compiled
def _split(slots: Indices, scores: Floats, codes: Codes, edges: Indices, is_run: Flags) -> Indices:
    word_start = _extended(_EMPTY_HASH, _START_CODE)
    # For the letters of a run up to each place: their best score, and where their last word then starts.
    best, starts = np.empty(len(codes) + 1), np.empty(len(codes) + 1, np.int64)
    cut, count = np.zeros(len(codes) + len(edges), np.int64), 1
    for word in range(len(is_run)):
        first, last, parts = edges[word], edges[word + 1], 0
        if is_run[word] and last - first >= 2 * _LEAST_MEAN_LENGTH:
            best[first] = 0
            for start in range(first + 1, last + 1):
                best[start] = -np.inf
            for start in range(first, last):
                if (
                    best[start] == -np.inf or best[start] - _WORD_COST < best[last]
                ):  # no word can make up for it
                    continue
                hashed = word_start
                for end in range(start + 1, min(start + _LONGEST_TAG_WORD, last) + 1):
                    hashed = _extended(hashed, codes[end - 1])
                    row = _row(slots, hashed)
                    score = best[start] + scores[row] - _WORD_COST
                    if row != _MISSING and score >= best[end]:
                        best[end], starts[end] = score, start
            end = last if best[last] > -np.inf else first
            while end > first:
                end, parts = starts[end], parts + 1
        if not parts or last - first < _LEAST_MEAN_LENGTH * parts:
            parts = 1
        for part in range(parts):
            cut[count + parts - 1 - part], last = last, starts[last]
        count += parts
    return cut[:count]


@compiled
def _spell(
    slots: Indices, scores: Floats, unknown_score: float, codes: Codes, edges: Indices
) -> tuple[Indices, Indices]:
    word_start = _extended(_EMPTY_HASH, _START_CODE)
    bare_start = max(_row(slots, word_start), UNKNOWN)
    # For a word up to each place, its best spelling so far: the score, the last piece, and where that starts.
    best, pieces, starts = (
        np.empty(len(codes) + 1),
        np.empty(len(codes) + 1, np.int64),
        np.empty(len(codes) + 1, np.int64),
    )
    rows, row_edges, count = np.empty(len(codes) + len(edges), np.int64), np.zeros(len(edges), np.int64), 0
    for word in range(len(edges) - 1):
        first, last = edges[word], edges[word + 1]
        whole = _row(slots, _hash(codes[first:last], word_start))
        if whole != _MISSING or last - first == 1:
            rows[count] = max(whole, UNKNOWN)
            row_edges[word + 1] = count = count + 1
            continue
        best[first] = unknown_score if bare_start == UNKNOWN else scores[bare_start]
        pieces[first], starts[first], hashed = bare_start, -1, word_start
        for end in range(first + 1, last + 1):
            hashed = _extended(hashed, codes[end - 1])
            pieces[end], starts[end] = _row(slots, hashed), -1
            best[end] = -np.inf if pieces[end] == _MISSING else scores[pieces[end]]
        for start in range(first, last):
            hashed = _EMPTY_HASH
            for end in range(start + 1, last + 1):
                hashed = _extended(hashed, codes[end - 1])
                row = _row(slots, hashed)
                if row != _MISSING:
                    score = scores[row] + best[start]
                elif end == start + 1:
                    row, score = UNKNOWN, unknown_score + best[start]
                else:
                    continue
                if score > best[end]:
                    best[end], pieces[end], starts[end] = score, row, start
        while last >= 0:  # from the word's end
            if pieces[last] != UNKNOWN or count == row_edges[word] or rows[count - 1] != UNKNOWN:
                rows[count], count = pieces[last], count + 1
            last = starts[last]
        for at in range((count - row_edges[word]) // 2):
            one, other = row_edges[word] + at, count - 1 - at
            rows[one], rows[other] = rows[other], rows[one]
        row_edges[word + 1] = count
    return rows[:count], row_edges
