"""From a batch of posts to a question for the network, and from its answers to opinions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.columns import Findings, Posts
from absa_nn.models.cnn.asking import Answers, Asking, Question
from absa_nn.models.cnn.batch import Batch
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import ENTITY_QUERY, KEYWORD_QUERY
from absa_nn.ragged import Indices, bounds, numbered, rows_of, where
from absa_nn.results import GENERAL, NEUTRAL, POLARITIES
from absa_nn.text.characters import WORDLIKE, Kind, any_of
from absa_nn.text.entities import Entities, Probabilities
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import Segments, places_of

FARTHEST_WORD = 8  # a judging word further than this from the aspect's is left out of the evidence
STANDS = np.inf  # the certainty of an opinion that is never taken for a mere remark
_TELLING = WORDLIKE | any_of(Kind.EMOJI)
_POLARITIES = np.array(POLARITIES, object)

Floats = NDArray[np.float64]


class Opinions(NamedTuple):
    """Q of them in text order, a column a field."""

    texts: Indices
    clauses: Indices  # the network's sentences, which are cut further where they name several entities
    aspects: NDArray[np.object_]
    probabilities: Probabilities
    first_words: Indices  # of the evidence
    last_words: Indices

    def take(self, rows: Indices) -> "Opinions":
        return Opinions._make(column.take(rows, 0) for column in self)


class Reading:
    """The host's work on one batch, before and after the network's."""

    def __init__(self, model: Cnn, domain: str, posts: Posts) -> None:
        self._model, self._domain = model, domain
        self._batch = batch = Batch(posts.texts, posts.mentions, model.tokenizer)
        self._entities = Entities(posts.subjects, posts.mentions)
        segments, word_starts = batch.segments, batch.tokens.word_starts

        first = segments.mention_words[self._entities.to_judge]
        end, kinds = first + 1, np.full(len(first), ENTITY_QUERY)
        self._keyword_names = np.array(posts.keywords.names, object)
        if posts.keywords.names:
            starts, ends = segments.word_ranges(places_of(posts.keywords, segments.text_starts))
            worded = where(starts < ends)
            self._keyword_names, self._keywords = self._keyword_names[worded], (starts[worded], ends[worded])
            first, end = np.concatenate([(first, end), self._keywords], 1)
            kinds = np.concatenate([kinds, np.full(len(worded), KEYWORD_QUERY)])
        spans = batch.word_queries(first, end, kinds) if len(first) else np.zeros((0, 5), np.int64)

        self._token_words = np.arange(len(segments.words)).repeat(word_starts[1:] - word_starts[:-1])  # (T)
        telling = _TELLING.take(segments.kinds).take(self._token_words)
        self.question = Question(
            len(posts.texts), batch.tokens.ids, batch.sentence_tokens, batch.sentence_texts, telling, spans
        )

    def ask(self) -> Asking:
        return Asking(self._model, self._domain, self.question)

    def findings(self, answers: Answers) -> Findings:
        batch, entities, learned = self._batch, self._entities, len(answers.aspects)
        # The rows of verdicts: aspects, then entities, then keywords.
        named = learned + len(entities.to_judge)
        whole = np.full(len(answers.of_posts), NEUTRAL)  # a text with no words stays so
        whole[batch.sentence_texts] = answers.of_posts.argmax(1)[batch.sentence_texts]
        towards = entities.polarities(whole, answers.verdicts[learned:named])

        opinions, certainty = self._learned_aspects(answers)
        if len(self._keyword_names):
            by_keyword = self._keyword_aspects(answers.verdicts[named:], answers.judging[named:])
            both = Opinions._make(map(np.concatenate, zip(opinions, by_keyword, strict=True)))
            chosen = _most_decided(both)
            certainty = np.concatenate([certainty, 1 - by_keyword.probabilities[:, NEUTRAL]])[chosen]
            opinions = both.take(chosen)
        labels = opinions.probabilities.argmax(1)
        kept = where(~_mere_remarks(opinions.texts, labels, certainty, whole, answers.of_posts[:, NEUTRAL]))
        rows, owners = batch.scopes.owners(
            entities, towards, opinions.texts[kept], opinions.clauses[kept], labels[kept]
        )
        return tabulated(
            batch.segments, batch.scopes, whole, entities, towards, opinions.take(kept[rows]), owners
        )

    def _learned_aspects(self, answers: Answers) -> tuple[Opinions, Floats]:
        """With the certainty of each, that there is an opinion at all."""
        clauses, naming = answers.sentences, self._token_words[answers.naming]
        names = np.array(self._model.domains[self._domain].aspects, object)[answers.aspects]
        evidence = _stretch(naming, naming, self._token_words[answers.judging[: len(clauses)]])
        # In a review "neutral" is a mild verdict. Among posts of any kind it is news, or a question.
        certainty = np.maximum(answers.presence, 0 if self._domain == GENERAL else STANDS)
        texts, verdicts = self._batch.sentence_texts[clauses], answers.verdicts[: len(clauses)]
        return Opinions(texts, clauses, names, verdicts, *evidence), certainty

    def _keyword_aspects(self, probabilities: Probabilities, judging: Indices) -> Opinions:
        (first, end), clause_words = self._keywords, self._batch.sentence_words
        clauses = rows_of(clause_words, first)
        first, last = _stretch(first, end - 1, self._token_words[judging])
        first = np.maximum(first, clause_words[clauses])
        last = np.minimum(last, clause_words[clauses + 1] - 1)
        texts = self._batch.sentence_texts[clauses]
        return Opinions(texts, clauses, self._keyword_names, probabilities, first, last)


def overlapped(readings: Iterable[Reading]) -> Iterator[Findings]:
    """While a GPU works on one batch, the host finishes the one before and prepares the one after."""
    previous: tuple[Reading, Asking] | None = None
    for reading in readings:
        if previous is None:
            previous = reading, reading.ask()
            continue
        earlier, answers = previous[0], previous[1].answers()
        previous = None  # frees its tensors before the next are made
        previous = reading, reading.ask()
        yield earlier.findings(answers)
    if previous:
        yield previous[0].findings(previous[1].answers())


def tabulated(
    segments: Segments, scopes: Scopes, whole: Indices, entities: Entities, towards: Indices,
    opinions: Opinions, owners: Indices,
) -> Findings:  # fmt: skip
    """`whole` and `towards` are the texts' and the entities' polarities; `owners`, each opinion's entity."""
    texts, sentence_words = opinions.texts, segments.sentence_words
    sentences = rows_of(sentence_words, scopes.clause_words[opinions.clauses])
    labels = opinions.probabilities.argmax(1)
    return Findings(
        _POLARITIES[whole].tolist(),
        entities.bounds,
        entities.names.tolist(),
        _POLARITIES[towards].tolist(),
        bounds(np.bincount(texts, minlength=len(whole))),
        np.concatenate([entities.names, np.array([None])])[owners].tolist(),
        opinions.aspects.tolist(),
        _POLARITIES[labels].tolist(),
        opinions.probabilities[np.arange(len(labels)), labels].round(2).tolist(),
        segments.spans(sentence_words[sentences], sentence_words[sentences + 1] - 1, texts),
        segments.spans(opinions.first_words, opinions.last_words, texts),
    )


