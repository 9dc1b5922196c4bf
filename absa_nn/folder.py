"""A model as a folder of plain files: config.json, model.safetensors and tokenizer.json."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import orjson
import safetensors.torch
import torch
from torch import Tensor

from absa_nn.errors import AbsaError
from absa_nn.network import Network, Sizes
from absa_nn.tokenise import Tokenizer

FORMAT_VERSION = 1
ARCHITECTURE = "cnn"
BUNDLED = Path(__file__).parent / "default"
FILES = CONFIG, WEIGHTS, TOKENIZER = ("config.json", "model.safetensors", "tokenizer.json")

_FAULTS = ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError, msgspec.DecodeError

Parsed = TypeVar("Parsed")


@dataclass
class Stored:
    """What the three files hold, whatever the architecture."""

    config: dict[str, Any]
    weights: dict[str, Tensor]
    tokenizer: bytes
    digest: str = ""  # of the files, once they are read

    def write(self, folder: Path) -> None:
        weights = {name: weight.cpu().contiguous() for name, weight in self.weights.items()}
        config = {"version": FORMAT_VERSION, **self.config}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights))
        (folder / TOKENIZER).write_bytes(self.tokenizer)
        (folder / CONFIG).write_bytes(
            orjson.dumps(config, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        )


def read_folder(folder: Path, parse: Callable[[Stored], Parsed]) -> Parsed:
    """Any fault in the files, or in what `parse` finds in them, is one clear error."""
    for file in FILES:
        if not (folder / file).is_file():
            raise AbsaError(f"{folder} is not a model folder: it has no {file}")
    try:
        config_file, weights_file, tokenizer_file = ((folder / file).read_bytes() for file in FILES)
        config = orjson.loads(config_file)
        if config["version"] != FORMAT_VERSION:
            raise ValueError(
                f"it is in format {config['version']}, and this release reads {FORMAT_VERSION}: upgrade absa"
            )
        digest = hashlib.sha256(config_file + weights_file + tokenizer_file).hexdigest()[:6]
        return parse(Stored(config, safetensors.torch.load(weights_file), tokenizer_file, digest))
    except _FAULTS as error:
        cause = " ".join(str(error).split())[:200]
        raise AbsaError(f"cannot read the model in {folder}: {cause}") from error


@dataclass(frozen=True)
class Domain:
    aspects: list[str]
    threshold: float = 0.5  # the probability from which an aspect is reported


def aspect_rows(domains: dict[str, Domain]) -> dict[str, slice]:
    """Where each domain's aspects lie in the network's tables."""
    rows, first = {}, 0
    for name, domain in domains.items():
        rows[name] = slice(first, first + len(domain.aspects))
        first += len(domain.aspects)
    return rows


@dataclass
class ModelFolder:
    """The default architecture's folder."""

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
