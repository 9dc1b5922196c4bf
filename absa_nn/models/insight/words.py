"""Text as INSIGHT-1 reads it: lower-cased whole words, from a closed vocabulary."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from absa_nn.ragged import Indices, bounds, covered
from absa_nn.text.characters import Kind
from absa_nn.text.mmseg import Mmseg
from absa_nn.text.segment import Segments, segment

PADDING, UNKNOWN, FIRST_WORD = range(3)  # rows of an embedding table


class Sentences(NamedTuple):
    """S sentences, as ranges of one run of token ids."""

    ids: Indices
    starts: Indices  # (S)
    lengths: Indices  # (S)

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        edges = bounds(map(len, rows))
        return cls(np.array([token for row in rows for token in row], np.int64), edges[:-1], np.diff(edges))

    def take(self, rows: Indices | slice) -> "Sentences":
        return Sentences(self.ids, self.starts[rows], self.lengths[rows])

    def flat(self) -> Indices:
        return self.ids[covered(self.starts, self.starts + self.lengths)]

    def padded(self, length: int) -> Indices:
        """(S, length)"""
        rows = np.full((len(self.starts), length), PADDING)
        rows[np.arange(length) < self.lengths[:, None]] = self.flat()
        return rows


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.rows = {word: row for row, word in enumerate(words, FIRST_WORD)}

    def __len__(self) -> int:
        return FIRST_WORD + len(self.rows)

    def ids(self, words: Iterable[str]) -> list[int]:
        return [self.rows.get(word, UNKNOWN) for word in words]

    def encode_aspects(self, aspects: Iterable[str]) -> Indices:
        """(Q, K): the known tokens of each aspect, padded."""
        known = ([self.rows[token] for token in aspect_tokens(a) if token in self.rows] for a in aspects)
        tokens = Sentences.of(list(known))
        return tokens.padded(tokens.lengths.max(initial=1))


def aspect_tokens(aspect: str) -> list[str]:
    """FOOD#STYLE_OPTIONS is food, style and options."""
    return re.findall(r"[^\W_]+", aspect.lower())


def tokenise(segments: Segments, chinese: Mmseg) -> tuple[list[str], Indices]:
    """The tokens, and the first word of each. The segmenter makes a word of each Chinese character."""
    words = list(segments.words)
    begins_token = np.ones(len(words), np.bool_)
    is_chinese = segments.kinds == Kind.IDEOGRAPH
    carries_on = is_chinese[1:] & is_chinese[:-1] & (segments.starts[1:] == segments.ends[:-1])
    runs = np.flatnonzero(np.diff(carries_on, prepend=False, append=False)).reshape(-1, 2)
    tokens = [word.lower() for word in words]
    for first, last in runs.tolist():
        cut = chinese.cut("".join(word[0] for word in words[first : last + 1]))
        begins_token[first : last + 1] = False
        for at, token in zip(accumulate(map(len, cut), initial=first), cut, strict=False):
            begins_token[at], tokens[at] = True, token
    first_words = np.flatnonzero(begins_token)
    return [tokens[at] for at in first_words.tolist()], first_words


def tokenise_whole(texts: Sequence[str], chinese: Mmseg, limit: int) -> list[list[str]]:
    """As the paper trains: each text is one sentence, cut off at `limit` tokens."""
    segments = segment(texts)
    tokens, first_words = tokenise(segments, chinese)
    edges = np.searchsorted(segments.starts[first_words], segments.text_starts).tolist()
    return [tokens[first:end][:limit] for first, end in pairwise(edges)]
