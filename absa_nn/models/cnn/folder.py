"""The CNN's model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from absa_nn.models.cnn.network import Network, Sizes
from absa_nn.models.folder import TOKENIZER, WEIGHTS, Domain, Stored, read_folder
from absa_nn.text.tokenise import Tokenizer

ARCHITECTURE = "cnn"


def aspect_rows(domains: dict[str, Domain]) -> dict[str, slice]:
    """Where each domain's aspects lie in the network's tables."""
    rows, first = {}, 0
    for name, domain in domains.items():
        rows[name] = slice(first, first + len(domain.aspects))
        first += len(domain.aspects)
    return rows


@dataclass
class CnnFolder:
    name: str
    domains: dict[str, Domain]
    tokenizer: Tokenizer
    embeddings: Tensor  # (V, E)
    network: Network
    digest: str = ""  # of the files, once they are read

    def save(self, folder: Path) -> None:
        # A byte a weight and a scale a row: the embeddings are nearly all of the model's size.
        scales = self.embeddings.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
        weights = {f"network.{name}": weight.float() for name, weight in self.network.state_dict().items()}
        weights |= {"embeddings": (self.embeddings / scales).round().to(torch.int8), "scales": scales}
        config = {
            "architecture": ARCHITECTURE,
            "name": self.name,
            "sizes": asdict(self.network.sizes),
            "domains": self.domains,
        }
        Stored(config, weights, self.tokenizer.to_json()).write(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_folder(folder, cls.parse)

    @classmethod
    def parse(cls, stored: Stored) -> Self:
        config, weights = stored.config, stored.weights
        if config["architecture"] != ARCHITECTURE:
            raise ValueError(f"its architecture is {config['architecture']}, and this needs a {ARCHITECTURE}")
        domains = {name: Domain(**domain) for name, domain in config["domains"].items()}
        embeddings = weights.pop("embeddings") * weights.pop("scales")
        network = Network(Sizes(**config["sizes"]), sum(len(domain.aspects) for domain in domains.values()))
        network.load_state_dict({name.removeprefix("network."): weight for name, weight in weights.items()})
        tokenizer = Tokenizer.from_json(stored.tokenizer)
        if len(tokenizer.pieces) != len(embeddings):
            raise ValueError(f"its {TOKENIZER} does not belong to its {WEIGHTS}")
        return cls(config["name"], domains, tokenizer, embeddings, network, stored.digest)
