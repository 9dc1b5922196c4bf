"""Trains the bundled model from the public corpora: two teachers, their labels, and then the student."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec
import torch

from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Network, Sizes
from absa_nn.models.folder import CONFIG, Domain
from absa_nn.text.tokenise import Tokenizer
from training.bundled.corpora import Mix, fingerprints_of_tests, gather
from training.bundled.final_stage import fine_tune_student
from training.bundled.pseudo_labels import transfer_set
from training.bundled.teacher import TEACHER_FILE, load_teacher, train_teacher
from training.bundled.vectors import pretrained_vectors
from training.bundled.vocabulary import build_vocabulary
from training.documents import Corpus, Document
from training.evaluate import Scores, evaluate
from training.trainable import InitialWeights, TrainableCnn
from training.trainer import Schedule, domains_of, finish, fit

SIZES = Sizes()
FIRST_SCHEDULE = Schedule(
    epochs=4, batch_characters=12_000, rate=2e-3, token_rate=0.12, dropout=0.1, token_dropout=0.04
)
SCHEDULE = replace(FIRST_SCHEDULE, epochs=8, token_rate=0.1, token_dropout=0.05, perturbation=0.08)
PSEUDO_SHARE = 1.5
# The served domains, each with the threshold that validation data picks. A run on all the data keeps these.
THRESHOLDS = {
    "general": 0.335, "restaurants": 0.345, "hotels": 0.28, "laptops": 0.3, "phones": 0.24, "cameras": 0.24,
}  # fmt: skip
# Only the student sees these, so the stages before it also serve the run that scores on them as unseen.
STUDENT_ONLY = ("airline", "food")
VECTORS, FIRST_CNN, PSEUDO_LABELS = "vectors.pt", "first-cnn", "pseudo-labels.msgpack"


def build(
    root: Path, out: Path, work: Path, left_out: Sequence[str], all_data: bool, epochs: int | None,
    device: torch.device,
) -> dict[str, Scores]:  # fmt: skip
    """Write the model to `out`, and give its scores on each validation set. `work` keeps finished stages."""
    tests = fingerprints_of_tests(root)
    if others := set(left_out) - set(STUDENT_ONLY):
        work /= f"stages{_without(others)}"
    prepare(cache(partial(gather, root, tests, {*STUDENT_ONLY, *left_out}, all_data=False)), work, device)

    mix = gather(root, tests, left_out, all_data)
    pseudo_labels = msgspec.msgpack.decode(
        (work / PSEUDO_LABELS).read_bytes(), type=dict[str, list[Document]]
    )
    mix.training |= {f"pseudo/{name}": Corpus(posts, PSEUDO_SHARE) for name, posts in pseudo_labels.items()}
    schedule = replace(SCHEDULE, epochs=epochs or SCHEDULE.epochs)
    student = work / f"student-{schedule.epochs}{'-all-data' * all_data}{_without(left_out)}"
    if not (student / CONFIG).exists():
        train_cnn(mix, work, schedule, "held-out" if left_out else "default", device, student)
    model = fine_tune_student(CnnFolder.load(student), mix, device, out)
    return {name: evaluate(model, corpus, domain) for name, (corpus, domain) in mix.validation.items()}


def _without(left_out: Iterable[str]) -> str:
    """The end of a kept stage's name, so that none is reused by a run that must not see its sources."""
    return "".join(f"-without-{name}" for name in sorted(set(left_out))).replace("/", "_")


def prepare(mix: Callable[[], Mix], work: Path, device: torch.device) -> None:
    """Run whichever of the stages before the student have left no result in `work`."""
    work.mkdir(parents=True, exist_ok=True)
    if not (work / VECTORS).exists():
        corpora = mix().training.values()
        texts = dict.fromkeys(p.text for corpus in corpora for d in corpus.documents for p in d.passages)
        tokenizer, spellings = build_vocabulary(list(texts))
        torch.save((tokenizer.pieces, pretrained_vectors(spellings).clone()), work / VECTORS)
    if not (work / FIRST_CNN / CONFIG).exists():
        train_cnn(mix(), work, FIRST_SCHEDULE, FIRST_CNN, device, work / FIRST_CNN)
    if not (work / TEACHER_FILE).exists():
        train_teacher(mix(), device, work)
    if not (work / PSEUDO_LABELS).exists():
        ensemble = {load_teacher(work, device): 0.7, Cnn(CnnFolder.load(work / FIRST_CNN), device): 0.3}
        (work / PSEUDO_LABELS).write_bytes(msgspec.msgpack.encode(transfer_set(mix(), ensemble)))


def train_cnn(mix: Mix, work: Path, schedule: Schedule, name: str, device: torch.device, out: Path) -> Cnn:
    pieces, vectors = torch.load(work / VECTORS, weights_only=True)
    torch.manual_seed(schedule.seed)
    projection = torch.randn(vectors.shape[1], SIZES.embedding) * 0.3 / vectors.shape[1] ** 0.5
    start = InitialWeights(Tokenizer(pieces), vectors, projection, Network(SIZES, aspects=0), {})
    domains = domains_of(
        [corpus for key, corpus in mix.training.items() if not key.startswith("pseudo/")], least=2
    )
    trainable = TrainableCnn(start, domains, schedule.dropout, schedule.token_dropout)
    fit(trainable, list(mix.training.values()), schedule, device, out)
    served = {domain: Domain(domains[domain].aspects, least) for domain, least in THRESHOLDS.items()}
    return finish(
        trainable.export(name, served), [corpus for corpus, _ in mix.validation.values()], device, out
    )
