"""Which entity an opinion is about, after the scope rules of GTI at TASS 2016.

A sentence that names one entity is wholly about it. One that names several is cut between them, at
punctuation or a conjunction. Entities with no other word between them share one scope.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from absa_nn.columns import Places
from absa_nn.ragged import Floats, Indices, bounds, covered, numbered, rows_of, where
from absa_nn.results import NEUTRAL, POLARITIES
from absa_nn.text.clauses import Clauses
from absa_nn.text.entities import Entities
from absa_nn.text.normalise import fold
from absa_nn.text.rivals import NOBODY, RivalPost, find_rivals
from absa_nn.text.segment import Segments

_SURELY = np.eye(len(POLARITIES))
_MOST_JOINING = 2  # words, as in "A, and B"
_JOINING = frozenset(", ， 、 & / + and or nor y e o ni et ou en of und ve и или و 和 与 跟 及".split())
# Where a clause ends, the surest signs first.
_BREAKS = (
    frozenset(
        "; ； but whereas while although though however yet unlike pero mientras aunque sino "
        "mais tandis maar terwijl aber ama fakat ancak но зато однако لكن ولكن بينما 但 而 却".split()
    ),
    frozenset(", ， ، : ： - -- – — (".split()),
    frozenset("and y et en und ve и а".split()),
)


def are_joined(between: Sequence[str]) -> bool:
    """Given the folded words between two mentions: whether they are as in "A B", "A, B" and "A, and B"."""
    return len(between) <= _MOST_JOINING and _JOINING.issuperset(between)


def clause_length(between: Sequence[str]) -> int:
    """How many of the folded words between two mentions are in the first one's clause; 0 with no break."""
    for signs in _BREAKS:
        if not signs.isdisjoint(between):
            return max(count for count, word in enumerate(between, 1) if word in signs)
    return 0


class Scopes:
    """How the M mentions of a batch divide its sentences into C clauses, and fall into G groups."""

    def __init__(self, segments: Segments, mentions: Places, entities: Entities | None = None) -> None:
        """Rivals are told from a post's subject only if `entities` are given."""
        self._segments = segments
        self.clause_words: Indices = segments.sentence_words  # (C + 1)
        self._cut_between(segments, mentions)
        self._rivals: dict[int, RivalPost] = {}  # by text
        if entities and mentions.names:
            self._rivals, cuts = find_rivals(self.clauses, entities, mentions.texts)
            if cuts:
                self.clause_words = np.union1d(self.clause_words, np.array(cuts))

    @cached_property
    def clauses(self) -> Clauses:
        """The finer clauses of grammar, whoever they name."""
        return Clauses(self._segments)

    def _cut_between(self, segments: Segments, mentions: Places) -> None:
        self._words, self._texts = words, texts = segments.mention_words, mentions.texts
        self._begins_group = np.ones(len(words), np.bool_)  # (M) not joined to the one before
        self.turns = later = where(texts[1:] == texts[:-1]) + 1  # the mentions of another than the one before
        if not len(later):
            return
        names, sentences = numbered(mentions.names), rows_of(segments.sentence_words, words)
        is_turn = names[later] != names[later - 1]
        self.turns = later[is_turn]

        may_cut = is_turn & (sentences[later] == sentences[later - 1])
        checked = where(may_cut | (words[later] - words[later - 1] <= _MOST_JOINING + 1))
        later, may_cut = later[checked], may_cut[checked]
        first, end = words[later - 1] + 1, words[later]
        folded = list(map(fold, segments.words[covered(first, end)]))
        gaps = [folded[start:stop] for start, stop in pairwise(bounds(end - first).tolist())]
        joined = np.fromiter(map(are_joined, gaps), np.bool_, len(gaps))
        self._begins_group[later[joined]] = False
        lengths = np.fromiter(map(clause_length, gaps), np.int64, len(gaps))
        cuts = (first + lengths)[may_cut & ~joined & (lengths > 0)]
        self.clause_words = np.sort(np.concatenate([self.clause_words, cuts]), kind="stable")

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
    ) -> tuple[Indices, NDArray[np.bool_]]:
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
