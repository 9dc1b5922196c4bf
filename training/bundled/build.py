"""Trains the bundled model from the public corpora."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from absa_nn.network import Network, Sizes
from training.bundled.corpora import SERVED_DOMAINS, fingerprints_of_tests, gather
from training.bundled.vectors import pretrained_vectors
from training.bundled.vocabulary import build_vocabulary
from training.evaluate import Scores, evaluate
from training.learner import Learner, Start
from training.trainer import Schedule, domains_of, finish, fit

SCHEDULE = Schedule(epochs=9, batch_characters=12_000, rate=2e-3, token_rate=0.08, perturbation=0.08)
SIZES = Sizes()


def build(
    root: Path, out: Path, left_out: Sequence[str], all_data: bool, epochs: int | None, device: torch.device
) -> dict[str, Scores]:
    """Write the model to `out`, and give its scores on each validation set."""
    mix = gather(root, fingerprints_of_tests(root), left_out, all_data)
    corpora = list(mix.training.values())
    texts = dict.fromkeys(
        p.text for corpus in corpora for document in corpus.documents for p in document.passages
    )
    tokenizer, spellings = build_vocabulary(list(texts))
    vectors = pretrained_vectors(spellings)

    schedule = replace(SCHEDULE, epochs=epochs or SCHEDULE.epochs)
    torch.manual_seed(schedule.seed)
    projection = torch.randn(vectors.shape[1], SIZES.embedding) * 0.3 / vectors.shape[1] ** 0.5
    start = Start(tokenizer, vectors, projection, Network(SIZES, aspects=0), {})
    domains = domains_of(corpora, least=2)
    learner = Learner(start, domains, schedule.dropout, schedule.token_dropout)
    fit(learner, corpora, schedule, device, out)
    model_name = "held-out" if left_out else "default"
    folder = learner.export(model_name, {name: domains[name] for name in SERVED_DOMAINS})
    model = finish(folder, [corpus for corpus, _ in mix.validation.values()], device, out)
    return {name: evaluate(model, corpus, domain) for name, (corpus, domain) in mix.validation.items()}
