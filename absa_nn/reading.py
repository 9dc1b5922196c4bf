"""One pass of the network over one batch, and its results as Python objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_nn.batch import Batch
from absa_nn.evidence import Evidence, stretch
from absa_nn.model import Model
from absa_nn.network import ENTITY_QUERY, KEYWORD_QUERY, Judged
from absa_nn.ragged import Indices
from absa_nn.results import GENERAL, POLARITIES, Mention, Opinion, Result
from absa_nn.scope import Scopes
from absa_nn.segment import places_of

NEUTRAL = POLARITIES.index("neutral")
Probabilities = NDArray[np.float64]  # (Q, 3)
STANDS = np.inf  # the certainty of an opinion that is never taken for a mere remark
NO_MENTIONS: Probabilities = np.empty((0, 3))


class Found(NamedTuple):
    """Q opinions, a column a field."""

    clauses: Indices  # the network's sentences, which are cut further where they name several entities
    aspects: NDArray[np.object_]
    probabilities: Probabilities
    first_words: Indices  # of the evidence
    last_words: Indices
    certainty: NDArray[np.float64]  # that there is an opinion at all


def strongest_view(probabilities: Probabilities) -> Probabilities:
    """(3) scores for something named several times: a mention in passing does not dilute a verdict."""
    scores: Probabilities = probabilities.max(0)
    scores[NEUTRAL] = probabilities[:, NEUTRAL].min()
    return scores


class Reading:
    def __init__(self, model: Model, texts: Sequence[str], mentions: Sequence[Sequence[Mention]]) -> None:
        self._model, self._mentions = model, mentions
        self._batch = Batch(texts, mentions, model.tokenizer)
        self._segments = self._batch.segments

    def results(
        self, domain: str, subjects: Sequence[str | None], keywords: Sequence[Sequence[Mention]]
    ) -> list[Result]:
        whole = np.tile(np.eye(3)[NEUTRAL], (len(subjects), 1))  # (P, 3) a text with no words is neutral
        if not self._segments.words:
            return self._without_opinions(whole, subjects, NO_MENTIONS)
        self._encoded = self._model.encode(self._batch.packed(self._model.device))
        self._evidence = Evidence(self._batch, self._model.device)
        worded = self._batch.sentence_texts
        whole[worded] = self._encoded.post_logits.softmax(1).cpu().numpy()[worded]
        places = self._segments.mentions
        towards = _probabilities(self._judge_spans(places, ENTITY_QUERY)) if len(places) else NO_MENTIONS
        results = self._without_opinions(whole, subjects, towards)

        found = self._learned_aspects(domain, whole)
        if any(keywords):
            found = _merge(found, self._keyword_aspects(keywords))
        self._add_opinions(results, found, whole, subjects)
        return results

    def _judge_spans(self, places: Indices, kind: int) -> Judged:
        queries = self._batch.span_queries(places, np.full(len(places), kind))
        return self._model.network.judge_spans(
            self._encoded, torch.from_numpy(queries).to(self._model.device)
        )

    def _without_opinions(
        self, whole: Probabilities, subjects: Sequence[str | None], towards: Probabilities
    ) -> list[Result]:
        mention_labels = towards.argmax(1).tolist()
        results = []
        for label, subject, found, first in zip(
            whole.argmax(1).tolist(), subjects, self._mentions, self._batch.mention_starts, strict=False
        ):
            polarity = POLARITIES[label]
            entities = {} if subject is None else {subject: polarity}
            if len(found) == 1:
                entities[found[0].name] = POLARITIES[mention_labels[first]]
            elif found:
                rows: dict[str, list[int]] = {}
                for row, mention in enumerate(found, first):
                    rows.setdefault(mention.name, []).append(row)
                for name, own in rows.items():
                    entities[name] = POLARITIES[
                        mention_labels[own[0]] if len(own) == 1 else strongest_view(towards[own]).argmax()
                    ]
            if subject is not None and len(entities) == 1:
                entities[subject] = polarity  # all of the post is about it, not just the words near its name
            results.append(Result(polarity, entities, []))
        return results

    def _learned_aspects(self, domain: str, whole: Probabilities) -> Found:
        model, rows = self._model, self._model.rows[domain]
        logits = model.network.detect(self._encoded, rows)  # (S, A)
        detected = logits > model.least_logit(domain)
        if domain == GENERAL:
            detected |= self._best_guesses(logits, whole)
        clauses, aspects = torch.nonzero(detected, as_tuple=True)
        judged = model.network.judge_aspects(self._encoded, clauses, aspects + rows.start)
        naming = self._evidence.peaks(judged.runs, judged.focus)
        first, last = stretch(naming, naming, self._evidence.peaks(judged.runs, judged.attention))
        names = np.array(model.domains[domain].aspects, object)[aspects.cpu().numpy()]
        # In a review "neutral" is a mild verdict. Among posts of any kind it is news, or a question.
        certainty = np.maximum(
            logits[clauses, aspects].sigmoid().cpu().numpy(), 0 if domain == GENERAL else STANDS
        )
        return Found(clauses.cpu().numpy(), names, _probabilities(judged), first, last, certainty)

    def _best_guesses(self, logits: Tensor, whole: Probabilities) -> Tensor:
        """(S, A) the likeliest opinion of each post that is not neutral: its verdict is on something."""
        posts = torch.from_numpy(self._batch.sentence_texts).to(logits.device)
        logits = logits.float()  # equal sentences tie, whatever their last bits
        best = logits.new_full((len(whole),), -torch.inf).scatter_reduce(0, posts, logits.amax(1), "amax")
        best[torch.from_numpy(whole.argmax(1) == NEUTRAL).to(logits.device)] = torch.inf
        return logits == best[posts, None]

    def _keyword_aspects(self, keywords: Sequence[Sequence[Mention]]) -> Found:
        places = places_of(keywords, self._segments.text_starts)
        judged = self._judge_spans(places, KEYWORD_QUERY)
        first, end = self._segments.word_ranges(places)
        clause_words = self._batch.sentence_words
        clauses = np.searchsorted(clause_words, first, "right") - 1
        first, last = stretch(first, end - 1, self._evidence.peaks(judged.runs, judged.attention))
        first, last = (
            np.maximum(first, clause_words[clauses]),
            np.minimum(last, clause_words[clauses + 1] - 1),
        )
        names = np.array([keyword.name for found in keywords for keyword in found], object)
        probabilities = _probabilities(judged)
        return Found(clauses, names, probabilities, first, last, 1 - probabilities[:, NEUTRAL])

    def _add_opinions(
        self, results: list[Result], found: Found, whole: Probabilities, subjects: Sequence[str | None]
    ) -> None:
        segments, clause_words = self._segments, self._batch.sentence_words
        labels, posts = found.probabilities.argmax(1), self._batch.sentence_texts[found.clauses]
        kept = ~_mere_remarks(found, posts, whole)
        sentence_words = np.append(np.flatnonzero(segments.begins_sentence), len(segments.words))
        sentences = np.searchsorted(sentence_words, clause_words[found.clauses], "right") - 1
        first_words, last_words = sentence_words[sentences], sentence_words[sentences + 1] - 1
        shift = segments.text_starts[posts]
        columns = (
            posts, found.clauses, found.aspects, labels, found.probabilities.max(1).round(2),
            segments.starts[first_words] - shift, segments.ends[last_words] - shift,
            segments.starts[found.first_words] - shift, segments.ends[found.last_words] - shift,
        )  # fmt: skip
        scopes: dict[int, Scopes] = {}
        for post, clause, aspect, label, confidence, start, end, shown_from, shown_to in zip(
            *(column[kept].tolist() for column in columns), strict=True
        ):
            result, polarity = results[post], POLARITIES[label]
            owners: Sequence[str | None] = tuple(result.entities) or (None,)
            if len(owners) > 1:
                if post not in scopes:
                    scopes[post] = Scopes(
                        segments.words, self._batch.named_in(post), subjects[post], result.entities
                    )
                owners = scopes[post].owners(clause_words[clause], clause_words[clause + 1], polarity)
            for owner in owners:
                result.opinions.append(
                    Opinion(owner, aspect, polarity, confidence, (start, end), (shown_from, shown_to))
                )


def _probabilities(judged: Judged) -> Probabilities:
    return judged.logits.softmax(1).cpu().numpy()


def _mere_remarks(found: Found, posts: Indices, whole: Probabilities) -> NDArray[np.bool_]:
    """Which opinions are no more than a topic that news or a question brings up.

    They are those of a neutral post that are neutral too, or less certain than its neutrality. But a post can
    also be neutral because it both praises and blames, and then its verdicts stand.
    """
    labels = found.probabilities.argmax(1)
    voiced = np.zeros(whole.shape, np.bool_)
    voiced[posts, labels] = True
    is_mixed = (voiced[:, NEUTRAL - 1] & voiced[:, NEUTRAL + 1])[posts]
    is_faint = (labels == NEUTRAL) | (~is_mixed & (found.certainty < whole[posts, NEUTRAL]))
    remarks: NDArray[np.bool_] = (whole.argmax(1)[posts] == NEUTRAL) & is_faint & (found.certainty != STANDS)
    return remarks


def _merge(learned: Found, by_keyword: Found) -> Found:
    """Both, in text order, with one opinion for each aspect of a clause: the most decided."""
    both = Found._make(map(np.concatenate, zip(learned, by_keyword, strict=True)))
    keys = list(zip(both.clauses.tolist(), both.aspects.tolist(), strict=True))
    most_neutral_first = np.argsort(-both.probabilities[:, NEUTRAL].round(6), kind="stable")
    chosen = np.sort(np.fromiter({keys[row]: row for row in most_neutral_first.tolist()}.values(), np.int64))
    chosen = chosen[np.argsort(both.clauses[chosen], kind="stable")]
    return Found._make(column[chosen] for column in both)
