"""Trains one network with early stopping, and searches its settings at random."""

import copy
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from msgspec.structs import replace
from tqdm import tqdm

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.packed import Predictor
from absa_nn.models.insight.settings import Settings
from training.papers.insight.steps import PackedSteps, PaddedSteps
from training.papers.insight.tasks import Task
from training.papers.insight.vectors import Vectors


class Fitted(NamedTuple):
    score: float  # on the validation split
    network: Classifier


def fit(task: Task, settings: Settings, vectors: Vectors, device: torch.device) -> Fitted:
    """The network as it was after its best epoch."""
    torch.manual_seed(settings.seed)
    network, examples = task.untrained(settings), task.examples
    for word, vector in vectors.items():
        network.words.weight.data[task.words.rows[word]] = torch.from_numpy(vector)
    is_padded = settings.average_pooling or device.type != "cpu"
    steps = (PaddedSteps if is_padded else PackedSteps)(network.to(device))

    best, best_epoch = Fitted(-1.0, network), 0
    with tqdm(range(settings.epochs), task.name, unit="epoch", leave=False, disable=None) as epochs:
        for epoch in epochs:
            for rows in torch.randperm(len(examples.targets)).split(settings.batch):
                aspects = None if examples.aspects is None else examples.aspects[rows].to(device)
                steps.step(examples.sentences.take(rows.numpy()), aspects, examples.targets[rows].to(device))
            score = task.score(Predictor(steps.network(), device))
            epochs.set_postfix(validation=f"{score:.1f}")
            if score > best.score:
                best, best_epoch = Fitted(score, copy.deepcopy(steps.network())), epoch
            elif epoch - best_epoch >= settings.patience:
                break
    return best


def search(task: Task, settings: Settings, trials: int, vectors: Vectors, device: torch.device) -> Fitted:
    """The best of the given settings and `trials` random ones."""
    candidates = [settings, *_drawn(settings, trials, keep_dimensions=bool(vectors))]
    return max((fit(task, each, vectors, device) for each in candidates), key=lambda fitted: fitted.score)


def _drawn(settings: Settings, trials: int, *, keep_dimensions: bool) -> Iterator[Settings]:
    rng = random.Random(settings.seed)
    for _ in range(trials):
        narrowest = rng.randint(1, 5)
        widths = narrowest, narrowest + 1, narrowest + 2
        yield replace(
            settings,
            dimensions=settings.dimensions if keep_dimensions else rng.choice((50, 100, 200, 300)),
            filters=rng.choice((50, 100, 150, 200, 300)),
            aspect_widths=widths,
            polarity_widths=widths,
            dropout=round(rng.uniform(0.1, 0.7), 2),
            batch=rng.choice((5, 10, 20, 50)),
            aspect_dimensions=None if settings.one_space else rng.choice((None, 15, 50)),
        )
