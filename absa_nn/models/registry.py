"""Opens a model folder, whichever architecture it holds."""

from collections.abc import Callable
from pathlib import Path

import torch

from absa_nn.models.base import Model
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.folder import BUNDLED, Stored, read_folder
from absa_nn.models.gti.model import Gti
from absa_nn.models.insight.model import Insight
from absa_nn.models.languages import Languages


def _transformer(stored: Stored, device: torch.device) -> Model:
    try:
        from absa_nn.models.transformer.model import Transformer
    except ModuleNotFoundError as error:
        raise ValueError(f"it needs {error.name}: run `pip install 'absa[train]'`") from error
    return Transformer(stored, device)


# By the name in config.json.
ARCHITECTURES: dict[str, Callable[[Stored, torch.device], Model]] = {
    "cnn": Cnn.from_stored,
    "insight": Insight,
    "gti": Gti,
    "transformer": _transformer,
}


def load_model(folder: Path | None, device: torch.device) -> Model:
    """The default is the bundled model."""

    def parse(stored: Stored) -> Model:
        if (architecture := stored.config["architecture"]) not in ARCHITECTURES:
            raise ValueError(f"this release knows no architecture {architecture!r}: upgrade absa")
        languages = Languages.of(stored)
        model = ARCHITECTURES[architecture](stored, device)
        model.languages = languages
        return model

    return read_folder(folder or BUNDLED, parse)
