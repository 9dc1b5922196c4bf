"""Pretrained word vectors in GloVe's text format: on each line a word, then its numbers."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from absa_nn import AbsaError

Vectors = dict[str, NDArray[np.float32]]


def read_vectors(path: Path, wanted: Collection[str]) -> Vectors:
    vectors: Vectors = {}
    dimensions = number = 0
    try:
        with path.open(encoding="utf-8", newline="\n") as file:
            for number, line in enumerate(file, 1):  # noqa: B007 (the error below names it)
                word, _, rest = line.partition(" ")
                dimensions = dimensions or len(rest.split())
                if word in vectors or word not in wanted:
                    continue
                numbers = rest.split()
                if len(numbers) > dimensions:
                    continue  # a few of GloVe's own words hold spaces
                vectors[word] = np.array(numbers, np.float32)
                if len(numbers) < max(1, dimensions) or not np.isfinite(vectors[word]).all():
                    raise ValueError(f"it does not have {dimensions or 'any'} finite numbers")
    except ValueError as error:
        raise AbsaError(f"{path}, line {number}, is not in GloVe's text format: {error}") from error
    if not vectors:
        raise AbsaError(f"{path} has no vector, in GloVe's text format, for any word of the training text")
    return vectors
