"""Which entities a list holds, and in what order. All of it is on arrays: there may be very many."""

import numpy as np

from worker.store.census import Tally
from worker.store.sums import Table
from worker.web.measures import SCORES, SMALL_SAMPLE
from worker.web.parameters import RankingQuery


def rank(tally: Tally, query: RankingQuery) -> Table:
    """The rows of the entities that match, in order. The tally is of this period, and then the one before."""
    rows = np.flatnonzero(tally.mentions.any(axis=(0, 2)))
    if wanted := query.q.strip().casefold():
        rows = rows[np.array([wanted in name for name in tally.folded], bool)[rows]]
    counts = tally.mentions[:2, rows]
    totals = counts @ (1, 1, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        nets, growth = counts @ SCORES / totals, totals[0] / totals[1]
    # One happy post is a net of +100. So small samples follow the rest, whichever way the list runs.
    key, small = {
        "volume": (totals[0], False),
        "name": (tally.alphabetical[rows], False),
        "net": (nets[0], totals[0] < SMALL_SAMPLE),
        "net_change": (nets[0] - nets[1], totals.min(axis=0) < SMALL_SAMPLE),
        "volume_change": (growth, totals.max(axis=0) < SMALL_SAMPLE),
    }[query.sort]
    ordered = key if query.order == "asc" else -key
    keys = (tally.alphabetical[rows], -totals[0], ordered, np.broadcast_to(small, rows.shape))
    ranked: Table = rows[np.lexsort(keys)]
    return ranked


def rank_lifetime(tally: Tally) -> Table:
    """In the order of `absa report`."""
    totals = tally.mentions[-1].sum(axis=1)
    return np.lexsort((tally.alphabetical, -totals))[: np.count_nonzero(totals)]
