"""Opens a model folder, whichever architecture it holds."""

from pathlib import Path

import torch

from absa_nn.models.base import Model
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.folder import BUNDLED, Stored, read_folder
from absa_nn.models.gti.model import Gti
from absa_nn.models.insight.model import Insight
from absa_nn.models.languages import Languages

ARCHITECTURES: dict[str, type[Model]] = {"cnn": Cnn, "insight": Insight, "gti": Gti}  # by config.json's name


def load_model(folder: Path | None, device: torch.device) -> Model:
    """The default is the bundled model."""

    def parse(stored: Stored) -> Model:
        if (architecture := stored.config["architecture"]) not in ARCHITECTURES:
            raise ValueError(f"this release knows no architecture {architecture!r}: upgrade absa")
        languages = Languages.of(stored)
        model = ARCHITECTURES[architecture].from_stored(stored, device)
        model.languages = languages
        return model

    return read_folder(folder or BUNDLED, parse)
