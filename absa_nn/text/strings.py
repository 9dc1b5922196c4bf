"""Many short strings end to end, as code points: an object for each would cost more than the network does.

A rule that few strings need stays plain Python: arrays pick those that it may change, for `rewritten`.
Shapes: N strings of C code points in all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, bounds, where
from absa_nn.text.characters import Codes, codes_of

Flags = NDArray[np.bool_]


class Strings(NamedTuple):
    codes: Codes
    edges: Indices  # (N + 1)

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        return cls(codes_of("".join(strings)), bounds(map(len, strings)))

    @classmethod
    def between(cls, codes: Codes, starts: Indices, ends: Indices) -> "Strings":
        return cls(*_gathered(codes, starts, ends))

    @property
    def starts(self) -> Indices:
        return self.edges[:-1]

    @property
    def ends(self) -> Indices:
        return self.edges[1:]

    @property
    def lengths(self) -> Indices:
        return self.ends - self.starts

    def tolist(self) -> list[str]:
        text, edges = self.codes.tobytes().decode("utf-32-le", "surrogatepass"), self.edges.tolist()
        return list(map(text.__getitem__, map(slice, edges, edges[1:])))

    def take(self, rows: Indices) -> "Strings":
        return Strings.between(self.codes, self.edges[rows], self.ends[rows])

    def having(self, flags: Flags) -> Flags:
        """(N) whether any of each one's (C) flags is set."""
        return _any(flags, self.edges)

    def tripled(self) -> Flags:
        """(C) set at the third of equal characters in a row."""
        flags, same = np.zeros(len(self.codes), np.bool_), self.codes[1:] == self.codes[:-1]
        flags[2:] = same[1:] & same[:-1]
        return flags

    def replaced(self, rows: Indices, strings: Sequence[str]) -> "Strings":
        if not strings:
            return self
        new, starts, ends = Strings.of(strings), self.starts.copy(), self.ends.copy()
        starts[rows], ends[rows] = new.starts + len(self.codes), new.ends + len(self.codes)
        return Strings.between(np.concatenate([self.codes, new.codes]), starts, ends)

    def rewritten(self, chosen: Flags, rule: Callable[[str], str]) -> "Strings":
        rows = where(chosen)
        return self.replaced(rows, list(map(rule, self.take(rows).tolist()))) if len(rows) else self

    def lowered(self, rule: Callable[[str], str]) -> "Strings":
        """By a rule that only puts ASCII in lower case, the grave accent aside."""
        codes, is_other = _lowered(*self)
        return Strings(codes, self.edges).rewritten(is_other, rule)

    def split(self, is_gap: Flags) -> tuple["Strings", Indices]:
        """The runs between (C) gaps, and (N + 1) where each string's start."""
        codes, edges, firsts = _split(*self, is_gap)
        return Strings(codes, edges), firsts


@compiled
def _gathered(values: Codes, starts: Indices, ends: Indices) -> tuple[Codes, Indices]:
    """(N) ranges of the values end to end, and their (N + 1) bounds."""
    edges = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        edges[row + 1] = edges[row] + ends[row] - starts[row]
    out = np.empty(edges[-1], np.uint32)
    for row in range(len(starts)):
        source, target = starts[row], edges[row]
        while target < edges[row + 1]:  # a `for` would be set up for long runs
            out[target], source, target = values[source], source + 1, target + 1
    return out, edges


@compiled
def _any(flags: Flags, edges: Indices) -> Flags:
    found, row = np.zeros(len(edges) - 1, np.bool_), 0
    for at in range(len(flags)):
        if flags[at]:
            while edges[row + 1] <= at:
                row += 1
            found[row] = True
    return found


@compiled
def _lowered(codes: Codes, edges: Indices) -> tuple[Codes, Flags]:
    """With (N) whether each has more than plain ASCII."""
    is_other = np.empty(len(codes), np.bool_)
    lowered = np.empty(len(codes), np.uint32)
    for at, code in enumerate(codes):
        is_other[at] = (code > 127) | (code == ord("`"))
        lowered[at] = code + 32 * ((code >= ord("A")) & (code <= ord("Z")))
    return lowered, _any(is_other, edges)


@compiled
def _split(codes: Codes, edges: Indices, is_gap: Flags) -> tuple[Codes, Indices, Indices]:
    kept, cuts = np.empty(len(codes), np.uint32), np.zeros(len(codes) + 1, np.int64)
    firsts, size, runs = np.zeros(len(edges), np.int64), 0, 0
    for row in range(len(edges) - 1):
        for at in range(edges[row], edges[row + 1]):
            if not is_gap[at]:
                runs += at == edges[row] or is_gap[at - 1]
                kept[size] = codes[at]
                cuts[runs] = size = size + 1
        firsts[row + 1] = runs
    return kept[:size], cuts[: runs + 1], firsts
