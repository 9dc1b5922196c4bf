"""Cuts a batch of texts into words and sentences, all at once, keeping each word's place in its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absa_nn.characters import ALPHABETIC, BLANK, JOINED, WORDLIKE, Kind, Kinds, any_of, kinds_of
from absa_nn.normalise import ENTITY, URL
from absa_nn.ragged import Indices, bounds, covered
from absa_nn.results import Mention

# Two patterns, since a search for one literal prefix is several times as fast as one for either.
_URL_TAIL = r"[!#-;=?-~]*[A-Za-z0-9/#=_-]"
_URLS = (re.compile(rf"https?://{_URL_TAIL}"), re.compile(rf"www\.(?<!\wwww\.){_URL_TAIL}"))

# A full stop after one of these ends no sentence. Words that also end sentences ("no", "etc") stay out.
_ABBREVIATED = frozenset(
    "mr mrs ms dr prof st vs approx incl ave blvd jr sr sra srta dra avda ej aprox mme "
    "mlle bijv evt ca dhr mevr sn vb ул руб тыс т г им др напр".split()
)
_STARTERS = WORDLIKE | any_of(Kind.OPENER)


@dataclass
class Segments:
    """W words in S sentences of N texts. Places count code points in `joined`."""

    joined: str
    text_starts: Indices  # (N + 1)
    words: list[str]  # as written, but for URLs and entities, which are placeholders
    kinds: Kinds  # (W) of each word's first character
    starts: Indices  # (W)
    ends: Indices  # (W)
    begins_sentence: NDArray[np.bool_]  # (W)
    mentions: Indices  # (M, 2) the entities' places

    def word_ranges(self, places: Indices) -> tuple[Indices, Indices]:
        """For (M, 2) spans, the first word of each, and the word after its last."""
        return np.searchsorted(self.ends, places[:, 0], "right"), np.searchsorted(self.starts, places[:, 1])

    def texts_of(self, words: Indices) -> Indices:
        return np.searchsorted(self.text_starts, self.starts[words], "right") - 1


def places_of(mentions: Sequence[Sequence[Mention]], text_starts: Indices) -> Indices:
    """(M, 2): each text's mentions, as spans of the joined text."""
    spans = [edge for found in mentions for mention in found for edge in mention[1:]]
    texts = np.repeat(np.arange(len(mentions)), list(map(len, mentions)))
    places = np.array(spans, np.int64).reshape(-1, 2) + text_starts[texts, None]
    starts, ends = places.T
    if ((starts < text_starts[texts]) | (starts >= ends) | (ends >= text_starts[texts + 1])).any():
        raise ValueError("a mention or keyword must cover at least one character, within its text")
    return places


def segment(texts: Sequence[str], entities: Sequence[Sequence[Mention]] = ()) -> Segments:
    """Each mention in `entities` becomes one word, the same for all, so that no name sways its own score."""
    joined = "\n" + "\n".join(texts) + "\n"  # the blank at each end spares every edge case below
    text_starts = bounds(len(text) + 1 for text in texts) + 1
    kinds = kinds_of(joined)
    urls = np.array([url.span() for urls in _URLS for url in urls.finditer(joined)], np.int64).reshape(-1, 2)
    mentions = places_of(entities, text_starts)

    starts, ends = _find_words(kinds, urls, mentions)
    words = [joined[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    for placeholder, spans in ((URL, urls), (ENTITY, mentions)):
        for word in np.searchsorted(starts, spans[:, 0], "right").tolist():
            words[word - 1] = placeholder
    begins_sentence = _find_sentences(kinds, words, starts, ends)
    return Segments(joined, text_starts, words, kinds[starts], starts, ends, begins_sentence, mentions)


def _find_words(kinds: Kinds, *whole: Indices) -> tuple[Indices, Indices]:
    """Each span in `whole` is one word; a later array's spans win where they overlap."""
    marks = np.flatnonzero(kinds == Kind.APOSTROPHE)
    kinds[marks[ALPHABETIC[kinds[marks - 1]] & ALPHABETIC[kinds[marks + 1]]]] = Kind.LETTER
    edge = ~JOINED.ravel().take(kinds[:-1] * len(Kind) + kinds[1:])  # edge[i]: between i and i + 1
    for spans in whole:
        if len(spans):
            edge[covered(spans[:, 0], spans[:, 1] - 1)] = False
            edge[spans.ravel() - 1] = True
            kinds[spans[:, 0]] = Kind.CAPITAL
    edges = np.flatnonzero(edge) + 1
    runs = np.flatnonzero(~BLANK.take(kinds[edges]))
    return edges[runs], edges[runs + 1]


def _find_sentences(kinds: Kinds, words: list[str], starts: Indices, ends: Indices) -> NDArray[np.bool_]:
    """A sentence begins at a line's first word, and at the first real word after a stop.

    So closing quotes, emoticons and emoji stay with the sentence that they follow, and none is empty.
    """
    word_kinds, following = kinds[starts], kinds[ends]
    stops = np.flatnonzero(word_kinds == Kind.STOP)
    unspaced = (following[stops] == Kind.LETTER).tolist()
    stops = stops[
        [
            words[stop] != "." or not (tight or (stop and _is_abbreviated(words[stop - 1])))
            for stop, tight in zip(stops.tolist(), unspaced, strict=True)
        ]
    ]
    opening_quote = BLANK[kinds[starts - 1]] & (following == Kind.CAPITAL)
    starters = np.append(np.flatnonzero(_STARTERS[word_kinds] | opening_quote), len(words))

    begins = np.zeros(len(words) + 1, np.bool_)
    begins[starters[np.searchsorted(starters, stops, "right")]] = True
    line_starts = np.searchsorted(starts, np.flatnonzero(kinds == Kind.NEWLINE))
    begins[line_starts] = True
    # A stop at the end of one line, or text, must not cut the next after its leading symbols.
    after_stop = starters[np.searchsorted(starters, line_starts)]
    begins[np.setdiff1d(after_stop, line_starts)] = False
    return begins[:-1]


def _is_abbreviated(word: str) -> bool:
    return (len(word) == 1 and word.isupper() and word != "I") or word.lower() in _ABBREVIATED
