"""INSIGHT-1, made ready to serve."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from absa_nn.models.base import Model
from absa_nn.models.insight.folder import InsightFolder
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.words import Sentences, tokenise_whole
from absa_nn.ragged import Indices


class Insight(Model):
    def __init__(self, folder: InsightFolder, device: torch.device) -> None:
        super().__init__(folder.name, folder.digest, folder.domains, device)
        (self.domain,) = folder.domains.values()
        self.words, self.chinese = folder.words, folder.chinese
        self.most_tokens = folder.aspect_network.settings.tokens
        self._aspect_words = folder.aspect_words or folder.words
        self._aspects = Predictor(folder.aspect_network, device)
        self._polarity = Predictor(folder.polarity_network, device)

    def encode_whole(self, texts: Sequence[str]) -> Sentences:
        tokens = tokenise_whole(texts, self.chinese, self.most_tokens)
        return Sentences.of(list(map(self.words.ids, tokens)))

    def detect(self, sentences: Sentences) -> NDArray[np.float64]:
        """(S, A): the probability of each of the domain's aspects. NONE has the rest."""
        return self._aspects.probabilities(sentences, np.arange(len(sentences.starts)))[:, :-1]

    def judge(self, sentences: Sentences, rows: Indices, aspects: Sequence[str]) -> NDArray[np.float64]:
        """(Q, 3). An aspect may be one that training never showed, since only its tokens count."""
        return self._polarity.probabilities(sentences, rows, self._aspect_words.encode_aspects(aspects))
