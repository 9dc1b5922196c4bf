"""The training loop, with its checkpoints."""

import hashlib
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import parametrize
from tqdm import tqdm

from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.folder import Domain
from absa_nn.ragged import slices
from training.augment import augment
from training.documents import Corpus, Document
from training.evaluate import predict
from training.loss import Loss
from training.trainable import TrainableModel

CHECKPOINT = "checkpoint.pt"
THRESHOLDS = np.arange(0.05, 0.7, 0.025).round(3).tolist()
THRESHOLD_PRIOR = 200  # so many validation texts move a threshold halfway to the one that they favour


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_characters: int
    rate: float
    token_rate: float
    weight_decay: float = 0.05
    dropout: float = 0.15
    token_dropout: float = 0.08
    perturbation: float = 0.0  # the length of the adversarial step added to each embedding
    seed: int = 0
    checkpoint_seconds: float = 60


def domains_of(corpora: Sequence[Corpus], least: int = 1) -> dict[str, Domain]:
    """The aspects that are labelled at least so often, the commonest first."""
    counts = Counter(
        (domain, label.aspect)
        for corpus in corpora
        for document in corpus.documents
        for passage in document.passages
        for domain, labels in passage.aspects.items()
        for label in labels
    )
    domains: dict[str, Domain] = {}
    for (domain, aspect), count in counts.most_common():
        if count >= least:
            domains.setdefault(domain, Domain([])).aspects.append(aspect)
    return domains


def fit(
    trainable: TrainableModel, corpora: Sequence[Corpus], schedule: Schedule, device: torch.device, out: Path
) -> None:
    """Train, saving a checkpoint in `out` now and then, and resuming from one made for the same job."""
    trainable.to(device).train()
    optimisers = _optimisers(trainable, schedule)
    frozen = {name for name, weight in trainable.named_parameters() if not weight.requires_grad}

    job, checkpoint, resumed = _job_digest(trainable, corpora, schedule), out / CHECKPOINT, (0, 0)
    if checkpoint.exists() and (saved := torch.load(checkpoint, device, weights_only=True))["job"] == job:
        resumed = saved["next"]
        trainable.load_state_dict(saved["weights"], strict=False)
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)

    def save(epoch: int, step: int) -> float:
        out.mkdir(parents=True, exist_ok=True)
        unfinished = checkpoint.with_suffix(".part")
        weights = {name: weight for name, weight in trainable.state_dict().items() if name not in frozen}
        states = [optimiser.state_dict() for optimiser in optimisers]
        torch.save({"job": job, "next": (epoch, step), "weights": weights, "optimisers": states}, unfinished)
        unfinished.replace(checkpoint)
        return time.monotonic()

    layout = "{l_bar}{bar}| epoch {n:.2f}/{total} [{elapsed}<{remaining}{postfix}]"
    saved_at, recent_loss = time.monotonic(), 0.0
    with tqdm(desc="Training", total=schedule.epochs, bar_format=layout, mininterval=1) as bar:
        for epoch in range(resumed[0], schedule.epochs):
            seed = schedule.seed * 1000 + epoch
            batches = list(_batches(corpora, schedule.batch_characters, random.Random(seed)))
            for step in range(resumed[1] if epoch == resumed[0] else 0, len(batches)):
                torch.manual_seed(
                    seed * 100_003 + step
                )  # no step depends on earlier draws: resuming is exact
                done = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
                for group in (group for optimiser in optimisers for group in optimiser.param_groups):
                    group["lr"] = group["peak"] * min(done / 0.03, 1 - done)
                loss = _backward(trainable, Loss(trainable, batches[step], device), schedule.perturbation)
                with torch.sparse.check_sparse_tensor_invariants(False):
                    for optimiser in optimisers:
                        optimiser.step()
                        optimiser.zero_grad()
                recent_loss = 0.98 * (recent_loss or loss) + 0.02 * loss
                bar.set_postfix(loss=f"{recent_loss:.1f}", refresh=False)
                bar.update(done * schedule.epochs - bar.n)
                if time.monotonic() - saved_at > schedule.checkpoint_seconds:
                    saved_at = save(epoch, step + 1)
        bar.update(schedule.epochs - bar.n)


def finish(folder: CnnFolder, validation: Sequence[Corpus], device: torch.device, out: Path) -> Cnn:
    """Pick the threshold of each domain that the validation data covers, and save the model."""
    model = Cnn(folder, device)
    for name, domain in folder.domains.items():
        labelled = (
            c.documents
            for c in validation
            if any(p.aspects.get(name) for d in c.documents for p in d.passages)
        )
        if predictions := [predict(model, documents, name) for documents in labelled]:
            scores = [sum(each.aspect_f1(threshold) or 0 for each in predictions) for threshold in THRESHOLDS]
            # Smoothed, since on a small sample the best single threshold is mostly luck.
            smooth = np.convolve(np.pad(scores, 3, "edge"), np.hanning(9)[1:-1], "valid")
            texts = sum(len(each.gold_aspects) for each in predictions)
            step = (THRESHOLDS[smooth.argmax()] - domain.threshold) * texts / (texts + THRESHOLD_PRIOR)
            folder.domains[name] = replace(domain, threshold=round(domain.threshold + step, 3))
    folder.save(out)
    (out / CHECKPOINT).unlink(missing_ok=True)
    return Cnn(CnnFolder.load(out), device)


def _optimisers(trainable: TrainableModel, schedule: Schedule) -> list[torch.optim.Optimizer]:
    for_tokens = trainable.token_optimiser()
    (tokens,) = for_tokens.param_groups
    tokens["peak"] = schedule.token_rate
    taken = set(tokens["params"])
    groups = [
        {
            "params": [weight],
            "peak": schedule.rate,
            "weight_decay": schedule.weight_decay * (weight.dim() > 1),
        }
        for weight in trainable.parameters()
        if weight.requires_grad and weight not in taken
    ]
    return [torch.optim.AdamW(groups, fused=True), for_tokens]


def _backward(trainable: TrainableModel, loss: Loss, perturbation: float) -> float:
    """Accumulate the batch's gradients: on its text as it is, and on adversarially perturbed embeddings."""
    embeddings, packed = trainable.embed(loss.packed)
    detached = embeddings.detach().requires_grad_()
    with parametrize.cached():
        value = loss(trainable.encode(detached, packed))
    value.backward()
    assert detached.grad is not None
    if perturbation:
        step = perturbation * detached.grad / (detached.grad.norm(dim=1, keepdim=True) + 1e-9)
        with parametrize.cached():
            loss(trainable.encode(detached + step, packed)).backward()
    embeddings.backward(detached.grad)
    return value.item()


def _batches(corpora: Sequence[Corpus], characters: int, rng: random.Random) -> Iterator[list[Document]]:
    documents = [
        augmented
        for corpus in corpora
        for document in corpus.documents
        for _ in range(int(corpus.share + rng.random()))
        for augmented in augment(document, rng)
    ]
    rng.shuffle(documents)
    return (documents[part] for part in slices((document.length for document in documents), characters))


def _job_digest(trainable: TrainableModel, corpora: Sequence[Corpus], schedule: Schedule) -> str:
    digest = hashlib.sha256(repr((schedule, trainable.domains, trainable.network.sizes, corpora)).encode())
    for weight in (*trainable.network.parameters(), *trainable.buffers()):
        digest.update(weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()
