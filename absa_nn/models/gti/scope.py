"""GTI's three rules for the words that belong to a target, on top of the product's own clause breaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from absa_nn.text.normalise import fold
from absa_nn.text.scope import are_joined, clause_length
from absa_nn.text.segment import Segments


@dataclass
class Scope:
    first: int  # word of the batch
    end: int
    targets: list[int]  # that share it, by their index among the text's


def scopes_of(segments: Segments, text: tuple[int, int], targets: Sequence[tuple[int, int]]) -> list[Scope]:
    """In text order. `text` and each target are ranges of words, and targets may overlap."""
    scopes: list[Scope] = []
    for (first, end), target in sorted((words, at) for at, words in enumerate(targets)):
        # Rule 3: targets with no word between them share one scope, and so one polarity.
        if scopes and are_joined(_folded(segments, scopes[-1].end, first)):
            scopes[-1].end = max(end, scopes[-1].end)
            scopes[-1].targets.append(target)
        else:
            scopes.append(Scope(first, end, [target]))
    for left, right in pairwise(scopes):
        # Rule 2: between two, a scope ends at punctuation or a conjunction, or else at the other target.
        cut = _cut(segments, left.end, right.first)
        left.end, right.first = (right.first, left.end) if cut is None else (cut, cut)
    if scopes:
        # Rule 1: a lone target has the whole text.
        scopes[0].first, scopes[-1].end = text
    return scopes


def _cut(segments: Segments, after_left: int, right: int) -> int | None:
    sentences = np.flatnonzero(segments.begins_sentence[after_left : right + 1]) + after_left
    if len(sentences):
        return int(sentences[-1])
    length = clause_length(_folded(segments, after_left, right))
    return after_left + length if length else None


def _folded(segments: Segments, first: int, end: int) -> list[str]:
    return list(map(fold, segments.words[first:end]))
