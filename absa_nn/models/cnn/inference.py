"""The CPU's work on one batch: the network's input from posts, and opinions from its output."""

import math
from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray

from absa_nn.columns import Places, Posts
from absa_nn.models.base import Prediction
from absa_nn.models.cnn.batch import Batch
from absa_nn.models.cnn.network import ENTITY_QUERY, KEYWORD_QUERY, ModelInput, ModelOutput, Packed
from absa_nn.models.cnn.transfer import HostArray, upload
from absa_nn.models.folder import Domain
from absa_nn.models.gold import SURELY_NEUTRAL, GoldAspects, GoldInputs, GoldOutputs
from absa_nn.models.opinions import NO_TARGET, Opinions, to_findings
from absa_nn.ragged import Floats, Indices, numbered, rows_of, where
from absa_nn.results import INTENTS, NEUTRAL, POLARITIES
from absa_nn.text.characters import ALPHABETIC, WORDLIKE, Kind, any_of
from absa_nn.text.entities import Entities, strongest_scores
from absa_nn.text.rivals import NOBODY
from absa_nn.text.segment import joined_spans
from absa_nn.text.strings import Flags
from absa_nn.text.tokenise import Tokenizer

EVIDENCE_REACH = 16  # an opinion word further than this from the aspect's is left out of the evidence
OVERALL = "OVERALL#GENERAL"  # with no brand heads, its attention finds the target only one time in three
FEATURES = "FEATURES#GENERAL"
REQUEST, PROMOTION = INTENTS.index("request"), INTENTS.index("promotion")
ALWAYS_KEPT = np.inf  # the certainty of an opinion that `_is_factual` never drops
INTENT_THRESHOLD = 0.3  # gives each intent about its best F1 on the held-out labels
# The chance that a post's further opinions need, in thresholds. A repeat with no target of its own is
# often a point's tone spilling into the next sentence, which makes a poor quote.
FURTHER_NEEDS, REPEAT_NEEDS = 1.3, 2.6
ENOUGH_CHANCE = 0.8  # however high the threshold
_EVIDENCE_KINDS = WORDLIKE | any_of(Kind.EMOJI)


