"""INSIGHT-1's model folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import orjson
from torch import nn

from absa_nn.models.folder import Domain, Stored
from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.settings import Settings
from absa_nn.models.insight.words import Vocabulary
from absa_nn.text.mmseg import Mmseg


@dataclass
class InsightFolder:
    name: str
    # One domain. Its aspects are the aspect network's classes: OTHER goes by the name of the commonest
    # aspect that it replaced, and one more class, the last, is NONE.
    domains: dict[str, Domain]
    words: Vocabulary
    aspect_words: Vocabulary | None  # None where they share the words' space
    chinese: Mmseg
    aspect_network: Classifier
    polarity_network: Classifier

    def save(self, folder: Path) -> None:
        config = {
            "architecture": "insight",
            "name": self.name,
            # A search may choose differently for the two.
            "aspect_settings": msgspec.to_builtins(self.aspect_network.settings),
            "polarity_settings": msgspec.to_builtins(self.polarity_network.settings),
            "domains": self.domains,
        }
        tokenizer = {
            "words": list(self.words.rows),
            "aspect_words": self.aspect_words and list(self.aspect_words.rows),
            "chinese": self.chinese.frequencies,
        }
        weights = _both(self.aspect_network, self.polarity_network).state_dict()
        Stored(config, weights, orjson.dumps(tokenizer)).write(folder)

    @classmethod
    def parse(cls, stored: Stored) -> Self:
        config, tokenizer = stored.config, orjson.loads(stored.tokenizer)
        domains = stored.domains
        (domain,) = domains.values()
        words = Vocabulary(tokenizer["words"])
        aspect_words = None if tokenizer["aspect_words"] is None else Vocabulary(tokenizer["aspect_words"])
        aspects = Classifier.for_aspects(
            msgspec.convert(config["aspect_settings"], Settings), len(words), len(domain.aspects) + 1
        )
        polarity = Classifier.for_polarity(
            msgspec.convert(config["polarity_settings"], Settings),
            len(words),
            None if aspect_words is None else len(aspect_words),
        )
        _both(aspects, polarity).load_state_dict(stored.weights)
        chinese = Mmseg(tokenizer["chinese"])
        return cls(config["name"], domains, words, aspect_words, chinese, aspects, polarity)


def _both(aspects: Classifier, polarity: Classifier) -> nn.Module:
    return nn.ModuleDict({"aspects": aspects, "polarity": polarity})
