"""INSIGHT-1 behind the `Model` interface.

The paper gives a sentence's aspects and their polarities. The rest of a result is counted from those.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from absa_nn.columns import Places, Posts
from absa_nn.models.base import Model, Prediction
from absa_nn.models.folder import Stored
from absa_nn.models.gold import GoldAspects, GoldInputs
from absa_nn.models.insight.folder import InsightFolder
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.words import Sentences, tokenise
from absa_nn.models.opinions import NO_TARGET, Opinions, to_findings
from absa_nn.ragged import Floats, Indices, covered, rows_of
from absa_nn.results import NEUTRAL
from absa_nn.text.entities import Entities
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import Segments, joined_spans, segment


class Insight(Model):
    def __init__(self, stored: Stored, device: torch.device) -> None:
        folder = InsightFolder.parse(stored)
        super().__init__(folder.name, stored.digest, folder.domains, device)
        (self._domain,) = folder.domains.values()
        self._words, self._chinese = folder.words, folder.chinese
        self._most_tokens = folder.aspect_network.settings.tokens
        self._aspect_words = folder.aspect_words or folder.words
        self._aspects = Predictor(folder.aspect_network, device)
        self._polarity = Predictor(folder.polarity_network, device)

    def predict(self, posts: Posts, domain: str, gold: GoldInputs | None = None) -> Prediction:
        segments = segment(posts.texts, posts.mentions)  # a watched name is an unknown word
        if gold:  # the contest gives the sentences
            segments = replace(segments, sentence_words=np.unique(gold.passage_words(segments)))
        entities = Entities(posts.subjects, posts.mentions)
        scopes = Scopes(segments, posts.mentions, entities)

        # The networks read S parts: clauses, split evenly where they are longer than the paper's limit.
        tokens, token_words = tokenise(segments, self._chinese)
        edges = _split(np.searchsorted(token_words, scopes.clause_words), self._most_tokens)
        parts = Sentences(np.array(self._words.ids(tokens), np.int64), edges[:-1], np.diff(edges))
        part_words = np.append(token_words, len(segments.words))[edges]  # (S + 1)
        part_clauses = rows_of(scopes.clause_words, part_words[:-1])  # (S)
        presence = self._aspects.probabilities(parts, np.arange(len(part_clauses)))[:, :-1]  # without NONE

        found, aspects = self._found_aspects(presence, posts.keywords, segments, part_words, part_clauses)
        opinions = Opinions(
            segments.texts_of(part_words[found]), part_clauses[found], np.array(aspects, object),
            self._classify_polarity(parts, found, aspects), part_words[found], part_words[found + 1] - 1,
            part_words[found], *np.full((2, len(found)), NO_TARGET),
        )  # fmt: skip
        labels, undecided = opinions.probabilities.argmax(1), np.full(len(entities.names), NEUTRAL)
        rows, owners = scopes.owners(
            entities, undecided, opinions.texts, opinions.clauses, labels, opinions.anchors
        )
        post_polarity = _majority(opinions.texts[rows], labels[rows], len(posts.texts))
        entity_polarity = _majority(owners + 1, labels[rows], len(entities.names) + 1)[1:]
        findings = to_findings(
            segments, scopes, post_polarity, entities, entity_polarity, opinions.take(rows), owners
        )
        if not gold:
            return Prediction(*self.languages.apply(findings, None, segments, None))
        pairs = GoldAspects(gold, segments, part_words[:-1], self._domain.aspects)
        polarity = self._classify_polarity(parts, pairs.sentences, [gold.aspects[row] for row in pairs.rows])
        return Prediction(*self.languages.apply(findings, pairs.outputs(presence, polarity), segments, gold))

    def _found_aspects(
        self, presence: Floats, keywords: Places, segments: Segments, part_words: Indices, clauses: Indices
    ) -> tuple[Indices, list[str]]:
        """Each aspect of each clause, and the part that shows it most. A keyword shows it for certain."""
        parts, columns = np.nonzero(presence > self._domain.threshold)
        names = [self._domain.aspects[column] for column in columns.tolist()]
        found = list(zip(presence[parts, columns].round(6).tolist(), parts.tolist(), names, strict=True))
        first, end = segments.word_ranges(joined_spans(keywords, segments.text_starts))
        located = zip(rows_of(part_words, first).tolist(), keywords.names, first < end, strict=True)
        found += [(1.0, part, name) for part, name, has_words in located if has_words]
        clause_of = clauses.tolist()
        chosen = sorted({(clause_of[part], name): (part, name) for _, part, name in sorted(found)}.values())
        return np.array([part for part, _ in chosen], np.int64), [name for _, name in chosen]

    def _classify_polarity(self, parts: Sentences, rows: Indices, aspects: Sequence[str]) -> Floats:
        """(Q, 3). An aspect may be one that training never showed, since only its tokens count."""
        return self._polarity.probabilities(parts, rows, self._aspect_words.encode_aspects(aspects))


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
