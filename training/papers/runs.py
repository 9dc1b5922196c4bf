"""The models that `absa reproduce` trains. Each is kept, so that a second run trains only what is missing."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from absa_nn.models.gti.taggers import TaggerName
from absa_nn.models.insight.settings import Settings
from absa_nn.results import GENERAL
from training.documents import Document
from training.domains import semeval_domain
from training.papers.gti.train import train_gti
from training.papers.insight.train import train_insight
from training.papers.published import Pair
from training.tune import training_documents

RECEIPT = "trained-on.txt"
STOMPOL_TRAINING, STOMPOL_TEST = "stompol/stompol-train-tagged.xml", "stompol/stompol-test-tagged.xml"


@dataclass(frozen=True)
class Run:
    folder: Path
    training: Path
    test: Path
    domain: str
    recipe: str  # all that decides the model, but for the data
    train: Callable[[list[Document], Path], object]

    def ensure_trained(self, notify: Callable[[str], None]) -> None:
        receipt = self.folder / RECEIPT
        job = f"{hashlib.sha256(self.training.read_bytes()).hexdigest()} {self.recipe}\n".encode()
        if receipt.exists() and receipt.read_bytes() == job:
            return
        receipt.unlink(missing_ok=True)
        self.train(training_documents([self.training], [self.test], self.domain, notify), self.folder)
        receipt.write_bytes(job)


def insight_run(pair: Pair, vectors: Path | None, corpora: Path, out: Path, device: torch.device) -> Run:
    training, settings = corpora / pair.file("train"), Settings()
    domain = semeval_domain(training)
    return Run(
        out / f"insight-{pair.language}-{domain}{'-pretrained' if vectors else ''}",
        training,
        corpora / pair.file("test"),
        domain,
        f"{settings} {vectors and (vectors.name, vectors.stat().st_size)}",
        lambda documents, folder: train_insight(documents, domain, folder, settings, device, vectors),
    )


def gti_run(tagger: TaggerName, groups: tuple[str, ...], corpora: Path, out: Path) -> Run:
    return Run(
        out / f"gti-{tagger}-up-to-{groups[-1]}",
        corpora / STOMPOL_TRAINING,
        corpora / STOMPOL_TEST,
        GENERAL,
        f"{tagger} {groups}",
        lambda documents, folder: train_gti(documents, GENERAL, folder, tagger, groups),
    )
