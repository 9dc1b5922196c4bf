"""A model as a folder of plain files: config.json, model.safetensors and tokenizer.json."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import orjson
import safetensors.torch
from torch import Tensor

from absa_nn.errors import AbsaError
from absa_nn.names import MODEL_FILES, is_accurate

FORMAT_VERSION = 2  # adds the sizes `cues` and `brand` to the CNN, and its tokens' meanings
BUNDLED = Path(__file__).parents[1] / "default"
FILES = CONFIG, WEIGHTS, TOKENIZER = MODEL_FILES

_FAULTS = ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError, msgspec.DecodeError

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Domain:
    aspects: list[str]
    threshold: float = 0.5  # the probability from which an aspect is reported


@dataclass
class Stored:
    """What the three files hold, whatever the architecture."""

    config: dict[str, Any]
    weights: dict[str, Tensor]
    tokenizer: bytes
    digest: str = ""  # of the files, once they are read

    @property
    def domains(self) -> dict[str, Domain]:
        return {name: Domain(**domain) for name, domain in self.config["domains"].items()}

    def part(self, prefix: str) -> dict[str, Tensor]:
        """The weights whose names begin so, without that beginning."""
        return {
            name[len(prefix) :]: weight for name, weight in self.weights.items() if name.startswith(prefix)
        }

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
    if is_accurate(folder):
        raise AbsaError(f"{folder} is two models, and this takes one: name a folder, or leave the model out")
    for file in FILES:
        if not (folder / file).is_file():
            raise AbsaError(f"{folder} is not a model folder: it has no {file}")
    try:
        config_file, weights_file, tokenizer_file = ((folder / file).read_bytes() for file in FILES)
        config = orjson.loads(config_file)
        if config["version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it is in format {config['version']}, which this release does not know: upgrade absa"
            )
        digest = hashlib.sha256(config_file + weights_file + tokenizer_file).hexdigest()[:6]
        stored = Stored(config, safetensors.torch.load(weights_file), tokenizer_file, digest)
        del weights_file
        return parse(stored)
    except _FAULTS as error:
        cause = " ".join(str(error).split())[:200]
        raise AbsaError(f"cannot read the model in {folder}: {cause}") from error
