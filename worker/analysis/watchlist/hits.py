"""The places where phrases were found in a batch's joined text, a column a field."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import Indices

Mask = NDArray[np.bool_]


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
