"""Groups vectors that lie close together.

Shapes: N remarks, S of them in a sample, M the width of a vector, G groups, K neighbours.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage

from absa_nn.meanings import unit
from absa_nn.ragged import Indices, Vectors, where

NO_GROUP = -1
SAMPLE = 4000  # that find the groups. The rest join the nearest.
CELL = 4000  # remarks, on average, among which neighbours are sought
STEPS = 8  # of moving each remark towards its neighbours
LEAST_LIKENESS = 0.42  # between a remark and its group's centre
MERGED_WITHIN = 0.3  # the mean distance between two groups' remarks
SAME_WITHIN = 0.15  # the distance between their centres, with the background left in
BLOCK_CELLS = 500_000
_PRIOR_REMARKS = 100  # with fewer, what they share is as likely chance as background


class Background:
    """What all of a brand's remarks share, such as "bank" and "card", and so tells none apart."""

    def __init__(self, vectors: Vectors) -> None:
        count, width = len(vectors) + _PRIOR_REMARKS, vectors.shape[1]
        self._mean = vectors.sum(0) / count
        centred = vectors - self._mean
        variances, directions = np.linalg.eigh(centred.T @ centred + _PRIOR_REMARKS / width * np.eye(width))
        self._scaling = (directions * variances**-0.25).astype(np.float32)  # half whitened

    def remove(self, vectors: Vectors) -> Vectors:
        return unit((vectors - self._mean) @ self._scaling)


def evenly(count: int, most: int) -> Indices:
    """Rows spread over all, with no chance in the choice."""
    return np.linspace(0, count, min(count, most), endpoint=False, dtype=np.int64)


def blocks(rows: int, width: int) -> list[slice]:
    """Of a table's rows, at least one, each small enough for the CPU's cache."""
    step = max(BLOCK_CELLS // max(width, 1), 1)
    return [slice(first, first + step) for first in range(0, max(rows, 1), step)]


def rows_of(columns: Indices, width: int) -> sparse.csr_array:
    """(G, K) to (G, width), with a 1 in each of those columns."""
    ones, edges = np.ones(columns.size, np.float32), np.arange(0, columns.size + 1, columns.shape[1])
    return sparse.csr_array((ones, columns.ravel(), edges), (len(columns), width))


def nearest(centres: Vectors, vectors: Vectors, count: int) -> tuple[Indices, Vectors]:
    """(G, K): for each centre, the rows of the nearest vectors, the closest first, and their likeness."""
    found, count = [], min(count, len(vectors))
    for block in blocks(len(centres), len(vectors)):
        distances = -centres[block] @ vectors.T
        rows = distances.argmin(1)[:, None] if count == 1 else distances.argpartition(count - 1, 1)[:, :count]
        rows = np.take_along_axis(rows, np.take_along_axis(distances, rows, 1).argsort(1), 1)
        found.append((rows, -np.take_along_axis(distances, rows, 1)))
    rows, likeness = map(np.concatenate, zip(*found, strict=True))
    return rows, likeness


def _sums(vectors: Vectors, labels: Indices) -> Vectors:
    """(G, M)"""
    sums: Vectors = rows_of(labels[:, None], labels.max() + 1).T @ vectors
    return sums


def cells(vectors: Vectors) -> list[Indices]:
    """The rows, split by k-means, so that the search for neighbours does not grow with their square."""
    sample = vectors[evenly(len(vectors), SAMPLE)]
    centres = sample[evenly(len(sample), 1 + len(vectors) // CELL)]
    for _ in range(5):
        centres = unit(_sums(sample, nearest(sample, centres, 1)[0][:, 0]))
    labels = nearest(vectors, centres, 1)[0][:, 0]
    return [where(labels == label) for label in np.unique(labels)]


def _smoothed(vectors: Vectors) -> Vectors:
    """Each moved towards its neighbours, which keeps what they are about and loses its wording."""
    around = nearest(vectors, vectors, 2 + round(len(vectors) ** 0.5 / 5))[0]  # (S, K)
    links = rows_of(around, len(vectors))
    links.data /= np.tile(np.arange(1, around.shape[1] + 1) ** 0.5, len(around))
    links += links.T
    for _ in range(STEPS):
        vectors = links @ vectors / links.sum(1)[:, None]
    return Background(vectors).remove(vectors)


def _distances(vectors: Vectors) -> NDArray[np.float64]:
    """Of each pair, as `linkage` takes them. The whole square is never held."""
    count, at = len(vectors), 0
    distances = np.empty(count * (count - 1) // 2)
    for block in blocks(count, count):
        for row, own in enumerate((1 - vectors[block] @ vectors[block.start :].T).clip(0), 1):
            distances[at : (at := at + len(own) - row)] = own[row:]
    return distances


def group(vectors: Vectors) -> Indices:
    """(N) each one's group, or NO_GROUP."""
    if len(vectors) < 2:
        return np.full(len(vectors), NO_GROUP)
    sample = evenly(len(vectors), SAMPLE)
    smoothed = _smoothed(vectors[sample])
    own = fcluster(linkage(_distances(smoothed), "average"), MERGED_WITHIN, "distance") - 1  # (S)
    sums = _sums(vectors[sample], own)
    labels, likeness = (each[:, 0] for each in nearest(vectors, unit(sums), 1))
    # Each is held to the rest of its group, or any few remarks would be close to their own centre.
    labels[sample], likeness[sample] = own, (vectors[sample] * unit(sums[own] - vectors[sample])).sum(1)
    return np.where(likeness >= LEAST_LIKENESS, labels, NO_GROUP)


def merged(labels: Indices, vectors: Vectors) -> Indices:
    """Joins groups that say the same, which `group` splits by wording if it is said very often."""
    grouped = where(labels != NO_GROUP)
    own = np.unique(labels[grouped], return_inverse=True)[1]
    if own.max(initial=0) == 0:
        return labels
    tree = linkage(_sums(vectors[grouped], own), "average", "cosine")
    labels = labels.copy()
    labels[grouped] = fcluster(tree, SAME_WITHIN, "distance")[own]
    return labels