class Inference:
    """The network's rows are, in order: detected aspects, gold aspects, entities, keywords, gold terms."""

    def __init__(
        self, posts: Posts, gold: GoldInputs | None, tokenizer: Tokenizer, domain: Domain, rows: slice,
        is_general: bool,
    ) -> None:  # fmt: skip
        """`rows` are the domain's in the network."""
        self._gold, self._domain, self._rows, self._is_general = gold, domain, rows, is_general
        self._entities = Entities(posts.subjects, posts.mentions)
        self.batch = batch = Batch(posts.texts, posts.mentions, tokenizer, self._entities)
        segments, self._token_words = batch.segments, batch.token_words

        self._spans = np.zeros((0, 5), np.int64)
        if len(mentions := segments.mention_words[self._entities.to_classify]):
            self._add_spans(mentions, mentions + 1, ENTITY_QUERY)
        self._keyword_names, self._keywords = self._add_keywords(posts.keywords)
        if gold:
            self._gold_aspects = GoldAspects(gold, segments, batch.sentence_words[:-1], domain.aspects)
            self._term_names, _ = self._add_keywords(_terms(gold))

    def _add_spans(self, first_words: Indices, end_words: Indices, kind: int) -> None:
        rows = self.batch.word_queries(first_words, end_words, np.full(len(first_words), kind))
        self._spans = np.concatenate([self._spans, rows])

    def _add_keywords(self, keywords: Places) -> tuple[NDArray[np.object_], tuple[Indices, Indices]]:
        """Add those that cover a word, and give their names and word ranges."""
        names, segments = np.array(keywords.names, object), self.batch.segments
        if not keywords.names:
            return names, (keywords.starts, keywords.ends)
        first, end = segments.word_ranges(joined_spans(keywords, segments.text_starts))
        kept = where(first < end)
        self._add_spans(first[kept], end[kept], KEYWORD_QUERY)
        return names[kept], (first[kept], end[kept])

    def model_input(self, device: torch.device) -> ModelInput:
        batch, starts, threshold = self.batch, self.batch.sentence_tokens, self._domain.threshold
        evidence_mask = _EVIDENCE_KINDS.take(batch.segments.kinds).take(self._token_words)
        arrays = [
            batch.tokens.ids,
            starts,
            batch.sentence_texts,
            evidence_mask,
            batch.cut_mask(self._is_general),
            self._spans,
        ]
        if self._gold:
            arrays.append(np.array([self._gold_aspects.sentences, self._gold_aspects.columns]))
        ids, sentence_starts, sentence_posts, *rest = upload(arrays, device)
        return ModelInput(
            Packed(ids, sentence_starts, sentence_posts, len(batch.segments.text_starts) - 1),
            int((starts[1:] - starts[:-1]).max(initial=1)),
            self._rows,
            math.log(threshold / (1 - threshold)),
            self._is_general,
            *rest,
        )

    def judge_by(self, threshold: float) -> None:
        """For an output that was listed with a lower one."""
        self._domain = Domain(self._domain.aspects, threshold)

    def span_posts(self) -> Indices:
        """(Z) of the entities, keywords and gold terms."""
        return self.batch.sentence_texts[rows_of(self.batch.sentence_tokens, self._spans[:, 0])]

    def detected_count(self, output: ModelOutput[HostArray]) -> int:
        return len(output.aspects) - (len(self._gold_aspects.rows) if self._gold else 0)

    def prediction(self, output: ModelOutput[HostArray]) -> Prediction:
        batch, entities, aspects_end = self.batch, self._entities, len(output.aspects)
        detected_end = self.detected_count(output)
        entities_end = aspects_end + len(entities.to_classify)
        keywords = slice(entities_end, entities_end + len(self._keyword_names))

        post_scores, brand_scores, intents = self._of_posts(output)
        entity_scores = entities.scores(brand_scores, output.polarity[aspects_end:entities_end])
        _make_neutral(entity_scores, intents[entities.texts, PROMOTION])

        opinions, certainty, is_aside = self._detected_opinions(output, detected_end, intents)
        if len(self._keyword_names):
            by_keyword = self._keyword_opinions(output.polarity[keywords], output.opinion_tokens[keywords])
            both = Opinions._make(map(np.concatenate, zip(opinions, by_keyword, strict=True)))
            chosen = _deduplicate(both, keywords_from=len(certainty))
            certainty = np.concatenate([certainty, 1 - by_keyword.probabilities[:, NEUTRAL]])[chosen]
            opinions, is_aside = both.take(chosen), np.pad(is_aside, (0, len(by_keyword.texts)))[chosen]
        labels = opinions.probabilities.argmax(1)
        is_factual = _is_factual(opinions.texts, labels, certainty, brand_scores)
        kept = where(~is_factual & ~intents[opinions.texts, PROMOTION])
        rows, owners = batch.scopes.owners(
            entities, entity_scores.argmax(1), opinions.texts[kept], opinions.clauses[kept], labels[kept],
            opinions.anchors[kept],
        )  # fmt: skip
        opinions, owners = opinions.take(kept[rows]), np.where(is_aside[kept[rows]], NOBODY, owners)
        entity_scores = batch.scopes.settle(entities, entity_scores, owners, opinions.probabilities)
        findings = to_findings(
            batch.segments, batch.scopes, post_scores.argmax(1), entities, entity_scores.argmax(1), opinions,
            owners, intents,
        )  # fmt: skip
        if not self._gold:
            return Prediction(findings)
        assert output.all_presence is not None
        gold = self._gold_aspects.outputs(output.all_presence, output.polarity[detected_end:aspects_end])
        targets = self._target_scores(
            self._gold, post_scores, entity_scores, output.polarity[keywords.stop :]
        )
        return Prediction(findings, GoldOutputs(gold.presence, gold.aspects, targets, post_scores))

    def _of_posts(self, output: ModelOutput[HostArray]) -> tuple[Floats, Floats, Flags]:
        """Each post's (3) scores, those towards its brand, and its (5) intents."""
        whole, brand = output.post_polarity, output.brand
        has_words = np.bincount(self.batch.sentence_texts, minlength=len(whole)) > 0
        intents = (brand.intents if brand else np.zeros((len(whole), len(INTENTS)))) > INTENT_THRESHOLD
        intents &= has_words[:, None]
        of_brand = brand.polarity if brand and self._is_general else whole
        for scores in (whole, of_brand):
            scores[~has_words] = SURELY_NEUTRAL
            _make_neutral(scores, intents[:, PROMOTION])
        return whole, of_brand, intents

    def _detected_opinions(
        self, output: ModelOutput[HostArray], count: int, intents: Flags
    ) -> tuple[Opinions, Floats, Flags]:
        """With the certainty that each is an opinion at all, and whether it is of nobody that is watched."""
        batch, brand, rows = self.batch, output.brand, slice(count)
        sentences, aspect_words = output.sentences[rows], self._token_words[output.aspect_tokens[rows]]
        names = np.array(self._domain.aspects, object)[output.aspects[rows]]
        texts, anchors = batch.sentence_texts[sentences], self._token_words[output.opinion_tokens[rows]]
        if brand:
            first, end = batch.word_ranges(brand.targets[rows])
            targets = np.where(brand.targets[rows, 0] < brand.targets[rows, 1], [first, end - 1], NO_TARGET)
        else:
            is_named = self._names_a_thing(aspect_words, anchors) & (names != OVERALL)
            targets = np.where(is_named, [aspect_words, aspect_words], NO_TARGET)
        # In a review "neutral" is a mild opinion. Among posts of any kind it is news, or a question.
        certainty = np.maximum(output.presence[rows], 0 if self._is_general else ALWAYS_KEPT)
        if not (brand and self._is_general):
            naming = np.where(targets == NO_TARGET, aspect_words, targets)
            evidence = self._evidence(sentences, naming[0], naming[1], anchors)
            opinions = Opinions(texts, sentences, names, output.polarity[rows], *evidence, anchors, *targets)
            distinct = _distinct(opinions, output.aspects[rows], output.presence[rows], by_target=False)
            return opinions.take(distinct), certainty[distinct], np.zeros(len(distinct), np.bool_)

        first, end = batch.word_ranges(brand.clauses[rows])
        evidence = batch.scopes.clauses.around(first, end - 1, first, end)
        opinions = Opinions(texts, sentences, names, output.polarity[rows], *evidence, anchors, *targets)
        distinct = _distinct(opinions, output.aspects[rows], certainty, by_target=True)
        found = opinions.take(distinct), output.aspects[distinct], certainty[distinct]
        distinct = distinct[self._is_likely(*found)]
        is_third_party = brand.third_party[rows] > 0.5
        # A wish, or a verdict on somebody else, leaves a post neutral and still stands.
        is_wish = intents[texts, REQUEST] & (names == FEATURES)
        certainty[(is_third_party | is_wish) & (opinions.probabilities.argmax(1) != NEUTRAL)] = ALWAYS_KEPT
        # Where a post names several, the rules of scope say whose it is.
        mentions = batch.segments.mention_words
        is_aside = is_third_party & (self._entities.counts[texts] == 1)
        is_aside &= mentions.searchsorted(first) == mentions.searchsorted(end)
        opinions = opinions.take(distinct)
        _follow_brand(opinions, brand.polarity, is_third_party[distinct])
        return opinions, certainty[distinct], is_aside[distinct]

    def _is_likely(self, opinions: Opinions, aspects: Indices, certainty: Floats) -> Flags:
        """A post's likeliest opinion of each verdict, and those that are likely in aspect and verdict."""
        texts, labels = opinions.texts, opinions.probabilities.argmax(1)
        chance = certainty * opinions.probabilities.max(1)
        points = (texts * len(self._domain.aspects) + aspects) * len(POLARITIES) + labels
        is_repeat = ~_is_likeliest(points, chance) & (opinions.target_first == NO_TARGET)
        needs = np.where(is_repeat, REPEAT_NEEDS, FURTHER_NEEDS) * self._domain.threshold
        is_likely: Flags = chance.round(6) >= np.minimum(needs, ENOUGH_CHANCE)
        is_likely |= self._entities.counts[texts] > 1  # any may be a rival's only one
        return is_likely | _is_likeliest(texts * len(POLARITIES) + labels, chance)

    def _names_a_thing(self, words: Indices, anchors: Indices) -> Flags:
        """With nothing named, attention falls on the opinion word ("pricey"), a tag or a small word."""
        segments = self.batch.segments
        kinds, lengths = segments.kinds[words], segments.ends[words] - segments.starts[words]
        is_word = (kinds == Kind.IDEOGRAPH.value) | (ALPHABETIC.take(kinds) & (lengths > 2))
        names: Flags = is_word & (words != anchors) & (segments.words.replacements[words] == 0)
        return names

    def _keyword_opinions(self, probabilities: Floats, opinion_tokens: Indices) -> Opinions:
        (first, end), clause_words = self._keywords, self.batch.sentence_words
        clauses = rows_of(clause_words, first)
        last, anchors = np.minimum(end, clause_words[clauses + 1]) - 1, self._token_words[opinion_tokens]
        evidence = self._evidence(clauses, first, last, anchors)
        texts = self.batch.sentence_texts[clauses]
        return Opinions(texts, clauses, self._keyword_names, probabilities, *evidence, anchors, first, last)

    def _evidence(
        self, sentences: Indices, first: Indices, last: Indices, anchors: Indices
    ) -> tuple[Indices, Indices]:
        """The clauses that hold an opinion word, and those from `first` to `last` that name its aspect."""
        floor, ceiling = self.batch.sentence_words[[sentences, sentences + 1]]
        near = (anchors >= first - EVIDENCE_REACH) & (anchors <= last + EVIDENCE_REACH)
        anchors = np.where(near, anchors, first).clip(floor, ceiling - 1)
        return self.batch.scopes.clauses.around(
            np.minimum(first, anchors), np.maximum(last, anchors), floor, ceiling
        )

    def _target_scores(self, gold: GoldInputs, posts: Floats, entities: Floats, terms: Floats) -> Floats:
        """(Z, 3). An entity has the scores that are served. A target that is not named has its post's."""
        keys = zip(self._entities.texts.tolist(), self._entities.names, strict=True)
        by_entity, by_term = dict(zip(keys, entities, strict=True)), defaultdict(list)
        for name, row in zip(self._term_names, terms, strict=True):
            by_term[int(name)].append(row)
        scores = posts[[target.post for target in gold.targets]]
        for at, target in enumerate(gold.targets):
            if at in by_term:
                scores[at] = strongest_scores(np.array(by_term[at]))
            elif target.mention is not None:
                scores[at] = by_entity[target.post, target.mention]
        return scores


