"""MMSEG in its complex mode: cuts a run of Chinese characters into words."""

import math
from collections.abc import Iterator, Mapping

Chunk = tuple[str, ...]  # three words in a row, or fewer at the end of the run


class Mmseg:
    def __init__(self, frequencies: Mapping[str, int]) -> None:
        """Only the frequencies of one-character words matter. Any character may be a word."""
        self.frequencies = frequencies
        self._longest: dict[str, int] = {}  # by a word's first two characters
        for word in frequencies:
            self._longest[word[:2]] = max(len(word), self._longest.get(word[:2], 0))

    def cut(self, run: str) -> list[str]:
        candidates = [self._words_at(run, start) for start in range(len(run))]
        words, start = [], 0
        while start < len(run):
            words.append(max(_chunks(candidates, start, 3), key=self._merit)[0])
            start += len(words[-1])
        return words

    def _words_at(self, run: str, start: int) -> list[str]:
        """Longest first, so that it wins where all four rules tie."""
        last = min(len(run), start + self._longest.get(run[start : start + 2], 1))
        longer = (run[start:end] for end in range(last, start + 1, -1))
        return [*(word for word in longer if word in self.frequencies), run[start]]

    def _merit(self, chunk: Chunk) -> tuple[int, ...]:
        """The four rules. Each only breaks the ties of those before it, which lets all be whole numbers."""
        return (
            sum(map(len, chunk)),  # 1. the longest chunk
            -len(chunk),  # 2. the longest words on average
            -sum(len(word) ** 2 for word in chunk),  # 3. the least variance of their lengths
            # 4. the most morphemic freedom: the sum of the log-frequencies of its one-character words
            math.prod(self.frequencies.get(word, 1) for word in chunk if len(word) == 1),
        )


def _chunks(candidates: list[list[str]], start: int, size: int) -> Iterator[Chunk]:
    if not size or start == len(candidates):
        yield ()
        return
    for word in candidates[start]:
        for rest in _chunks(candidates, start + len(word), size - 1):
            yield word, *rest
