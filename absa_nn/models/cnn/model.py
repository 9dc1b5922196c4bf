"""A model made ready to serve."""

import math

import numpy as np
import torch

from absa_nn.models.base import Model
from absa_nn.models.cnn.folder import CnnFolder, aspect_rows
from absa_nn.models.cnn.network import Encoded, Packed, Table

FOLDED_AT_ONCE = 512  # tokens: their float32 rows stay in the CPU's cache


class Cnn(Model):
    """The default architecture, on its device, with its convolution folded."""

    def __init__(self, folder: CnnFolder, device: torch.device) -> None:
        super().__init__(folder.name, folder.digest, folder.domains, device)
        self.rows = aspect_rows(folder.domains)
        self.tokenizer = folder.tokenizer
        self.network = folder.network.for_serving().to(device)
        self._table = Table._make(rows.to(device) for rows in _half_table(folder))

    def least_logit(self, domain: str) -> float:
        threshold = self.domains[domain].threshold
        return math.log(threshold / (1 - threshold))

    def encode(self, batch: Packed) -> Encoded:
        return self.network.encode(self._table, batch)


@torch.no_grad()
def _half_table(folder: CnnFolder) -> Table:
    """Folded piece by piece, so that the float32 table, twice as large, never exists."""
    fold, window = folder.network.fold, folder.network.sizes.window
    shapes = [(len(folder.embeddings) * window, rows.shape[1]) for rows in fold(folder.embeddings[:1])]
    # numpy asks Linux for huge pages, which are quicker to fill and to read.
    table = Table._make(torch.from_numpy(np.empty(shape, np.float16)) for shape in shapes)
    pieces = (rows.split(FOLDED_AT_ONCE * window) for rows in table)
    for embeddings, *halves in zip(folder.embeddings.split(FOLDED_AT_ONCE), *pieces, strict=True):
        for half, rows in zip(halves, fold(embeddings), strict=True):
            half.copy_(rows)
    return table
