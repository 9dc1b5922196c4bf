"""Cuts a batch of texts into words and sentences, all at once, keeping each word's offsets in its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from absa_nn.columns import NOWHERE, Places
from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, bounds, rows_of, where
from absa_nn.text.characters import (
    ALPHABETIC,
    BLANK,
    JOINED,
    WORDLIKE,
    Codes,
    Kind,
    Kinds,
    any_of,
    codes_of,
    kinds_of,
)
from absa_nn.text.normalise import ENTITY, URL
from absa_nn.text.roles import Role, Roles
from absa_nn.text.strings import Flags
from absa_nn.text.words import REPLACEMENTS, Words

# Two patterns, since a search for one literal prefix is several times as fast as one for either.
_URL_TAIL = r"[!#-;=?-~]*[A-Za-z0-9/#=_-]"
_URLS = (re.compile(rf"https?://{_URL_TAIL}"), re.compile(rf"www\.(?<!\wwww\.){_URL_TAIL}"))

_APART = ~JOINED
_STARTERS = WORDLIKE | any_of(Kind.OPENER)


@dataclass
class Segments:
    """W words in S sentences of N texts. Offsets count code points in the joined text, `words.text`."""

    text_starts: Indices  # (N + 1)
    words: Words
    kinds: Kinds  # (W) of each word's first character
    starts: Indices  # (W)
    ends: Indices  # (W)
    begins_sentence: Flags  # (W)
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
    return np.stack([starts + shift, ends + shift], 1)


def segment(texts: Sequence[str], entities: Places = NOWHERE) -> Segments:
    """Each mention in `entities` becomes one word, the same for all, so that no name sways its own score."""
    joined = "\n".join(["", *texts, ""])  # a blank at each end spares every edge case below
    text_starts = bounds(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) + 1
    codes = codes_of(joined)
    kinds = kinds_of(codes)
    found = chain.from_iterable(urls.finditer(joined) for urls in _URLS)
    urls = np.fromiter(chain.from_iterable(map(re.Match.span, found)), np.int64).reshape(-1, 2)
    mentions = joined_spans(entities, text_starts)
    if (mentions[1:, 0] < mentions[:-1, 1]).any():
        raise ValueError("a text's mentions must be in order, and must not overlap")

    starts, ends, word_kinds, url_words, mention_words = _find_words(kinds, urls, mentions)
    words = Words(joined, codes, starts, ends, np.zeros(len(starts), np.uint8))
    words.replacements[url_words] = REPLACEMENTS.index(URL)
    words.replacements[mention_words] = REPLACEMENTS.index(ENTITY)
    newlines = where(kinds == Kind.NEWLINE.value)
    begins = _find_sentences(codes, kinds, starts, ends, words.traits.roles, newlines)
    return Segments(text_starts, words, word_kinds, starts, ends, begins[:-1], where(begins), mention_words)


@compiled
def _find_words(
    kinds: Kinds, urls: Indices, mentions: Indices
) -> tuple[Indices, Indices, Kinds, Indices, Indices]:
    """Their starts, ends and kinds, and which are the URLs and mentions. A mention wins over a URL."""
    is_edge = np.zeros(len(kinds), np.bool_)  # before each character
    for at in range(1, len(kinds)):
        if kinds[at] == Kind.APOSTROPHE and ALPHABETIC[kinds[at - 1]] and ALPHABETIC[kinds[at + 1]]:
            kinds[at] = Kind.LETTER
        is_edge[at] = _APART[kinds[at - 1], kinds[at]]
    for spans in (urls, mentions):
        for span in range(len(spans)):
            is_edge[spans[span, 0] : spans[span, 1]] = False
        for span in range(len(spans)):
            is_edge[spans[span, 0]] = is_edge[spans[span, 1]] = True
            kinds[spans[span, 0]] = Kind.CAPITAL
    # Each is written whether or not it counts, since no branch could be predicted.
    edges, count = np.empty(len(kinds) + 1, np.uint32), np.uint64(0)
    for at in range(len(kinds)):
        edges[count], count = at, count + np.uint64(is_edge[at])
    starts, ends, words = np.empty(count, np.int64), np.empty(count, np.int64), 0
    word_kinds = np.empty(count, np.uint8)
    for run in range(np.int64(count) - 1):
        starts[words], ends[words], word_kinds[words] = edges[run], edges[run + 1], kinds[edges[run]]
        words += not BLANK[kinds[edges[run]]]
    starts = starts[:words]
    return starts, ends[:words], word_kinds[:words], _words_at(starts, urls), _words_at(starts, mentions)


@compiled
def _words_at(starts: Indices, spans: Indices) -> Indices:
    """Where (M, 2) spans begin. They are in order, but for a fresh start with each pattern."""
    found, word = np.empty(len(spans), np.int64), 0
    for span in range(len(spans)):
        if starts[word] > spans[span, 0]:
            word = 0
        while word + 1 < len(starts) and starts[word + 1] <= spans[span, 0]:
            word += 1
        found[span] = word
    return found


@compiled
def _find_sentences(
    codes: Codes, kinds: Kinds, starts: Indices, ends: Indices, roles: Roles, newlines: Indices
) -> Flags:
    """(W + 1): a sentence begins at a line's first word, and at the first real word after a stop.

    So closing quotes, emoticons and emoji stay with the sentence that they follow, and none is empty.
    """
    begins, line = np.ones(len(starts) + 1, np.bool_), 0
    has_word = has_stopped = False  # the line so far, and the sentence
    for word, start in enumerate(starts):
        begins[word], kind, following = False, kinds[start], kinds[ends[word]]
        while newlines[line] < start:
            begins[word], has_word, line = True, False, line + 1
        if _STARTERS[kind] or (following == Kind.CAPITAL and BLANK[kinds[start - 1]]):  # an opening quote
            begins[word] |= has_word & has_stopped
            has_word, has_stopped = True, False
        if kind == Kind.STOP:
            is_dot = codes[start] == ord(".") and ends[word] - start == 1
            is_abbreviated = word > 0 and roles[word - 1] == Role.ABBREVIATION
            has_stopped |= not (is_dot and (following == Kind.LETTER or is_abbreviated))
    return begins
