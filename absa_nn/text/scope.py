"""Which entity an opinion is about, after the scope rules of GTI at TASS 2016.

A sentence that names one entity is wholly about it. One that names several is cut between them, at
punctuation or a conjunction. Entities with no other word between them share one scope.
"""

from functools import cached_property

import numpy as np

from absa_nn.columns import Places
from absa_nn.compiled import compiled
from absa_nn.ragged import Floats, Indices, bounds, covered, numbered, rows_of, where
from absa_nn.results import NEUTRAL, POLARITIES
from absa_nn.text.clauses import Clauses
from absa_nn.text.entities import Entities
from absa_nn.text.rivals import NOBODY, RivalPost, find_rivals
from absa_nn.text.roles import JOINS, Links
from absa_nn.text.segment import Segments
from absa_nn.text.strings import Flags

_SURELY = np.eye(len(POLARITIES))
_MOST_JOINING = 2  # words, as in "A, and B"


@compiled
def are_joined(between: Links) -> bool:
    """Given the words between two mentions: whether they are as in "A B", "A, B" and "A, and B"."""
    joining = 0
    for link in between[:_MOST_JOINING]:
        joining += link & JOINS
    return joining == len(between)


@compiled
def clause_length(between: Links) -> int:
    """How many of the words between two mentions are in the first one's clause; 0 with no break."""
    length, surest = 0, 1
    for at, link in enumerate(between):
        if link // 2 >= surest:
            length, surest = at + 1, link // 2
    return length


@compiled
def _between_mentions(
    words: Indices, texts: Indices, entities: Indices, links: Links, begins_sentence: Flags
) -> tuple[Flags, Flags, Indices]:
    """Which of (M) mentions begin a group, which name another than the one before, and the cuts between."""
    begins_group, is_turn = np.ones(len(words), np.bool_), np.zeros(len(words), np.bool_)
    cuts, count = np.empty(len(words), np.int64), 0
    for mention in range(1, len(words)):
        if texts[mention] == texts[mention - 1]:
            first, end = words[mention - 1] + 1, words[mention]
            begins_group[mention] = not are_joined(links[first:end])
            is_turn[mention] = entities[mention] != entities[mention - 1]
            may_cut = begins_group[mention] & is_turn[mention]
            for word in range(first, end + 1):
                may_cut &= not begins_sentence[word]
            length = clause_length(links[first:end])
            if may_cut and length:
                cuts[count], count = first + length, count + 1
    return begins_group, is_turn, cuts[:count]


