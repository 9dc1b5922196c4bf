"""Which entities a list holds, and in what order. All of it is on arrays: there may be very many."""

import numpy as np

from worker.store.buckets import Table
from worker.store.cache import Totals
from worker.web.measures import SCORES, SMALL_SAMPLE
from worker.web.parameters import RankingQuery


def rank(totals: Totals, query: RankingQuery) -> Table:
    """The rows of the entities that match, in order. Range 0 is this period, and 1 the one before."""
    rows = np.flatnonzero(totals.counts.any(axis=(0, 2)))
    if wanted := query.q.strip().casefold():
        rows = rows[np.array([wanted in name for name in totals.cells.folded], bool)[rows]]
    counts, alphabetical = totals.counts[:2, rows], totals.cells.alphabetical()[rows]
    volumes = counts @ (1, 1, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        nets, growth = counts @ SCORES / volumes, volumes[0] / volumes[1]
    # One happy post is a net of +100. So small samples follow the rest, whichever way the list runs.
    key, small = {
        "volume": (volumes[0], False),
        "name": (alphabetical, False),
        "net": (nets[0], volumes[0] < SMALL_SAMPLE),
        "net_change": (nets[0] - nets[1], volumes.min(axis=0) < SMALL_SAMPLE),
        "volume_change": (growth, volumes.max(axis=0) < SMALL_SAMPLE),
    }[query.sort]
    ordered = key if query.order == "asc" else -key
    keys = (alphabetical, -volumes[0], ordered, np.broadcast_to(small, rows.shape))
    ranked: Table = rows[np.lexsort(keys)]
    return ranked


def rank_lifetime(totals: Totals) -> Table:
    """In the order of `absa report`."""
    volumes = totals.counts[-1].sum(axis=1)
    return np.lexsort((totals.cells.alphabetical()[: len(volumes)], -volumes))[: np.count_nonzero(volumes)]
