"""INSIGHT-1's answers for a batch of posts.

The paper gives a sentence's aspects and their polarities. The rest of a result is counted from those.
"""

import numpy as np

from absa_nn.columns import Findings, Posts
from absa_nn.models.cnn.inference import Opinions, tabulated
from absa_nn.models.insight.model import Insight
from absa_nn.models.insight.words import Sentences, tokenise
from absa_nn.ragged import Indices, covered, rows_of
from absa_nn.results import NEUTRAL
from absa_nn.text.entities import Entities
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import places_of, segment


class InsightReading:
    def __init__(self, model: Insight, posts: Posts) -> None:
        self._model, self._posts = model, posts
        self._segments = segments = segment(posts.texts, posts.mentions)  # a watched name is an unknown word
        self._scopes = Scopes(segments, posts.mentions)
        self._clause_words = self._scopes.clause_words

        # The networks read parts: clauses, split evenly where they are longer than the paper's limit.
        tokens, token_words = tokenise(segments, model.chinese)
        edges = _split(np.searchsorted(token_words, self._clause_words), model.most_tokens)
        self._parts = Sentences(np.array(model.words.ids(tokens), np.int64), edges[:-1], np.diff(edges))
        self._part_words = np.append(token_words, len(segments.words))[edges]
        self._part_clauses = np.searchsorted(self._clause_words, self._part_words[:-1], "right") - 1

    def findings(self) -> Findings:
        parts, aspects = self._aspects()
        first, end = self._part_words[parts], self._part_words[parts + 1]
        opinions = Opinions(
            self._segments.texts_of(first), self._part_clauses[parts], np.array(aspects, object),
            self._model.judge(self._parts, parts, aspects), first, end - 1,
        )  # fmt: skip
        entities, posts = Entities(self._posts.subjects, self._posts.mentions), len(self._posts.texts)
        labels, undecided = opinions.probabilities.argmax(1), np.full(len(entities.names), NEUTRAL)
        rows, owners = self._scopes.owners(entities, undecided, opinions.texts, opinions.clauses, labels)
        whole = _majority(opinions.texts[rows], labels[rows], posts)
        towards = _majority(owners + 1, labels[rows], len(entities.names) + 1)[1:]
        return tabulated(self._segments, self._scopes, whole, entities, towards, opinions.take(rows), owners)

    def _aspects(self) -> tuple[Indices, list[str]]:
        """Each aspect of each clause, and the part that shows it most. A keyword shows it for certain."""
        domain, probabilities = self._model.domain, self._model.detect(self._parts)
        parts, columns = np.nonzero(probabilities > domain.threshold)
        names = [domain.aspects[column] for column in columns.tolist()]
        found = list(zip(probabilities[parts, columns].round(6).tolist(), parts.tolist(), names, strict=True))
        first, end = self._segments.word_ranges(places_of(self._posts.keywords, self._segments.text_starts))
        holding = rows_of(self._part_words, first).tolist()
        placed = zip(holding, self._posts.keywords.names, first < end, strict=True)
        found += [(1.0, part, name) for part, name, has_words in placed if has_words]
        clauses = self._part_clauses.tolist()
        chosen = sorted({(clauses[part], name): (part, name) for _, part, name in sorted(found)}.values())
        return np.array([part for part, _ in chosen], np.int64), [name for _, name in chosen]


def _split(edges: Indices, limit: int) -> Indices:
    """More edges, so that no two are further apart than `limit`."""
    lengths = np.diff(edges)
    counts = -(-lengths // limit)
    owners, numbers = np.repeat(np.arange(len(counts)), counts), covered(np.zeros_like(counts), counts)
    return np.append(edges[owners] + numbers * lengths[owners] // counts[owners], edges[-1])


def _majority(groups: Indices, labels: Indices, count: int) -> Indices:
    """A post, and each of its entities, has the polarity of most of its opinions. A tie is neutral."""
    majority: Indices = np.sign(np.bincount(groups, labels - NEUTRAL, count)).astype(np.int64) + NEUTRAL
    return majority
