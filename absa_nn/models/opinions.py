"""Opinions as arrays of words and probabilities, and their conversion to `Findings`."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.columns import Findings
from absa_nn.ragged import Floats, Indices, bounds, rows_of, where
from absa_nn.results import INTENTS, POLARITIES, Span
from absa_nn.text.entities import Entities
from absa_nn.text.quotations import on_word_boundaries, shortened
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import Segments

NO_TARGET = -1
LONGEST_TARGET = 40  # code points. More is a run of Thai, or no name of a thing.
_POLARITIES = np.array(POLARITIES, object)
_INTENT_BITS = 1 << np.arange(len(INTENTS))
_INTENT_SETS = np.fromiter(
    (tuple(compress(INTENTS, bits & _INTENT_BITS)) for bits in range(1 << len(INTENTS))), object
)


class Opinions(NamedTuple):
    """Q of them in text order, a column a field."""

    texts: Indices
    clauses: Indices  # the sentences, cut further where they name several entities
    aspects: NDArray[np.object_]
    probabilities: Floats  # (Q, 3)
    first_words: Indices  # of the evidence
    last_words: Indices
    anchors: Indices  # the word that most decides the polarity
    target_first: Indices  # words again, or NO_TARGET
    target_last: Indices

    def take(self, rows: Indices) -> "Opinions":
        return Opinions._make(column.take(rows, 0) for column in self)


def to_findings(
    segments: Segments, scopes: Scopes, post_polarity: Indices, entities: Entities, entity_polarity: Indices,
    opinions: Opinions, owners: Indices, intents: NDArray[np.bool_] | None = None,
) -> Findings:  # fmt: skip
    """`owners` (Q) has each opinion's row of `entities`, or -1. `intents` (N, 5) are ordered as INTENTS."""
    texts, sentence_words = opinions.texts, segments.sentence_words
    first, last = (rows_of(sentence_words, words) for words in (opinions.first_words, opinions.last_words))
    own = rows_of(sentence_words, scopes.clause_words[opinions.clauses])
    first, last = np.minimum(first, own), np.maximum(last, own)  # evidence may take in a neighbour
    labels = opinions.probabilities.argmax(1)
    evidence = on_word_boundaries(segments, segments.spans(opinions.first_words, opinions.last_words))
    evidence = shortened(segments, evidence, segments.starts[opinions.anchors])
    shifts = segments.text_starts[texts, None]
    return Findings(
        _POLARITIES[post_polarity].tolist(),
        entities.bounds,
        entities.names.tolist(),
        _POLARITIES[entity_polarity].tolist(),
        bounds(np.bincount(texts, minlength=len(post_polarity))),
        np.concatenate([entities.names, np.array([None])])[owners].tolist(),
        opinions.aspects.tolist(),
        _POLARITIES[labels].tolist(),
        opinions.probabilities[np.arange(len(labels)), labels].round(2).tolist(),
        segments.spans(sentence_words[first], sentence_words[last + 1] - 1) - shifts,
        evidence - shifts,
        _targets(segments, opinions),
        langs=[None] * len(post_polarity),
        unread=[False] * len(post_polarity),
        intents=[()] * len(post_polarity)
        if intents is None
        else _INTENT_SETS[intents @ _INTENT_BITS].tolist(),
    )


def _targets(segments: Segments, opinions: Opinions) -> list[Span | None]:
    named = where(opinions.target_first != NO_TARGET)
    spans = on_word_boundaries(
        segments, segments.spans(opinions.target_first[named], opinions.target_last[named])
    )
    short = where(spans[:, 1] - spans[:, 0] <= LONGEST_TARGET)
    starts, ends = (spans - segments.text_starts[opinions.texts[named], None])[short].T.tolist()
    targets = np.full(len(opinions.texts), None)
    targets[named[short]] = np.fromiter(zip(starts, ends, strict=True), object, len(short))
    return list(targets.tolist())
