"""From texts and their targets to each target's scope, by GTI's three rules, and its binary features."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from absa_nn.columns import Places
from absa_nn.models.gti.taggers import Tagger
from absa_nn.ragged import bounds
from absa_nn.results import Mention
from absa_nn.text.lexicon import Lexicon
from absa_nn.text.normalise import fold, plain_words
from absa_nn.text.scope import are_joined, clause_length
from absa_nn.text.segment import Segments, joined_spans, segment

GROUPS = ("words", "ngrams", "lemmas", "tags", "aspects", "negations")
NGRAM_LENGTHS = (1, 2)
NEGATIONS = frozenset(
    "no ni nunca jamas nada nadie ningun ninguno ninguna ningunos ningunas sin tampoco apenas".split()
)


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
        if scopes and are_joined(segments.words.traits.links[scopes[-1].end : first]):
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
    length = clause_length(segments.words.traits.links[after_left:right])
    return after_left + length if length else None


def topic(aspect: str, entity: str) -> str:
    """A target's name: the paper's "aspect-entity". TASS joins several entities with a bar."""
    return "|".join(fold(f"{aspect}-{each}") for each in entity.split("|"))


def without_at_signs(words: Iterable[str]) -> list[str]:
    """A handle only loses its @, where the default model hides it."""
    return [word[1:] if word[0] in "@＠" and word[1:2].isalnum() else word for word in words]


class Context(NamedTuple):
    """What the classifier reads for one decision."""

    scope: Scope
    features: list[str]


class Contexts:
    """For each text: the whole of it, and the scopes of its targets."""

    def __init__(
        self, texts: Sequence[str], targets: Sequence[Sequence[Mention]], lexicon: Lexicon,
        tagger: Tagger, groups: Collection[str],
    ) -> None:  # fmt: skip
        """A target's name is its `topic`."""
        self.segments = segments = segment(texts)
        self._groups = groups
        spelled = plain_words(without_at_signs(segments.words), lexicon)
        self._word_tokens: list[int] = bounds(map(len, spelled)).tolist()
        self._plain = [plain for each in spelled for plain in each]
        # The tagger needs the accents and capitals that the normaliser takes off.
        written = [
            token
            for word, each in zip(segments.words, spelled, strict=True)
            for token in ([word] if each == [fold(word)] else each)
        ]
        edges = np.searchsorted(segments.starts, segments.text_starts).tolist()
        ranges = list(pairwise(edges))
        tagged = tagger([written[self._word_tokens[first] : self._word_tokens[end]] for first, end in ranges])
        self._tokens = [token for text in tagged for token in text]

        firsts, ends = segments.word_ranges(joined_spans(Places.of(targets), segments.text_starts))
        word_ranges = zip(firsts.tolist(), ends.tolist(), strict=True)
        self.wholes = [self._context(Scope(*words, []), ()) for words in ranges]
        self.scopes = [
            [
                self._context(scope, own)
                for scope in scopes_of(segments, words, [next(word_ranges) for _ in own])
            ]
            for words, own in zip(ranges, targets, strict=True)
        ]

    def _context(self, scope: Scope, targets: Sequence[Mention]) -> Context:
        tokens = slice(self._word_tokens[scope.first], self._word_tokens[scope.end])
        found = self._features(tokens, [targets[at].name for at in scope.targets])
        return Context(scope, sorted({f"{group} {value}" for group, value in found if group in self._groups}))

    def _features(self, tokens: slice, topics: Sequence[str]) -> Iterator[tuple[str, str]]:
        words = self._plain[tokens]
        for word, token in zip(words, self._tokens[tokens], strict=True):
            if token.is_content:
                yield from (("words", word), ("lemmas", fold(token.lemma)), ("tags", token.tag))
            if word in NEGATIONS:
                yield from (("negations", word), ("negations", "any"))
        for length in NGRAM_LENGTHS:
            yield from (
                ("ngrams", " ".join(words[at : at + length])) for at in range(len(words) - length + 1)
            )
        yield from (("aspects", each) for name in topics for each in name.split("|"))
