"""Cuts sentences into clauses, at punctuation and conjunctions.

Shapes: W words, C clauses, Q opinions.
"""

import numpy as np

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices
from absa_nn.text.characters import Codes, Kind, Kinds, any_of
from absa_nn.text.roles import Role, Roles
from absa_nn.text.segment import Segments
from absa_nn.text.strings import Flags

# A word counts 2, and a character of Chinese or Japanese 1.
_SIZES = np.array([2, 1, 2, 1, 0, 0, 0, 0, 2])  # by role
ONE_WORD = 2
LEAST_QUOTED = 6  # a shorter clause is quoted with its neighbour
LEAST_JOINED = 8  # on each side of "and", which otherwise joins two things rather than two clauses
_OPENS = any_of(Kind.LETTER, Kind.CAPITAL, Kind.IDEOGRAPH, Kind.TAG, Kind.OPENER)


class Clauses:
    def __init__(self, segments: Segments) -> None:
        self.segments = segments
        self.roles = roles = segments.words.traits.roles  # (W)
        codes, starts, ends = segments.words.codes, segments.starts, segments.ends
        begins = _at_pauses(codes, starts, ends, segments.kinds, roles, segments.begins_sentence)
        # (W + 1) the size of all the words before, (C + 1) each clause's first word, (W) each word's clause
        self._sizes, self.words, self.of_words = _at_conjunctions(roles, begins)

    def size(self, first: Indices, end: Indices) -> Indices:
        sizes: Indices = self._sizes[end] - self._sizes[first]
        return sizes

    def around(
        self, first: Indices, last: Indices, floor: Indices, ceiling: Indices
    ) -> tuple[Indices, Indices]:
        """Widen (Q) ranges of words to whole clauses, within the words from `floor` to before `ceiling`."""
        own = self.words, self.of_words, self._sizes
        floor, ceiling = _with_neighbour(
            *own, self.segments.words.codes, self.segments.starts, floor, ceiling
        )
        return _around(*own, self.roles, first, last, floor, ceiling)


@compiled
def _at_pauses(
    codes: Codes, starts: Indices, ends: Indices, kinds: Kinds, roles: Roles, begins_sentence: Flags
) -> Flags:
    """(W + 1) the first real word after each. The marks in "1,200", "5:30" and "check-in" are no pauses."""
    begins, has_paused = np.ones(len(roles) + 1, np.bool_), False
    for word, role in enumerate(roles):
        opens = begins_sentence[word] | (has_paused & _OPENS[kinds[word]])
        begins[word], has_paused = opens | (role == Role.CONTRAST), has_paused & (not opens)
        if role == Role.PAUSE:
            before, mark, after = codes[starts[word] - 1], codes[starts[word]], codes[ends[word]]
            is_tight = before > ord(" ") and after > ord(" ") and ends[word] - starts[word] == 1
            has_paused |= not (is_tight and mark < 128 and (mark == ord("-") or after <= ord("9")))
        elif role == Role.CHARACTER and word and roles[word - 1] == role:
            # Chinese and Japanese writers often put a space for a comma.
            begins[word] |= starts[word] > ends[word - 1]
    return begins


@compiled
def _at_conjunctions(roles: Roles, begins: Flags) -> tuple[Indices, Indices, Indices]:
    sizes, edges = np.zeros(len(roles) + 1, np.int64), np.empty(len(roles) + 1, np.int64)
    for word, role in enumerate(roles):
        sizes[word + 1] = sizes[word] + _SIZES[role]
    of_words, count, first, end = np.empty(len(roles), np.int64), 0, 0, 0
    for word, role in enumerate(roles):
        first, is_cut = word if begins[word] else first, begins[word]
        if role == Role.JOINING:
            while end <= word or not begins[end]:
                end = max(end, word) + 1
            is_cut |= min(sizes[word] - sizes[first], sizes[end] - sizes[word]) >= LEAST_JOINED
        edges[count] = word
        count += is_cut
        of_words[word] = count - 1
    edges[count] = len(roles)
    return sizes, edges[: count + 1], of_words


@compiled
def _with_neighbour(
    edges: Indices, of_words: Indices, sizes: Indices, codes: Codes, starts: Indices, floors: Indices,
    ceilings: Indices,
) -> tuple[Indices, Indices]:  # fmt: skip
    """A one-word sentence ("Ridiculous.") takes in the clause before it, or else after, on its line."""
    floors, ceilings = floors.copy(), ceilings.copy()
    for row, (floor, ceiling) in enumerate(zip(floors, ceilings)):  # noqa: B905
        if sizes[ceiling] - sizes[floor] <= ONE_WORD:
            earlier = edges[of_words[floor - 1]]
            if not _begins_line(codes, starts, floor) and sizes[floor] > sizes[earlier]:
                floors[row] = earlier
            elif not _begins_line(codes, starts, ceiling):
                ceilings[row] = edges[of_words[ceiling] + 1]
    return floors, ceilings


@compiled
def _begins_line(codes: Codes, starts: Indices, word: int) -> bool:
    begins = word == 0 or word == len(starts)
    if not begins:
        for code in codes[starts[word - 1] : starts[word]]:
            begins |= code == ord("\n")
    return begins


@compiled
def _around(
    edges: Indices, of_words: Indices, sizes: Indices, roles: Roles, firsts: Indices, lasts: Indices,
    floors: Indices, ceilings: Indices,
) -> tuple[Indices, Indices]:  # fmt: skip
    firsts, lasts = firsts.copy(), lasts.copy()
    for row in range(len(firsts)):
        floor, ceiling = floors[row], ceilings[row]
        start, end = max(edges[of_words[firsts[row]]], floor), min(edges[of_words[lasts[row]] + 1], ceiling)
        # "Great pasta, but..." is not quoted with what goes against it, unless it is a lone word.
        for least, crosses in (LEAST_QUOTED, False), (LEAST_QUOTED, False), (ONE_WORD + 1, True):
            if sizes[end] - sizes[start] < least:
                if end < ceiling and (crosses or roles[end] != Role.CONTRAST):
                    end = min(edges[of_words[end] + 1], ceiling)
                elif start > floor and (crosses or roles[start] != Role.CONTRAST):
                    start = max(edges[of_words[start - 1]], floor)
        # Only words and emoji have a size, so this drops the rest from both ends.
        if sizes[end] > sizes[start]:
            while sizes[start + 1] == sizes[start]:
                start += 1
            while sizes[end - 1] == sizes[end]:
                end -= 1
            firsts[row], lasts[row] = start, end - 1
    return firsts, lasts
