"""Cuts sentences into clauses, at punctuation and conjunctions.

Shapes: W words, C clauses, Q opinions.
"""

import numpy as np

from absa_nn.ragged import Indices, bounds, where
from absa_nn.text.characters import Kind, any_of
from absa_nn.text.roles import Role, Roles
from absa_nn.text.segment import Segments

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
        self._sizes = sizes = bounds(_SIZES.take(roles))  # (W + 1) of all the words before
        begins = np.append(segments.begins_sentence, True)  # (W + 1)
        begins[_after_pauses(segments, roles)] = True
        begins[where(roles == Role.CONTRAST.value)] = True
        edges, joining = where(begins), where(roles == Role.JOINING.value)
        after = edges.searchsorted(joining, "right")
        shorter = np.minimum(sizes[joining] - sizes[edges[after - 1]], sizes[edges[after]] - sizes[joining])
        begins[joining[shorter >= LEAST_JOINED]] = True
        self.words = where(begins)  # (C + 1) each clause's first word
        self.of_words = np.arange(len(self.words) - 1).repeat(np.diff(self.words))  # (W)

    def size(self, first: Indices, end: Indices) -> Indices:
        sizes: Indices = self._sizes[end] - self._sizes[first]
        return sizes

    def around(
        self, first: Indices, last: Indices, floor: Indices, ceiling: Indices
    ) -> tuple[Indices, Indices]:
        """Widen (Q) ranges of words to whole clauses, within the words from `floor` to before `ceiling`."""
        edges, roles = self.words, self.roles
        floor, ceiling = self._with_neighbour(floor, ceiling)
        start = np.maximum(edges[self.of_words[first]], floor)
        end = np.minimum(edges[self.of_words[last] + 1], ceiling)
        # "Great pasta, but..." is not quoted with what goes against it, unless it is a lone word.
        for least, crosses in (LEAST_QUOTED, False), (LEAST_QUOTED, False), (ONE_WORD + 1, True):
            if not len(short := where((self.size(start, end) < least) & (end - start < ceiling - floor))):
                break
            own_start, own_end = start[short], end[short]
            contrasts = (roles.take(at, mode="clip") == Role.CONTRAST.value for at in (own_start, own_end))
            is_contrast, is_contrasted = (each & (not crosses) for each in contrasts)
            on = (own_end < ceiling[short]) & ~is_contrasted
            back = ~on & (own_start > floor[short]) & ~is_contrast
            end[short[on]] = np.minimum(edges[self.of_words[own_end[on]] + 1], ceiling[short[on]])
            start[short[back]] = np.maximum(edges[self.of_words[own_start[back] - 1]], floor[short[back]])
        # Only words and emoji have a size, so this drops the rest from both ends.
        sizes = self._sizes
        start, end = sizes.searchsorted(sizes[start], "right") - 1, sizes.searchsorted(sizes[end]) - 1
        return np.where(start <= end, start, first), np.where(start <= end, end, last)

    def _with_neighbour(self, floor: Indices, ceiling: Indices) -> tuple[Indices, Indices]:
        """A one-word sentence ("Ridiculous.") takes in the clause before it, or else after, on its line."""
        if not len(lone := where(self.size(floor, ceiling) <= ONE_WORD)):
            return floor, ceiling
        segments, edges, floor, ceiling = self.segments, self.words, floor.copy(), ceiling.copy()
        begins_line = np.zeros(len(self.roles) + 1, np.bool_)
        begins_line[segments.starts.searchsorted(where(segments.words.codes == ord("\n")))] = True
        earlier = edges[self.of_words[floor[lone] - 1]]
        back = ~begins_line[floor[lone]] & (self.size(earlier, floor[lone]) > 0)
        on = lone[~back & ~begins_line[ceiling[lone]]]
        floor[lone[back]], ceiling[on] = earlier[back], edges[self.of_words[ceiling[on]] + 1]
        return floor, ceiling


def _after_pauses(segments: Segments, roles: Roles) -> Indices:
    """The first real word after each. The marks in "1,200", "5:30" and "check-in" are no pauses."""
    starts, ends, codes = segments.starts, segments.ends, segments.words.codes
    marks = where(roles == Role.PAUSE.value)
    before, mark, after = (codes.take(at) for at in (starts[marks] - 1, starts[marks], ends[marks]))
    is_tight = (before > ord(" ")) & (after > ord(" ")) & (ends[marks] - starts[marks] == 1)
    pauses = marks[~(is_tight & (mark < 128) & ((mark == ord("-")) | (after <= ord("9"))))]
    # Chinese and Japanese writers often put a space for a comma.
    characters = where(roles[:-1] == Role.CHARACTER.value)
    spaced = characters[
        (starts[characters + 1] > ends[characters]) & (roles[characters + 1] == roles[characters])
    ]
    openers = where(np.append(_OPENS.take(segments.kinds) | segments.begins_sentence, True))
    return np.concatenate([openers[openers.searchsorted(pauses, "right")], spaced + 1])