def _stretch(first: Indices, last: Indices, judging: Indices) -> tuple[Indices, Indices]:
    """Widen the words from `first` to `last`, which name an aspect, to take in the word that judges it."""
    near = (judging >= first - FARTHEST_WORD) & (judging <= last + FARTHEST_WORD)
    judging = np.where(near, judging, first)
    return np.minimum(first, judging), np.maximum(last, judging)


def _mere_remarks(
    texts: Indices, labels: Indices, certainty: Floats, whole: Indices, neutrality: Floats
) -> NDArray[np.bool_]:
    """Which opinions are no more than a topic that news or a question brings up.

    They are those of a neutral post that are neutral too, or less certain than its neutrality. But a post can
    also be neutral because it both praises and blames, and then its verdicts stand.
    """
    voiced = np.zeros((len(POLARITIES), len(whole)), np.bool_)
    voiced[labels, texts] = True
    is_mixed = (voiced[NEUTRAL - 1] & voiced[NEUTRAL + 1])[texts]
    is_faint = (labels == NEUTRAL) | (~is_mixed & (certainty < neutrality[texts]))
    remarks: NDArray[np.bool_] = (whole[texts] == NEUTRAL) & is_faint & (certainty != STANDS)
    return remarks


def _most_decided(opinions: Opinions) -> Indices:
    """The rows, in text order, that leave one opinion for each aspect of a clause. The last wins a tie."""
    keys = opinions.clauses * len(opinions.clauses) + numbered(opinions.aspects.tolist())
    order = np.lexsort([-opinions.probabilities[:, NEUTRAL].round(6), keys])
    chosen: Indices = np.sort(order[np.diff(keys[order], append=-1) != 0], kind="stable")
    return chosen.take(opinions.clauses[chosen].argsort(kind="stable"))
