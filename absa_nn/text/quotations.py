"""Spans that can be shown: on word boundaries in every script, and of bounded length."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

import numpy as np
from icu4py.breakers import WordBreaker

from absa_nn.ragged import Indices, where
from absa_nn.text.characters import Kind, kinds_of
from absa_nn.text.segment import Segments

LONGEST_QUOTATION = 200  # code points
_CONTEXT = 6  # code points on each side of an edge: enough to tell whether it is within a word
_MARGIN = 40  # the same for Thai, whose words are longer


def on_word_boundaries(segments: Segments, spans: Indices) -> Indices:
    """Widen (Q, 2) spans of the joined text. To the model, a Chinese or Japanese character is a word."""
    codes, edges = segments.words.codes, spans.flatten()
    before, after = (kinds_of(codes.take(at)) == Kind.IDEOGRAPH.value for at in (edges - 1, edges))
    if not len(doubtful := where(before & after)):
        return spans
    # One call for all, since making a breaker costs more than using it. Each edge is midway in its line.
    width = 2 * _CONTEXT + 1
    around = edges[doubtful, None] + np.arange(-_CONTEXT, _CONTEXT + 1)  # (D, width)
    lines = codes.take(around, mode="clip")
    lines[(kinds_of(lines.ravel()) != Kind.IDEOGRAPH.value).reshape(lines.shape)] = ord("\n")
    lines[:, -1] = ord("\n")
    breaks = np.array(word_breaks(lines.tobytes().decode("utf-32-le")))
    at = np.arange(len(doubtful)) * width + _CONTEXT
    nearest = np.where(doubtful % 2, breaks.searchsorted(at), breaks.searchsorted(at, "right") - 1)
    edges[doubtful] += breaks[nearest] - at
    return edges.reshape(-1, 2)


def shortened(segments: Segments, spans: Indices, anchors: Indices) -> Indices:
    """Of each (Q, 2) span that is too long, the whole words around its (Q) anchor."""
    text, spans = segments.words.text, spans.copy()
    for row in where(spans[:, 1] - spans[:, 0] > LONGEST_QUOTATION).tolist():
        first, last = spans[row].tolist()
        start = max(first, min(anchors[row] - LONGEST_QUOTATION // 2, last - LONGEST_QUOTATION))
        end, shift = start + LONGEST_QUOTATION, max(first, start - _MARGIN)
        breaks = [shift + at for at in word_breaks(text[shift : min(last, end + _MARGIN)])]
        inner = breaks[bisect_left(breaks, start) : bisect_right(breaks, end)]
        if len(inner) > 1 and (quoted := text[inner[0] : inner[-1]]).strip():  # else it is all one word
            start = inner[-1] - len(quoted.lstrip())
            end = start + len(quoted.strip())
        spans[row] = start, end
    return spans


def word_breaks(text: str) -> list[int]:
    """By ICU's dictionaries, for Chinese, Japanese and Thai."""
    words = WordBreaker(text.encode(errors="replace").decode(), "en")  # it refuses a lone surrogate
    return list(accumulate(map(len, words), initial=0))
