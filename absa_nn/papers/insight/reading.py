"""INSIGHT-1's answers for a batch of posts.

The paper gives a sentence's aspects and their polarities. The rest of a result is counted from those.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from absa_nn.papers.insight.model import Insight
from absa_nn.papers.insight.words import Sentences, tokenise
from absa_nn.ragged import Indices, covered
from absa_nn.results import POLARITIES, Mention, Opinion, Polarity, Result
from absa_nn.scope import Named, Scopes, clause_cuts
from absa_nn.segment import places_of, segment


class InsightReading:
    def __init__(self, model: Insight, texts: Sequence[str], mentions: Sequence[Sequence[Mention]]) -> None:
        self._model = model
        self._segments = segments = segment(texts, mentions)  # a watched name reads as an unknown word
        words = iter(segments.word_ranges(segments.mentions)[0].tolist())
        self._named = [[Named(next(words), mention.name) for mention in found] for found in mentions]
        begins = np.append(segments.begins_sentence, True)
        self._sentence_words = np.flatnonzero(begins)
        begins[[cut for named in self._named for cut in clause_cuts(segments, named)]] = True
        self._clause_words = np.flatnonzero(begins)

        # The networks read parts: clauses, split evenly where they are longer than the paper's limit.
        tokens, token_words = tokenise(segments, model.chinese)
        edges = _split(np.searchsorted(token_words, self._clause_words), model.most_tokens)
        self._parts = Sentences(np.array(model.words.ids(tokens), np.int64), edges[:-1], np.diff(edges))
        self._part_words = np.append(token_words, len(segments.words))[edges]
        self._part_clauses = np.searchsorted(self._clause_words, self._part_words[:-1], "right") - 1

    def results(self, subjects: Sequence[str | None], keywords: Sequence[Sequence[Mention]]) -> list[Result]:
        results = [
            Result("neutral", dict.fromkeys(_entities(subject, named), "neutral"), [])
            for subject, named in zip(subjects, self._named, strict=True)
        ]
        segments, (parts, aspects) = self._segments, self._aspects(keywords)
        probabilities = self._model.judge(self._parts, parts, aspects)
        first, end = self._part_words[parts], self._part_words[parts + 1]
        posts, clauses = segments.texts_of(first), self._part_clauses[parts]
        sentences = np.searchsorted(self._sentence_words, first, "right") - 1
        shift = segments.text_starts[posts]
        columns = (
            posts, clauses, probabilities.argmax(1), probabilities.max(1).round(2),
            segments.starts[self._sentence_words[sentences]] - shift,
            segments.ends[self._sentence_words[sentences + 1] - 1] - shift,
            segments.starts[first] - shift, segments.ends[end - 1] - shift,
        )  # fmt: skip
        scopes: dict[int, Scopes] = {}
        for aspect, post, clause, label, confidence, start, stop, shown_from, shown_to in zip(
            aspects, *(column.tolist() for column in columns), strict=True
        ):
            result, polarity = results[post], POLARITIES[label]
            owners: Sequence[str | None] = tuple(result.entities) or (None,)
            if len(owners) > 1:
                if post not in scopes:
                    scopes[post] = Scopes(segments.words, self._named[post], subjects[post], result.entities)
                owners = scopes[post].owners(
                    self._clause_words[clause], self._clause_words[clause + 1], polarity
                )
            spans = (start, stop), (shown_from, shown_to)
            result.opinions += [Opinion(owner, aspect, polarity, confidence, *spans) for owner in owners]
        for result in results:
            _sum_up(result)
        return results

    def _aspects(self, keywords: Sequence[Sequence[Mention]]) -> tuple[Indices, list[str]]:
        """Each aspect of each clause, and the part that shows it most. A keyword shows it for certain."""
        domain, probabilities = self._model.domain, self._model.detect(self._parts)
        parts, columns = np.nonzero(probabilities > domain.threshold)
        names = [domain.aspects[column] for column in columns.tolist()]
        found = list(zip(probabilities[parts, columns].round(6).tolist(), parts.tolist(), names, strict=True))
        first, end = self._segments.word_ranges(places_of(keywords, self._segments.text_starts))
        holding = (np.searchsorted(self._part_words, first, "right") - 1).tolist()
        listed = (keyword.name for each in keywords for keyword in each)
        placed = zip(holding, listed, first < end, strict=True)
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


def _entities(subject: str | None, named: Sequence[Named]) -> list[str]:
    return [name for name in (subject, *(each.entity for each in named)) if name is not None]


def _sum_up(result: Result) -> None:
    """A post, and each of its entities, has the polarity of most of its opinions. A tie is neutral."""
    leads: Counter[str | None] = Counter()
    for opinion in result.opinions:
        leads[opinion.entity] += POLARITIES.index(opinion.polarity) - 1
    result.polarity = _sign(leads.total())
    result.entities = {name: _sign(leads[name]) for name in result.entities}


def _sign(lead: int) -> Polarity:
    return POLARITIES[1 + (lead > 0) - (lead < 0)]
