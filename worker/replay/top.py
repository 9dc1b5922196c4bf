"""The posts that rank highest, out of any number."""

import math
from operator import itemgetter
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Top(Generic[Item]):
    """A text is kept once, however often it was reposted. Of equals, the earlier wins."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[str, tuple[float, Item]] = {}
        self._floor = -math.inf if size else math.inf

    def offer(self, text: str, rank: float, item: Item) -> None:
        if rank > self._floor and (text not in self._held or rank > self._held[text][0]):
            self._held[text] = rank, item
            if len(self._held) >= 2 * self._size:
                self._held = dict(sorted(self._held.items(), key=lambda held: -held[1][0])[: self._size])
                self._floor = min(rank for rank, _ in self._held.values())

    def items(self) -> list[Item]:
        """The highest first."""
        return [item for _, item in sorted(self._held.values(), key=itemgetter(0), reverse=True)][
            : self._size
        ]
