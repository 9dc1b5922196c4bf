"""Trains the CNNs: a first one from pretrained vectors, and the student from where that one left off."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.network import Network, Sizes
from absa_nn.text.tokenise import Tokenizer
from training.bundled.corpora import Mix, served_domains
from training.trainable import InitialWeights, TrainableCnn
from training.trainer import Schedule, domains_of, finish, fit
from training.widening import widened

SIZES = Sizes(cues=8, brand=64)
FIRST_SCHEDULE = Schedule(
    epochs=4, batch_characters=12_000, rate=2e-3, token_rate=0.12, dropout=0.1, token_dropout=0.04
)
SCHEDULE = replace(
    FIRST_SCHEDULE, epochs=8, rate=1.5e-3, token_rate=0.1, token_dropout=0.05, perturbation=0.08
)


def from_scratch(tokenizer: Tokenizer, vectors: Tensor) -> InitialWeights:
    torch.manual_seed(FIRST_SCHEDULE.seed)
    projection = torch.randn(vectors.shape[1], SIZES.embedding) * 0.3 / vectors.shape[1] ** 0.5
    return InitialWeights(tokenizer, vectors, projection, Network(SIZES, aspects=0), {})


def continuing(first: CnnFolder, tokenizer: Tokenizer, vectors: Tensor) -> InitialWeights:
    """A CNN that computes what `first` does, with any new tokens and sizes.

    A new token's embedding is what its pretrained vector would predict, by least squares over the old tokens.
    """
    torch.manual_seed(SCHEDULE.seed)
    rows, old_rows = _shared_tokens(tokenizer, first.tokenizer)
    shared, embeddings = vectors[rows], first.embeddings[old_rows]
    projection = torch.linalg.solve(shared.T @ shared + torch.eye(vectors.shape[1]), shared.T @ embeddings)
    corrections = torch.zeros(len(vectors), SIZES.embedding).index_put_(
        (rows,), embeddings - shared @ projection
    )
    network, _ = widened(first.network, SIZES)
    if SIZES.brand and not first.network.sizes.brand:  # or the new head would call any post a promotion
        network.brand.get_parameter("2.bias").data[3:] = -3.0
    return InitialWeights(tokenizer, vectors, projection, network, first.domains, corrections)


def _shared_tokens(new: Tokenizer, old: Tokenizer) -> Tensor:
    """(2, N): their rows in each."""
    known = {piece: row for row, (piece, _) in enumerate(old.pieces)}
    return torch.tensor(
        [(row, known[piece]) for row, (piece, _) in enumerate(new.pieces) if piece in known]
    ).T


def train_cnn(
    start: InitialWeights, mix: Mix, schedule: Schedule, name: str, device: torch.device, out: Path
) -> None:
    labelled = [corpus for key, corpus in mix.training.items() if not key.startswith("pseudo/")]
    trainable = TrainableCnn(start, domains_of(labelled, least=2), schedule.dropout, schedule.token_dropout)
    fit(trainable, list(mix.training.values()), schedule, device, out)
    validation = [corpus for corpus, _ in mix.validation.values()]
    finish(trainable.export(name, served_domains(trainable.domains)), validation, device, out)
