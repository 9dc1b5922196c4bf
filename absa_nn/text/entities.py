"""Each text's entities, and the polarity towards each."""

from collections.abc import Sequence

import numpy as np

from absa_nn.columns import Places
from absa_nn.compiled import compiled
from absa_nn.ragged import Floats, Indices, bounds, numbered, where
from absa_nn.results import NEUTRAL, POLARITIES

# Of several mentions, the highest positive and negative scores count, and the lowest for neutral.
_SIGNS = np.where(np.arange(len(POLARITIES)) == NEUTRAL, -1.0, 1.0)


def strongest_scores(probabilities: Floats) -> Floats:
    """(3) scores for something named several times: a mention in passing does not dilute an opinion."""
    scores: Floats = _strongest_by_group(probabilities, np.zeros(len(probabilities), np.int64), 1)[0]
    return scores


@compiled
def _strongest_by_group(probabilities: Floats, groups: Indices, count: int) -> Floats:
    scores = np.full((count, len(_SIGNS)), np.nan)
    for row, group in enumerate(groups):
        for label, sign in enumerate(_SIGNS):
            if not sign * scores[group, label] >= sign * probabilities[row, label]:
                scores[group, label] = probabilities[row, label]
    return scores


@compiled
def _distinct(texts: Indices, names: Indices, subjects: int) -> tuple[Indices, Indices]:
    """Of the subjects and then the mentions: the first of each name in each text, and each one's row."""
    firsts, rows, count = np.empty(len(texts), np.int64), np.empty(len(texts), np.int64), 0
    last_rows, subject, mention = np.full(len(texts), -1), 0, subjects  # by name
    for _ in range(len(texts)):
        if mention == len(texts) or (subject < subjects and texts[subject] <= texts[mention]):
            at, subject = subject, subject + 1
        else:
            at, mention = mention, mention + 1
        if last_rows[names[at]] < 0 or texts[firsts[last_rows[names[at]]]] != texts[at]:
            firsts[count], last_rows[names[at]], count = at, count, count + 1
        rows[at] = last_rows[names[at]]
    return firsts[:count], rows


class Entities:
    """E rows for N texts with M mentions: a text's subject, then each other entity that it names, once."""

    def __init__(self, subjects: Sequence[str | None], mentions: Places) -> None:
        self.has_subject = np.array([subject is not None for subject in subjects], np.bool_)  # (N)
        names = [subject for subject in subjects if subject is not None] + mentions.names
        texts = np.concatenate([where(self.has_subject), mentions.texts])
        firsts, rows = _distinct(texts, numbered(names), len(names) - len(mentions.names))
        self.names = np.fromiter(names, object, len(names))[firsts]  # (E)
        self.texts = texts[firsts]  # (E)
        self.counts = np.bincount(self.texts, minlength=len(subjects))  # (N)
        self.bounds = bounds(self.counts)  # (N + 1)
        self.of_mentions = rows[len(names) - len(mentions.names) :]  # (M)
        # Where the subject is the only one, all of the post is about it, not just the words near its name.
        self.to_classify = where(~(self.has_subject & (self.counts == 1))[mentions.texts])  # of the mentions

    def scores(self, posts: Floats, mentions: Floats) -> Floats:
        """(E, 3) from those of the mentions in `to_classify`. An entity with none has its post's (N, 3)."""
        scores, rows = posts.take(self.texts, 0), self.of_mentions[self.to_classify]
        if len(rows):
            scores[rows] = _strongest_by_group(np.ascontiguousarray(mentions), rows, len(scores))[rows]
        return scores
