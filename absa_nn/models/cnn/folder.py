"""The CNN's model folder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from absa_nn.models.cnn.network import Network, Sizes
from absa_nn.models.folder import TOKENIZER, WEIGHTS, Domain, Stored, read_folder
from absa_nn.text.tokenise import Tokenizer

ARCHITECTURE = "cnn"
_NETWORK, _MEANINGS = "network.", "meanings."


def aspect_rows(domains: dict[str, Domain]) -> dict[str, slice]:
    """Where each domain's aspects lie in the network's tables."""
    rows, first = {}, 0
    for name, domain in domains.items():
        rows[name] = slice(first, first + len(domain.aspects))
        first += len(domain.aspects)
    return rows


def stored_network(
    name: str, domains: dict[str, Domain], network: Network
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Its part of a folder's config and weights."""
    weights = {_NETWORK + key: weight.float() for key, weight in network.state_dict().items()}
    return {"name": name, "sizes": asdict(network.sizes), "domains": domains}, weights


def read_network(stored: Stored) -> tuple[dict[str, Domain], Network]:
    domains = stored.domains
    network = Network(Sizes(**stored.config["sizes"]), sum(len(each.aspects) for each in domains.values()))
    network.load_state_dict(stored.part(_NETWORK))
    return domains, network


@dataclass
class CnnFolder:
    name: str
    domains: dict[str, Domain]
    tokenizer: Tokenizer
    embeddings: Tensor  # (V, E)
    network: Network
    digest: str = ""  # of the files, once they are read
    meanings: dict[str, Tensor] = field(default_factory=dict)  # `quantised` (V, M), if the model has them

    def save(self, folder: Path) -> None:
        config, weights = stored_network(self.name, self.domains, self.network)
        weights |= quantised(self.embeddings) | {_MEANINGS + k: w for k, w in self.meanings.items()}
        Stored({"architecture": ARCHITECTURE, **config}, weights, self.tokenizer.to_json()).write(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_folder(folder, cls.parse)

    @classmethod
    def parse(cls, stored: Stored) -> Self:
        config, weights = stored.config, stored.weights
        if config["architecture"] != ARCHITECTURE:
            raise ValueError(f"its architecture is {config['architecture']}, and this needs a {ARCHITECTURE}")
        domains, network = read_network(stored)
        embeddings = weights.pop("embeddings").float().mul_(weights.pop("scales"))
        tokenizer = Tokenizer.from_json(stored.tokenizer)
        if len(tokenizer) != len(embeddings):
            raise ValueError(f"its {TOKENIZER} does not belong to its {WEIGHTS}")
        return cls(
            config["name"], domains, tokenizer, embeddings, network, stored.digest, stored.part(_MEANINGS)
        )


def quantised(embeddings: Tensor) -> dict[str, Tensor]:
    """A byte a weight and a scale a row: the embeddings are nearly all of the model's size."""
    scales = embeddings.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
    return {"embeddings": (embeddings / scales).round().to(torch.int8), "scales": scales}