def _terms(gold: GoldInputs) -> Places:
    """The targets that are read as keywords are, each named by its row."""
    rows = [
        (target.post, *span, at)
        for at, target in enumerate(gold.targets)
        if target.mention is None
        for span in target.spans
        if span[0] < span[1]
    ]
    posts, starts, ends, names = np.array(rows, np.int64).reshape(-1, 4).T
    return Places(posts, starts, ends, list(map(str, names)))


def _make_neutral(scores: Floats, rows: Flags) -> None:
    """Positive and negative keep their order, for a contest that allows only those."""
    scores[rows] = 0.9 * SURELY_NEUTRAL + 0.1 * scores[rows]


def _is_factual(texts: Indices, labels: Indices, certainty: Floats, post_scores: Floats) -> Flags:
    """Which opinions are no more than a topic that news or a question brings up.

    They are those of a neutral post that are neutral too, or less certain than its neutrality. But a post can
    also be neutral because it both praises and blames, and then its praise and blame are kept.
    """
    post_polarity, neutrality = post_scores.argmax(1), post_scores[:, NEUTRAL]
    has_label = np.zeros((len(POLARITIES), len(post_polarity)), np.bool_)
    has_label[labels, texts] = True
    is_mixed = (has_label[NEUTRAL - 1] & has_label[NEUTRAL + 1])[texts]
    is_weak = (labels == NEUTRAL) | (~is_mixed & (certainty < neutrality[texts]))
    factual: Flags = (post_polarity[texts] == NEUTRAL) & is_weak & (certainty != ALWAYS_KEPT)
    return factual