class Scopes:
    """How the M mentions of a batch divide its sentences into C clauses, and fall into G groups."""

    def __init__(self, segments: Segments, mentions: Places, entities: Entities | None = None) -> None:
        """Rivals are told from a post's subject only if `entities` are given."""
        self._segments, self._words, self._texts = segments, segments.mention_words, mentions.texts
        named = entities.of_mentions if entities else numbered(mentions.names)
        begins = np.zeros(len(segments.words) + 1, np.bool_)
        begins[segments.sentence_words] = True
        # (M) not joined to the one before
        self._begins_group, is_turn, cuts = _between_mentions(
            self._words, self._texts, named, segments.words.traits.links, begins
        )
        self.turns = where(is_turn)
        begins[cuts] = True
        self._rivals: dict[int, RivalPost] = {}  # by text
        if entities and mentions.names:
            self._rivals, around_rivals = find_rivals(self.clauses, entities, mentions.texts)
            begins[around_rivals] = True
        self.clause_words = where(begins)  # (C + 1)

    @cached_property
    def clauses(self) -> Clauses:
        """The finer clauses of grammar, whoever they name."""
        return Clauses(self._segments)

    def owners(
        self, entities: Entities, entity_polarity: Indices, texts: Indices, clauses: Indices, labels: Indices,
        anchors: Indices,
    ) -> tuple[Indices, Indices]:  # fmt: skip
        """Each of Q opinions once for each of its entities, and that entity's row, or else NOBODY.

        `entity_polarity` (E) and `labels` (Q) are the polarities of the entities and the opinions, and
        `anchors` (Q) the words that most decide the latter.
        """
        rows, owners = self._by_names(entities, entity_polarity, texts, clauses, labels)
        if not self._rivals:
            return rows, owners
        kept, edges = np.ones(len(rows), np.bool_), rows.searchsorted(np.arange(len(texts) + 1))
        verdicts = self._verdicts(clauses, anchors, labels - NEUTRAL)
        ranges = texts.searchsorted(np.add.outer(list(self._rivals), (0, 1))).tolist()
        for post, (first, end) in zip(self._rivals.values(), ranges, strict=True):
            for row, owner in enumerate(post.owners(verdicts[first:end].tolist()), first):
                if owner is not None:
                    owners[edges[row]], kept[edges[row] + 1 : edges[row + 1]] = owner, False
        return rows[kept], owners[kept]

    def settle(self, entities: Entities, scores: Floats, owners: Indices, probabilities: Floats) -> Floats:
        """The entities' (E, 3) scores, where those of a subject and its rivals follow their (Q, 3) opinions.

        The network reads a post's mood, and the words around a name, whoever they are about.
        """
        if not self._rivals:
            return scores
        scores, signs = scores.copy(), (scores.argmax(1) - NEUTRAL).tolist()
        weights = (probabilities.argmax(1) - NEUTRAL) * probabilities.max(1)
        said = np.sign(np.bincount(owners + 1, weights, len(scores) + 1)[1:]).astype(np.int64).tolist()  # (E)
        for text, post in self._rivals.items():
            rows = range(entities.bounds[text], entities.bounds[text + 1])
            of_rivals = {said[row] for row in rows if row != post.subject}
            of_others = {said[row] for row in rows} | {-1 if post.subject == NOBODY else 0}
            for row in rows:
                sign, direction = signs[row], post.direction(row)
                if row == post.subject and sign and (sign < 0 if direction else sign not in of_rivals):
                    continue  # no rival explains it, and the whole post says more than its parts
                if said[row] or direction < 0:
                    settled = -1 if direction < 0 and row == post.subject else said[row] or -1
                elif sign * direction < 0 or (sign and sign in of_others):  # it may only be borrowed
                    settled = sign * (row == post.subject and self._has_own_clause(text, post, sign))
                else:
                    continue
                if settled != sign:
                    scores[row] = _SURELY[settled + NEUTRAL]
        return scores

    def _has_own_clause(self, text: int, post: RivalPost, sign: int) -> bool:
        """Whether any clause of a post would be about its subject, if it had an opinion of this sign."""
        words = self._segments.starts.searchsorted(self._segments.text_starts[text : text + 2])
        clauses = np.arange(*self.clause_words.searchsorted(words))
        verdicts = self._verdicts(clauses, self.clause_words[clauses], np.full(len(clauses), sign))
        return post.subject in post.owners(verdicts.tolist())

    def _verdicts(self, clauses: Indices, anchors: Indices, signs: Indices) -> Indices:
        """(Q, 5) rows of `rivals.Verdict`."""
        first, end = self.clause_words[clauses], self.clause_words[clauses + 1]
        return np.array([first, end, rows_of(self._segments.sentence_words, first), anchors, signs]).T

    def _by_names(
        self, entities: Entities, entity_polarity: Indices, texts: Indices, clauses: Indices, labels: Indices
    ) -> tuple[Indices, Indices]:
        counts = entities.counts[texts]
        sole = np.where(counts > 0, entities.bounds[texts], NOBODY)  # the subject, where there is one
        if not len(shared := where(counts > 1)):
            return np.arange(len(texts)), sole
        group_bounds, members = self._groups(entities)
        groups, is_named = self._group_of(
            group_bounds, entity_polarity[members], texts[shared], clauses[shared], labels[shared]
        )
        # A review that names a rival in passing stays on its subject.
        listed = where(is_named | ~entities.has_subject[texts[shared]])
        shared, groups, is_named = shared[listed], groups[listed], is_named[listed]
        first, end = group_bounds[groups], group_bounds[groups + 1]
        opinions, rows = np.arange(len(shared)).repeat(end - first), members[covered(first, end)]
        # In "unlike A, B is great" the comma only looks like a list's.
        against = is_named[opinions] & (
            (entity_polarity[rows] - NEUTRAL) * (labels[shared][opinions] - NEUTRAL) < 0
        )
        all_against = np.bincount(opinions[~against], minlength=len(shared)) == 0
        kept = ~against | all_against[opinions]

        repeats = np.ones(len(texts), np.int64)
        repeats[shared] = np.bincount(opinions[kept], minlength=len(shared))
        owners, edges = sole.repeat(repeats), bounds(repeats)
        owners[covered(edges[shared], edges[shared + 1])] = rows[kept]
        return np.arange(len(texts)).repeat(repeats), owners

    def _groups(self, entities: Entities) -> tuple[Indices, Indices]:
        """(G + 1) bounds, and each group's entities, once each."""
        groups = self._begins_group.cumsum() - 1
        firsts = np.sort(np.unique(groups * len(entities.names) + entities.of_mentions, return_index=True)[1])
        return bounds(np.bincount(groups[firsts])), entities.of_mentions[firsts]

    def _group_of(
        self, group_bounds: Indices, polarities: Indices, texts: Indices, clauses: Indices, labels: Indices
    ) -> tuple[Indices, Flags]:
        """Each opinion's group, and whether its own clause names it. `polarities` are the members'."""
        starts, count = self._words[self._begins_group], len(group_bounds) - 1
        first, end = (starts.searchsorted(self.clause_words[at]) for at in (clauses, clauses + 1))
        # "A is better than B" has no break, so the opinion goes to the first side that it agrees with.
        agrees = np.zeros((len(POLARITIES), count + 1), np.bool_)
        agrees[polarities, np.arange(count).repeat(np.diff(group_bounds))] = agrees[:, -1] = True
        cells, row_starts = where(agrees.ravel()), labels * (count + 1)
        agreeing = cells[cells.searchsorted(row_starts + first)] - row_starts
        last_named = np.maximum(first - 1, self._texts[self._begins_group].searchsorted(texts))
        return np.where(agreeing < end, agreeing, np.where(first < end, first, last_named)), first < end
