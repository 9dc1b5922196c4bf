"""Opinions as arrays of words and probabilities, and their conversion to `Findings`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.columns import Findings
from absa_nn.ragged import Floats, Indices, bounds, rows_of
from absa_nn.results import POLARITIES
from absa_nn.text.entities import Entities
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import Segments

_POLARITIES = np.array(POLARITIES, object)


class Opinions(NamedTuple):
    """Q of them in text order, a column a field."""

    texts: Indices
    clauses: Indices  # the sentences, cut further where they name several entities
    aspects: NDArray[np.object_]
    probabilities: Floats  # (Q, 3)
    first_words: Indices  # of the evidence
    last_words: Indices

    def take(self, rows: Indices) -> "Opinions":
        return Opinions._make(column.take(rows, 0) for column in self)


def to_findings(
    segments: Segments, scopes: Scopes, post_polarity: Indices, entities: Entities, entity_polarity: Indices,
    opinions: Opinions, owners: Indices,
) -> Findings:  # fmt: skip
    """`owners` (Q) has each opinion's row of `entities`, or -1."""
    texts, sentence_words = opinions.texts, segments.sentence_words
    sentences = rows_of(sentence_words, scopes.clause_words[opinions.clauses])
    labels = opinions.probabilities.argmax(1)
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
        segments.spans(sentence_words[sentences], sentence_words[sentences + 1] - 1, texts),
        segments.spans(opinions.first_words, opinions.last_words, texts),
        targets=[None] * len(texts),
        langs=[None] * len(post_polarity),
        unread=[False] * len(post_polarity),
        intents=[()] * len(post_polarity),
    )
