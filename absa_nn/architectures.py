"""Opens a model folder, whichever architecture it holds."""

from pathlib import Path

import torch

from absa_nn.folder import ARCHITECTURE, BUNDLED, ModelFolder, Stored, read_folder
from absa_nn.model import Model
from absa_nn.papers.gti import model as gti
from absa_nn.papers.insight import folder as insight
from absa_nn.papers.insight.model import Insight

AnyModel = Model | Insight | gti.Gti


def load_model(folder: Path | None, device: torch.device) -> AnyModel:
    """The default is the bundled model."""

    def ready(stored: Stored) -> AnyModel:
        architecture = stored.config["architecture"]
        if architecture == ARCHITECTURE:
            return Model(ModelFolder.parse(stored), device)
        if architecture == insight.ARCHITECTURE:
            return Insight(insight.InsightFolder.parse(stored), device)
        if architecture == gti.ARCHITECTURE:
            return gti.Gti(gti.GtiFolder.parse(stored))
        raise ValueError(f"this release knows no architecture {architecture!r}: upgrade absa")

    return read_folder(folder or BUNDLED, ready)
