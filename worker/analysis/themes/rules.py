"""A theme as a rule that any remark can be held to, so that it can be a link and a filter.

Its id is a stored format, since saved themes and links hold it.
Shapes: N remarks, S of them that a rule is fitted to, M the width of a vector, K tokens.
"""

import base64
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from scipy import sparse
from scipy.special import expit

from absa_nn.meanings import bundled
from absa_nn.ragged import Indices, Vectors, where
from worker.analysis.themes.groups import blocks
from worker.analysis.themes.remarks import UNIT, Remarks, Sign
from worker.store.archive.verdicts import BadTheme

PREFIX = "~"  # which no saved theme's name begins with
TOKENS = 8
MEMBERS, NEAR, FAR = 400, 600, 300  # at most, of the remarks that a rule is fitted to
PENALTY, TOKEN_PENALTY, STEPS = 0.01, 0.2, 8

Weight = Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)]


class Rule(NamedTuple):
    """A remark matches if the weights of its vector and of its tokens add up to `least`."""

    version: Literal[1]
    meanings: int  # the digest of the vectors that it was fitted to
    sign: Sign | None  # the only polarity that matches
    weights: bytes  # (M) signed
    tokens: dict[int, Weight]
    least: Weight

    @property
    def id(self) -> str:
        return PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def from_id(cls, given: str) -> "Rule":
        try:
            rule = msgspec.msgpack.decode(base64.urlsafe_b64decode(given[len(PREFIX) :] + "=="), type=cls)
        except ValueError:
            raise BadTheme("this is not a theme's whole id") from None
        tokens, width = bundled().table.shape
        if rule.meanings != bundled().digest:
            raise BadTheme("it was found with another release's model: find the theme again")
        if len(rule.weights) != width or not all(0 <= token < tokens for token in rule.tokens):
            raise BadTheme("this is not a theme's whole id")
        return rule


class Matcher:
    """Holds some remarks to any number of rules."""

    def __init__(self, remarks: Remarks) -> None:
        self._signs, self._by_token = remarks.signs, remarks.tokens.tocsc()
        self._vectors = remarks.vectors

    def rows(self, rule: Rule) -> Indices:
        weights = np.frombuffer(rule.weights, np.int8).astype(np.float32)  # the sums stay whole, and so exact
        scores = np.empty(len(self._vectors), np.int64)
        for block in blocks(len(scores), len(weights)):
            scores[block] = self._vectors[block].astype(np.float32) @ weights
        for token, weight in rule.tokens.items():
            scores[self.having(token)] += weight
        return where((scores >= rule.least) & (True if rule.sign is None else self._signs == rule.sign))

    def having(self, token: int) -> Indices:
        rows: Indices = self._by_token.indices[slice(*self._by_token.indptr[token : token + 2])]
        return rows


class Fitter:
    """Finds the rule that best tells a group from the other remarks, by logistic regression."""

    def __init__(self, vectors: Vectors, tokens: sparse.csr_array, sign: Sign | None) -> None:
        self._vectors, self._tokens, self._sign = vectors, tokens, sign
        self._uses = np.bincount(tokens.indices, minlength=tokens.shape[1])

    def fit(self, group: Indices) -> Rule:
        members, width = group[:MEMBERS], self._vectors.shape[1]
        likeness = self._vectors @ self._vectors[members].mean(0)
        others = np.delete(np.arange(len(likeness)), group)
        is_near = np.ones(len(others), np.bool_)
        if len(others) > NEAR:
            is_near[likeness[others].argpartition(-NEAR)[:-NEAR]] = False
        near, far = others[is_near], others[~is_near][:: 1 + len(others) // FAR]
        rows = np.concatenate([members, near, far])
        is_member = np.arange(len(rows)) < len(members)
        # Each stands for those that were left out.
        stands_for = [len(group) / len(members), 1, (len(others) - len(near)) / max(len(far), 1)]
        counts = np.repeat(stands_for, [len(members), len(near), len(far)])

        tokens = self._telling(group)
        inputs = np.c_[self._vectors[rows], self._tokens[rows][:, tokens].toarray(), np.ones(len(rows))]
        penalties = np.repeat([PENALTY, TOKEN_PENALTY, 1e-3], [width, len(tokens), 1])  # (M + K + 1)
        weights = np.zeros(len(penalties))
        for _ in range(STEPS):  # Newton's
            chances = expit(inputs @ weights)
            slope = inputs.T @ (counts * (chances - is_member)) + penalties * weights
            curve = (inputs.T * (counts * chances * (1 - chances))) @ inputs + np.diag(penalties)
            weights -= np.linalg.solve(curve, slope)

        scale = UNIT / max(np.abs(weights[:width]).max(), 0.1)
        *of_tokens, bias = np.rint(weights[width:] * scale * UNIT).astype(int).tolist()
        of_vector = np.rint(weights[:width] * scale).astype(np.int8).tobytes()
        by_token = dict(zip(tokens.tolist(), of_tokens, strict=True))
        return Rule(1, bundled().digest, self._sign, of_vector, by_token, -bias)

    def _telling(self, group: Indices) -> Indices:
        """The tokens that most of the group has, and little else."""
        tokens, uses = np.unique(self._tokens[group].indices, return_counts=True)
        merits = (uses - 1) * uses / self._uses[tokens]
        chosen: Indices = tokens[np.argsort(-merits, kind="stable")[: min(TOKENS, (uses > 1).sum())]]
        return chosen
