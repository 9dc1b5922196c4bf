"""Trains the teacher: low-rank adapters on a multilingual transformer, under the CNN's own heads."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from absa_nn.models.cnn.network import Network, Packed, Sizes
from absa_nn.models.folder import Domain
from absa_nn.models.transformer.encoder import Base, BaseTokenizer, Encoder
from absa_nn.models.transformer.model import save_transformer
from training.bundled.corpora import Mix, served_domains
from training.documents import Corpus
from training.trainable import TrainableModel
from training.trainer import CHECKPOINT, Schedule, domains_of, fit

# Of its 12 layers, this trains in two thirds of the time.
BASE = Base("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", 10, adapted=6, rank=16)
SIZES = Sizes(embedding=768, window=1, features=384, keys=61, hidden=128, brand=128)
SCHEDULE = Schedule(
    epochs=1, batch_characters=2200, rate=1.5e-3, token_rate=7e-4, dropout=0.1, checkpoint_seconds=120
)
# How often it sees a document, by the first of these that its corpus's name begins with.
SHARES = {
    "labelled": 1.6, "written/general.pairs": 2.0, "written/general.trades": 1.0, "written/general": 0.35,
    "made-up/phrases": 0.08,
    "semeval2016/hotels": 0.9, "semeval2016/laptops": 3.0, "semeval2016/restaurants_train_english": 2.5,
    "semeval2016": 1.7, "mams/atsa": 0.4, "sentihood": 0.3,
    "semeval2017/negative": 0.53, "semeval2017": 0.17,
    "xlm-t": 1.0, "dong2014": 0.4, "stompol": 2.0,
    "dmaste": 0.45, "dynasent": 1.5, "sst": 0.15, "smsa": 0.2, "wisesight": 0.4, "polemo": 0.08,
}  # fmt: skip


class Teacher(TrainableModel):
    def __init__(self, base: Base, sizes: Sizes, domains: dict[str, Domain], device: torch.device) -> None:
        super().__init__(BaseTokenizer(base), Network(sizes, aspects=0), {}, domains, SCHEDULE.dropout)
        self.encoder = Encoder(base, device)

    def token_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.encoder.adapters().values(), betas=(0.9, 0.99), fused=True)

    def embed(self, packed: Packed) -> tuple[Tensor, Packed]:
        embedded: tuple[Tensor, Packed] = self.encoder(packed)
        return embedded


def sample_of(mix: Mix) -> dict[str, Corpus]:
    shares = {
        name: next((s for start, s in SHARES.items() if name.startswith(start)), 0) for name in mix.training
    }
    return {name: replace(mix.training[name], share=share) for name, share in shares.items() if share}


def train_teacher(mix: Mix, device: torch.device, out: Path) -> None:
    corpora = list(sample_of(mix).values())
    torch.manual_seed(SCHEDULE.seed)
    teacher = Teacher(BASE, SIZES, domains_of(corpora, least=2), device)
    fit(teacher, corpora, SCHEDULE, device, out)
    domains = served_domains(teacher.domains)
    save_transformer("teacher", domains, teacher.encoder, teacher.plain_network(domains), out)
    (out / CHECKPOINT).unlink(missing_ok=True)
