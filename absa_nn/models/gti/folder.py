"""GTI's model folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import orjson
import torch

from absa_nn.models.folder import Domain, Stored
from absa_nn.models.gti.svm import Svm
from absa_nn.models.gti.taggers import TaggerName

ARCHITECTURE = "gti"


class Settings(msgspec.Struct, frozen=True):
    tagger: TaggerName
    groups: tuple[str, ...]  # of features
    cost: float  # libsvm's C
    usual_aspect: str  # the commonest in training, which a target with no aspect is taken to have


@dataclass
class GtiFolder:
    name: str
    domains: dict[str, Domain]  # one, whose one aspect is that of an opinion on an entity as a whole
    settings: Settings
    lexicon: dict[str, float]  # for the normaliser
    svm: Svm
    digest: str = ""

    def save(self, folder: Path) -> None:
        config = {
            "architecture": ARCHITECTURE,
            "name": self.name,
            "settings": msgspec.to_builtins(self.settings),
            "domains": self.domains,
        }
        weights = {"weights": torch.tensor(self.svm.weights), "intercepts": torch.tensor(self.svm.intercepts)}
        tokenizer = {"lexicon": self.lexicon, "features": list(self.svm.rows)}
        Stored(config, weights, orjson.dumps(tokenizer)).write(folder)

    @classmethod
    def parse(cls, stored: Stored) -> Self:
        config, tokenizer = stored.config, orjson.loads(stored.tokenizer)
        domains = {name: Domain(**domain) for name, domain in config["domains"].items()}
        svm = Svm(
            tokenizer["features"], stored.weights["weights"].numpy(), stored.weights["intercepts"].numpy()
        )
        settings = msgspec.convert(config["settings"], Settings)
        return cls(config["name"], domains, settings, tokenizer["lexicon"], svm, stored.digest)
