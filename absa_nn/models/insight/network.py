"""The paper's CNN as it describes it, over sentences padded to a fixed length.

Shapes: B sentences, T tokens, E dimensions, F filters, K tokens of an aspect, C classes.
"""

from typing import Self

import torch
from torch import Tensor, nn

from absa_nn.models.insight.settings import Settings
from absa_nn.models.insight.words import PADDING
from absa_nn.results import POLARITIES

EMBEDDING_RANGE = 0.25  # the paper only says "randomly"; this is the range of Kim (2014), whom it follows


class Classifier(nn.Module):
    def __init__(
        self, settings: Settings, widths: tuple[int, ...], words: int, classes: int, aspect_dimensions: int
    ) -> None:
        super().__init__()
        self.settings, self.widths = settings, widths
        self.words = _embedding(words, settings.dimensions)
        self.aspect_words: nn.Embedding | None = None  # where they have a space of their own
        self.convolutions = nn.ModuleList(
            nn.Conv1d(settings.dimensions + aspect_dimensions, settings.filters, width) for width in widths
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(settings.filters * len(widths) * (1 + settings.average_pooling), classes)

    @classmethod
    def for_aspects(cls, settings: Settings, words: int, classes: int) -> Self:
        return cls(settings, settings.aspect_widths, words, classes, 0)

    @classmethod
    def for_polarity(cls, settings: Settings, words: int, aspect_words: int | None = None) -> Self:
        """Without `aspect_words`, aspect tokens are embedded as words."""
        dimensions = settings.aspect_dimensions or settings.dimensions
        network = cls(settings, settings.polarity_widths, words, len(POLARITIES), dimensions)
        if aspect_words is not None:
            network.aspect_words = _embedding(aspect_words, dimensions)
        return network

    def forward(self, ids: Tensor, aspects: Tensor | None = None) -> Tensor:
        """(B, C) logits, for (B, T) words and, in the polarity network, (B, K) aspect tokens."""
        vectors = self.words(ids)  # (B, T, E)
        if aspects is not None:
            beside_each_word = self.aspect_vectors(aspects)[:, None].expand(-1, ids.shape[1], -1)
            vectors = torch.cat([vectors, beside_each_word], 2)  # (B, T, 2E)
        channels = vectors.transpose(1, 2).contiguous()
        maps = [convolution(channels).relu() for convolution in self.convolutions]  # each (B, F, T - h + 1)
        pooled = [each.amax(2) for each in maps]
        if self.settings.average_pooling:
            pooled += [each.mean(2) for each in maps]
        return self.classify(torch.cat(pooled, 1))

    def classify(self, pooled: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(pooled))
        return logits

    def aspect_vectors(self, aspects: Tensor) -> Tensor:
        """(B, E): the mean of each aspect's tokens."""
        tokens: Tensor = (self.aspect_words or self.words)(aspects)
        return tokens.sum(1) / (aspects != PADDING).sum(1, keepdim=True).clamp(min=1)


def _embedding(rows: int, dimensions: int) -> nn.Embedding:
    """Padding is the zero vector, and stays so. Gradients hold only the rows that a batch used."""
    weight = torch.empty(rows, dimensions).uniform_(-EMBEDDING_RANGE, EMBEDDING_RANGE)
    weight[PADDING] = 0
    return nn.Embedding(rows, dimensions, PADDING, sparse=True, _weight=weight)
