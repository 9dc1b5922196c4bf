"""Opens a model folder, whichever architecture it holds."""

from pathlib import Path

import torch

from absa_nn.models.base import Model
from absa_nn.models.cnn.folder import ARCHITECTURE, CnnFolder
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.folder import BUNDLED, Stored, read_folder
from absa_nn.models.gti import model as gti
from absa_nn.models.insight import folder as insight
from absa_nn.models.insight.model import Insight


def load_model(folder: Path | None, device: torch.device) -> Model:
    """The default is the bundled model."""

    def ready(stored: Stored) -> Model:
        architecture = stored.config["architecture"]
        if architecture == ARCHITECTURE:
            return Cnn(CnnFolder.parse(stored), device)
        if architecture == insight.ARCHITECTURE:
            return Insight(insight.InsightFolder.parse(stored), device)
        if architecture == gti.ARCHITECTURE:
            return gti.Gti(gti.GtiFolder.parse(stored))
        raise ValueError(f"this release knows no architecture {architecture!r}: upgrade absa")

    return read_folder(folder or BUNDLED, ready)
