"""Which entity an opinion is about, after the scope rules of GTI at TASS 2016.

A sentence that names one entity is wholly about it. One that names several is cut between them, at
punctuation or a conjunction. Entities with no other word between them share one scope.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from absa_nn.normalise import fold
from absa_nn.results import Polarity
from absa_nn.segment import Segments

_JOINING = frozenset(", ， 、 & / + and or nor y e o ni et ou en of und ve и или و 和 与 跟 及".split())
# Where a clause ends, the surest signs first.
_BREAKS = (
    frozenset(
        "; ； but whereas while although though however yet unlike pero mientras aunque sino "
        "mais tandis maar terwijl aber ama fakat ancak но зато однако لكن ولكن بينما 但 而 却".split()
    ),
    frozenset(", ， ، : ： - -- – — (".split()),
    frozenset("and y et en und ve и а".split()),
)


class Named(NamedTuple):
    """A mention, by its word's place in the batch."""

    word: int
    entity: str


def clause_cuts(segments: Segments, named: Sequence[Named]) -> list[int]:
    """The words at which a sentence turns from one entity to another."""
    words, begins_sentence, cuts = segments.words, segments.begins_sentence, []
    for (left, one), (right, other) in pairwise(named):
        if one == other or begins_sentence[left + 1 : right + 1].any() or are_joined(words, left, right):
            continue
        between = [fold(word) for word in words[left + 1 : right]]
        for signs in _BREAKS:
            if found := [place for place, word in enumerate(between, left + 1) if word in signs]:
                cuts.append(found[-1] + 1)
                break
    return cuts


class Scopes:
    """The entities of one post that has several."""

    def __init__(
        self,
        words: Sequence[str],
        named: Sequence[Named],
        subject: str | None,
        towards: Mapping[str, Polarity],
    ) -> None:
        self._subject, self._towards = subject, towards
        self._starts: list[int] = []  # of each group of mentions with no other word between them
        self._groups: list[dict[str, None]] = []
        for at, (word, entity) in enumerate(named):
            if not at or not are_joined(words, named[at - 1].word, word):
                self._starts.append(word)
                self._groups.append({})
            self._groups[-1][entity] = None

    def owners(self, first_word: int, end_word: int, polarity: Polarity) -> list[str]:
        """The entities of an opinion in a clause."""
        first, end = bisect_left(self._starts, first_word), bisect_left(self._starts, end_word)
        if groups := self._groups[first:end]:
            # "A is better than B" has no break, so the opinion goes to the side that it agrees with.
            agreeing = (group for group in groups if any(self._towards[name] == polarity for name in group))
            group = next(agreeing, groups[0])
            # In "unlike A, B is great" the comma only looks like a list's.
            against = {"positive": "negative", "negative": "positive"}.get(polarity)
            return [name for name in group if self._towards[name] != against] or list(group)
        if self._subject is not None:
            return [self._subject]  # a review that names a rival in passing stays on its subject
        return list(self._groups[max(first - 1, 0)])


def are_joined(words: Sequence[str], left: int, right: int) -> bool:
    """As in "A B", "A, B" and "A, and B"."""
    return right - left <= 3 and all(fold(word) in _JOINING for word in words[left + 1 : right])
