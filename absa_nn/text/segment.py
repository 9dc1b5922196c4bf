"""Cuts a batch of texts into words and sentences, all at once, keeping each word's offsets in its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absa_nn.columns import NOWHERE, Places
from absa_nn.ragged import Indices, bounds, covered, rows_of, where
from absa_nn.text.characters import (
    ALPHABETIC,
    BLANK,
    JOINED,
    WORDLIKE,
    Kind,
    Kinds,
    any_of,
    codes_of,
    kinds_of,
)
from absa_nn.text.normalise import ENTITY, URL
from absa_nn.text.roles import Role
from absa_nn.text.words import REPLACEMENTS, Words

# Two patterns, since a search for one literal prefix is several times as fast as one for either.
_URL_TAIL = r"[!#-;=?-~]*[A-Za-z0-9/#=_-]"
_URLS = (re.compile(rf"https?://{_URL_TAIL}"), re.compile(rf"www\.(?<!\wwww\.){_URL_TAIL}"))

_APART = ~JOINED.ravel()
_STARTERS = WORDLIKE | any_of(Kind.OPENER)


@dataclass
class Segments:
    """W words in S sentences of N texts. Offsets count code points in the joined text, `words.text`."""

    text_starts: Indices  # (N + 1)
    words: Words
    kinds: Kinds  # (W) of each word's first character
    starts: Indices  # (W)
    ends: Indices  # (W)
    begins_sentence: NDArray[np.bool_]  # (W)
    sentence_words: Indices  # (S + 1)
    mention_words: Indices  # (M)

    def word_ranges(self, spans: Indices) -> tuple[Indices, Indices]:
        """For (M, 2) spans, the first word of each, and the word after its last."""
        return self.ends.searchsorted(spans[:, 0], "right"), self.starts.searchsorted(spans[:, 1])

    def texts_of(self, words: Indices) -> Indices:
        return rows_of(self.text_starts, self.starts[words])

    def spans(self, first: Indices, last: Indices) -> Indices:
        """(Q, 2): from one word to another, as spans of the joined text."""
        return np.array([self.starts[first], self.ends[last]]).T


def joined_spans(mentions: Places, text_starts: Indices) -> Indices:
    """(M, 2): the mentions, as spans of the joined text."""
    texts, starts, ends, _ = mentions
    shift = text_starts[texts]
    if ((starts < 0) | (starts >= ends) | (ends + shift >= text_starts[texts + 1])).any():
        raise ValueError("a mention or keyword must cover at least one character, within its text")
    return np.array([starts + shift, ends + shift]).T


def segment(texts: Sequence[str], entities: Places = NOWHERE) -> Segments:
    """Each mention in `entities` becomes one word, the same for all, so that no name sways its own score."""
    joined = "\n".join(["", *texts, ""])  # a blank at each end spares every edge case below
    text_starts = bounds(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) + 1
    codes = codes_of(joined)
    kinds = kinds_of(codes)
    urls = np.array([url.span() for urls in _URLS for url in urls.finditer(joined)], np.int64).reshape(-1, 2)
    mentions = joined_spans(entities, text_starts)
    if (mentions[1:, 0] < mentions[:-1, 1]).any():
        raise ValueError("a text's mentions must be in order, and must not overlap")

    starts, ends = _find_words(kinds, urls, mentions)
    words = Words(joined, codes, starts, ends, np.zeros(len(starts), np.uint8))
    mention_words = rows_of(starts, mentions[:, 0])
    words.replacements[rows_of(starts, urls[:, 0])] = REPLACEMENTS.index(URL)
    words.replacements[mention_words] = REPLACEMENTS.index(ENTITY)
    word_kinds = kinds.take(starts)
    begins = _find_sentences(kinds, word_kinds, words)
    return Segments(text_starts, words, word_kinds, starts, ends, begins[:-1], where(begins), mention_words)


def _find_words(kinds: Kinds, *whole: Indices) -> tuple[Indices, Indices]:
    """Each span in `whole` is one word; a later array's spans win where they overlap."""
    marks = where(kinds == Kind.APOSTROPHE.value)
    kinds[marks[ALPHABETIC.take(kinds[marks - 1]) & ALPHABETIC.take(kinds[marks + 1])]] = Kind.LETTER
    edge = _APART.take(kinds[:-1] * len(Kind) + kinds[1:])  # edge[i]: between i and i + 1
    for spans in whole:
        if len(spans):
            edge[covered(spans[:, 0], spans[:, 1] - 1)] = False
            edge[spans.ravel() - 1] = True
            kinds[spans[:, 0]] = Kind.CAPITAL
    edges = where(edge) + 1
    runs = where(~BLANK.take(kinds.take(edges)))
    return edges.take(runs), edges.take(runs + 1)


def _find_sentences(kinds: Kinds, word_kinds: Kinds, words: Words) -> NDArray[np.bool_]:
    """(W + 1): a sentence begins at a line's first word, and at the first real word after a stop.

    So closing quotes, emoticons and emoji stay with the sentence that they follow, and none is empty.
    """
    starts, following = words.starts, kinds.take(words.ends)
    stops = where(word_kinds == Kind.STOP.value)
    is_dot = (words.codes[starts[stops]] == ord(".")) & (words.ends[stops] - starts[stops] == 1)
    goes_on = is_dot & (following[stops] == Kind.LETTER.value)
    before = stops - 1
    doubtful = where(is_dot & (before >= 0))
    goes_on[doubtful] |= words.traits.roles.take(before[doubtful]) == Role.ABBREVIATION.value

    opening_quote = BLANK.take(kinds.take(starts - 1)) & (following == Kind.CAPITAL.value)
    starters = where(np.concatenate([_STARTERS.take(word_kinds) | opening_quote, [True]]))
    begins = np.zeros(len(words) + 1, np.bool_)
    begins[starters[starters.searchsorted(stops[~goes_on], "right")]] = True
    line_starts = starts.searchsorted(where(kinds == Kind.NEWLINE.value))
    # A stop at the end of one line, or text, must not cut the next after its leading symbols.
    begins[starters[starters.searchsorted(line_starts)]] = False
    begins[line_starts] = True
    return begins
