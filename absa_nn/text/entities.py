"""Each text's entities, and the polarity towards each."""

from collections.abc import Sequence

import numpy as np

from absa_nn.columns import Places
from absa_nn.ragged import Floats, Indices, bounds, numbered, where
from absa_nn.results import NEUTRAL, POLARITIES

# Of several mentions, the highest positive and negative scores count, and the lowest for neutral.
_SIGNS = np.where(np.arange(len(POLARITIES)) == NEUTRAL, -1.0, 1.0)


def strongest_scores(probabilities: Floats) -> Floats:
    """(3) scores for something named several times: a mention in passing does not dilute an opinion."""
    scores: Floats = _strongest_by_group(probabilities, np.zeros(len(probabilities), np.int64), 1)[0]
    return scores


def _strongest_by_group(probabilities: Floats, groups: Indices, count: int) -> Floats:
    scores = np.full((len(_SIGNS), count), -np.inf)
    for best, signed in zip(scores, (probabilities * _SIGNS).T, strict=True):
        np.maximum.at(best, groups, signed)
    scores *= _SIGNS[:, None]
    return scores.T


class Entities:
    """E rows for N texts with M mentions: a text's subject, then each other entity that it names, once."""

    def __init__(self, subjects: Sequence[str | None], mentions: Places) -> None:
        self.has_subject = np.array([subject is not None for subject in subjects], np.bool_)  # (N)
        names = [subject for subject in subjects if subject is not None] + mentions.names
        texts = np.concatenate([where(self.has_subject), mentions.texts])
        if len(names) > 1:
            keys = texts * len(names)
            _, firsts, distinct = np.unique(keys + numbered(names), return_index=True, return_inverse=True)
            order = (keys[firsts] + firsts).argsort(kind="stable")
            firsts, rows = firsts[order], order.argsort(kind="stable")[distinct]
        else:
            firsts = rows = np.arange(len(names))
        self.names = np.array(names, object)[firsts]  # (E)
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
            scores[rows] = _strongest_by_group(mentions, rows, len(scores))[rows]
        return scores
