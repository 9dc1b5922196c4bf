"""Sets of remarks that might be a new theme. None depends on when its posts were written.

Shapes: N remarks, V tokens, U of them in use, C candidates, G centres.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from absa_nn.meanings import bundled, unit
from absa_nn.ragged import Floats, Indices, Vectors, where
from worker.analysis.themes.groups import blocks, cells, evenly, nearest, rows_of

CENTRES = 1500
SIZES = (6, 8, 11, 14, 18, 24, 36, 60, 100)  # of the neighbourhoods, in remarks
WORD_SIZES = 5, 1000  # the remarks that have a word
WORDS = 2000  # the commonest, which are also joined with their kin
KINSHIPS = (0.8, 0.65)  # the likeness of a word to its other forms, and to its synonyms
# The log of the odds that a set is a topic: it stands apart, or its remarks share a word and are alike.
MOST_FOR_GAP, FOR_A_WORD, FOR_LIKENESS = 4, 1, 6

Candidates = tuple[sparse.csr_array, Floats]  # (C, N) their remarks, and (C) the log of those odds


def find_candidates(vectors: Vectors, tokens: sparse.csr_array) -> Candidates:
    members, odds = zip(*_neighbourhoods(vectors), _sharing_a_word(vectors, tokens), strict=True)
    return sparse.vstack(members, "csr"), np.concatenate(odds).astype(np.float32)


def _neighbourhoods(vectors: Vectors) -> Iterator[Candidates]:
    for cell in cells(vectors):
        own = vectors[cell]
        centres = own[evenly(len(own), 1 + CENTRES * len(own) // len(vectors))]
        centres = unit(own[nearest(centres, own, SIZES[0])[0]].sum(1))  # which loses each one's wording
        around, likeness = nearest(centres, own, 2 * SIZES[-1])  # (G, twice the largest size)
        for size in (size for size in SIZES if size < len(own)):
            gaps = likeness[:, :size].mean(1) - likeness[:, size : 2 * size].mean(1)
            odds = ((gaps - gaps.mean()) / (gaps.std() + 1e-6)).clip(max=MOST_FOR_GAP)
            yield rows_of(cell[around[:, :size]], len(vectors)), odds


def _sharing_a_word(vectors: Vectors, tokens: sparse.csr_array) -> Candidates:
    """These also find what the model has no meaning for, such as a new product."""
    least, most = WORD_SIZES
    uses = np.bincount(tokens.indices)
    used = where((uses > 0) & (uses <= most))
    by_token, uses = tokens.T.tocsr()[used], uses[used]  # (U, N)
    meanings, weights = bundled().table[used], bundled().weights[used]
    telling = where((uses >= 3) & (weights >= (weights @ uses) / max(uses.sum(), 1)))
    telling = telling[np.argsort(-uses[telling], kind="stable")[:WORDS]]
    directions = unit(meanings)
    pairs, likeness = _alike(directions[telling], directions, min(KINSHIPS))
    kin = []
    for kinship in KINSHIPS:
        akin = pairs[likeness > kinship]
        links = np.ones(len(akin), np.bool_), np.divmod(akin, len(used))
        kin.append(sparse.csr_array(links, (len(telling), len(used))) @ by_token)
    members = sparse.vstack([by_token, *kin], "csr")
    sizes = np.diff(members.indptr)
    members, sizes = members[is_kept := (least <= sizes) & (sizes <= most)], sizes[is_kept]
    members.data = members.data.astype(np.float32)  # the array's own `astype` would sort each row
    alike = (np.square(members @ vectors).sum(1) - sizes) / (sizes * (sizes - 1))  # the mean, of each pair
    return members, FOR_A_WORD + FOR_LIKENESS * alike


def _alike(some: Vectors, others: Vectors, least: float) -> tuple[Indices, Vectors]:
    """The pairs that are more alike than that, each as its flat index, and their likeness."""
    found = []
    for block in blocks(len(some), len(others)):
        likeness = (some[block] @ others.T).ravel()
        pairs = where(likeness > least)
        found.append((pairs + block.start * len(others), likeness[pairs]))
    pairs, likeness = map(np.concatenate, zip(*found, strict=True))
    return pairs, likeness
