"""The posts that rank highest, out of any number."""

import math
import re
from operator import itemgetter
from typing import Generic, TypeVar

Item = TypeVar("Item")

_TRIMMINGS = re.compile(r"^RT\b|@\w+:?|https?://\S+|\s+")


class Top(Generic[Item]):
    """A text is kept once, even if reposted with other handles and links. Of equals, the earlier wins."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[str, tuple[float, Item]] = {}
        self._floor = -math.inf if size else math.inf

    def offer(self, text: str, rank: float, item: Item) -> None:
        if rank <= self._floor:
            return
        gist = _TRIMMINGS.sub("", text).casefold()
        if gist not in self._held or rank > self._held[gist][0]:
            self._held[gist] = rank, item
            if len(self._held) >= 2 * self._size:
                self._held = dict(sorted(self._held.items(), key=lambda held: -held[1][0])[: self._size])
                self._floor = min(rank for rank, _ in self._held.values())

    def items(self) -> list[Item]:
        """The highest first."""
        ranked = sorted(self._held.values(), key=itemgetter(0), reverse=True)
        return [item for _, item in ranked[: self._size]]