def _follow_brand(opinions: Opinions, brand_scores: Floats, is_third_party: Flags) -> None:
    """A post's only opinion cannot go against the post, which was read whole."""
    scores = brand_scores[opinions.texts]
    is_against = (scores.argmax(1) - NEUTRAL) * (opinions.probabilities.argmax(1) - NEUTRAL) < 0
    is_against &= (np.bincount(opinions.texts)[opinions.texts] == 1) & ~is_third_party
    opinions.probabilities[is_against] = scores[is_against]


def _distinct(opinions: Opinions, aspects: Indices, certainty: Floats, by_target: bool) -> Indices:
    """In order. An aspect recurs in a sentence only with another verdict, or perhaps a target of its own."""
    keys = (opinions.clauses * (aspects.max(initial=0) + 1) + aspects) * len(POLARITIES)
    keys += opinions.probabilities.argmax(1)
    has_target = opinions.target_first != NO_TARGET
    return where(_is_likeliest(keys, certainty + 2 * has_target) | (has_target & by_target))


def _is_likeliest(groups: Indices, chance: Floats) -> Flags:
    """Of its group. The first wins ties."""
    order = np.lexsort([-chance.round(6), groups])
    is_likeliest, ordered = np.ones(len(groups), np.bool_), groups[order]
    is_likeliest[order[1:]] = ordered[1:] != ordered[:-1]
    return is_likeliest


def _deduplicate(opinions: Opinions, keywords_from: int) -> Indices:
    """In text order, the row of the least neutral opinion on each keyword's aspect in a clause, and the rest.

    The last wins ties.
    """
    keys = opinions.clauses * len(opinions.clauses) + numbered(opinions.aspects.tolist())
    keys = np.where(np.isin(keys, keys[keywords_from:]), keys, keys.max() + 1 + np.arange(len(keys)))
    chosen = where(_is_likeliest(keys[::-1], -opinions.probabilities[::-1, NEUTRAL])[::-1])
    return chosen.take(opinions.clauses[chosen].argsort(kind="stable"))
