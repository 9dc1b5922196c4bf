"""Which remarks have become more common than chance allows.

No candidate depends on when its posts were written, so dealing the posts out to the two periods at random
shows what the best of them reaches by chance alone.

Shapes: N remarks, P posts, C candidates, D deals.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import xlogy

from absa_nn.meanings import unit
from absa_nn.ragged import Floats, Indices, Vectors, where
from worker.analysis.themes.candidates import find_candidates
from worker.analysis.themes.groups import rows_of

FALSE_ALARMS = 0.03  # the share of unchanged periods that show a rise
LEAST_POSTS = 5
LEAST_RATIO = 2.0  # of a theme's share of the recent posts to its share of those before
ROUNDS, DEALS = 10, 20
HOPELESS = 18  # deals that beat the best candidate, or a quarter of those so far: more would change nothing
CLOSE = 0.6  # a remark so like a rise's centre belongs to it, and so does another rise

Flags = NDArray[np.bool_]


def find_rises(
    vectors: Vectors, tokens: sparse.csr_array, posts: Indices, is_recent: Flags, tests: int = 1
) -> list[tuple[Indices, float]]:
    """Each rise's remarks, of both periods, the strongest first. `posts` (N) are rows of `is_recent` (P)."""
    if is_recent.all() or is_recent[posts].sum() < LEAST_POSTS:
        return []
    members, odds = find_candidates(vectors, tokens)
    has_post = members @ rows_of(posts[:, None], len(is_recent))  # (C, P)
    has_post.data[:] = 1
    surprise = _beyond_chance(has_post, odds, is_recent, tests)

    rises: list[tuple[Indices, float]] = []
    centres = np.zeros((0, vectors.shape[1]), np.float32)
    is_taken = np.zeros(len(is_recent), np.bool_)
    for at in np.argsort(-surprise, kind="stable")[: (surprise > 0).sum()]:
        rows = members.indices[slice(*members.indptr[at : at + 2])]
        recent = rows[is_recent[posts[rows]]]
        centre = unit(vectors[recent].sum(0))
        if is_taken[posts[recent]].mean() < 0.4 and (centres @ centre < CLOSE).all():
            widened = np.union1d(rows, where(vectors @ centre >= CLOSE))
            own = is_recent[np.unique(posts[widened])]
            rows = widened if has_risen(own.sum(), len(own), is_recent.mean()) else np.sort(rows)
            rises.append((rows, float(surprise[at])))
            centres = np.vstack([centres, centre])
            is_taken[posts[rows]] = True
    return rises


def has_risen(recent: Indices, sizes: Indices | int, share: float) -> Flags:
    """Whether `recent` of `sizes` posts is worth telling, where `share` of all posts are recent."""
    is_more: Flags = recent * (1 - share) >= LEAST_RATIO * share * (sizes - recent)
    return is_more & (recent >= LEAST_POSTS)


def _beyond_chance(has_post: sparse.csr_array, odds: Floats, is_recent: Flags, tests: int) -> Floats:
    """(C) the log of the odds by which each beats the best that chance gives."""
    sizes, share = np.diff(has_post.indptr), float(is_recent.mean())
    # The log of the likelihood ratio, for each size that occurs and each count of recent posts.
    distinct, which = np.unique(sizes, return_inverse=True)
    size, recent = distinct[:, None], np.arange(distinct.max(initial=0) + 1).clip(max=distinct[:, None])
    terms = xlogy(every := np.arange(recent.shape[1]), every)
    ratios = terms[recent] + terms[size - recent] - terms[size]
    ratios -= recent * np.log(share) + (size - recent) * np.log1p(-share)
    ratios = np.where(has_risen(recent, size, share), ratios, -np.inf).astype(np.float32)

    def scores(deals: Flags) -> Floats:
        """(P, D) to (C, D)"""
        counts = (has_post @ deals.astype(np.float32)).astype(np.int32)
        found: Floats = ratios.take(counts + (which * ratios.shape[1])[:, None]) + odds[:, None]
        return found

    found, rng = scores(is_recent[:, None])[:, 0] - np.log(tests), np.random.default_rng(0)
    by_chance, before = np.zeros(0), int((~is_recent).sum())
    for _ in range(ROUNDS):
        deals = np.ones((len(is_recent), DEALS), np.bool_)
        for deal in deals.T:  # five times as fast as a shuffle
            deal[rng.choice(len(deal), before, replace=False, shuffle=False)] = False
        by_chance = np.r_[by_chance, scores(deals).max(0, initial=0)]
        if (by_chance >= found.max(initial=0)).sum() >= min(HOPELESS, len(by_chance) / 4):
            return np.zeros(len(found))
    surprise: Floats = found - np.quantile(by_chance, 1 - FALSE_ALARMS)
    return surprise
