"""A trained linear SVM as plain arrays, voting as libsvm does."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from absa_nn.ragged import Floats
from absa_nn.results import POLARITIES

CLASS_PAIRS = np.array(list(combinations(range(len(POLARITIES)), 2)))  # (D, 2) a classifier for each


class Svm:
    def __init__(self, features: Sequence[str], weights: Floats, intercepts: Floats) -> None:
        """A margin above zero is a vote for the first class of its pair."""
        if (weights.shape, intercepts.shape) != ((len(features), len(CLASS_PAIRS)), (len(CLASS_PAIRS),)):
            raise ValueError("its weights do not belong to its features")
        self.rows = {feature: row for row, feature in enumerate(features)}
        self.weights, self.intercepts = weights, intercepts

    def margins(self, examples: Sequence[Sequence[str]]) -> Floats:
        """(Q, D)"""
        known = ([self.rows[feature] for feature in each if feature in self.rows] for each in examples)
        sums: Floats = np.array([self.weights[rows].sum(0) for rows in known]).reshape(-1, len(CLASS_PAIRS))
        return sums + self.intercepts


def votes(margins: Floats) -> Floats:
    """(Q, 3). The first class with the most wins."""
    counts: Floats = np.eye(len(POLARITIES))[np.where(margins > 0, *CLASS_PAIRS.T)].sum(1)
    return counts


def confidences(margins: Floats) -> Floats:
    """(Q): the winner's narrowest margin, squashed to between 0 and 1. It is no calibrated probability."""
    winners = votes(margins).argmax(1)[:, None]
    own = np.select([winners == CLASS_PAIRS[:, 0], winners == CLASS_PAIRS[:, 1]], [margins, -margins], np.inf)
    squashed: Floats = (1 + np.tanh(own.min(1))) / 2
    return squashed
