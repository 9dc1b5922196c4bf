"""Fine-tunes a model on the user's labelled files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from absa_nn import AbsaError
from absa_nn.folder import Domain, ModelFolder
from training.documents import Corpus, Document
from training.evaluate import Scores, evaluate
from training.holdout import fingerprints, known_tests, split_off, without
from training.learner import Learner, Start
from training.readers import read_corpus
from training.trainer import Schedule, domains_of, finish, fit

SCHEDULE = Schedule(
    epochs=12, batch_characters=1500, rate=3e-3, token_rate=0.15, weight_decay=0.0, shared_pace=0.3
)
FEWEST_STEPS, MOST_EPOCHS = 300, 100  # a small file gets more epochs
FULL_PACE_PASSAGES = 2000  # fewer move the shared weights less, or a few sentences would undo all the rest
LEAST_VALIDATION = 20  # passages; fewer cannot pick a threshold, and are better trained on
NEW_THRESHOLD = 0.3


def tune(
    base: ModelFolder, files: Sequence[Path], test_files: Sequence[Path], domain: str, out: Path,
    epochs: int | None, device: torch.device, notify: Callable[[str], None],
) -> Scores | None:  # fmt: skip
    """Write the tuned model to `out`, and give its scores on the tenth of the data that it was not shown."""
    documents = trainable(files, test_files, domain, notify)
    training, validation = split_off(documents)
    training = without(training, fingerprints(validation))
    if _passages(validation) < LEAST_VALIDATION or not training:
        training, validation = documents, []

    domains = dict(base.domains)
    for name, labelled in domains_of([Corpus(documents)]).items():
        known = domains.get(name, Domain([], NEW_THRESHOLD))
        domains[name] = replace(known, aspects=list(dict.fromkeys(known.aspects + labelled.aspects)))
    if domain not in domains:
        raise AbsaError(f"the files label no aspects, so they cannot teach the new domain {domain!r}")

    steps_an_epoch = max(1, sum(document.length for document in training) / SCHEDULE.batch_characters)
    suited = min(MOST_EPOCHS, max(SCHEDULE.epochs, math.ceil(FEWEST_STEPS / steps_an_epoch)))
    pace = SCHEDULE.shared_pace * min(1, _passages(training) / FULL_PACE_PASSAGES)
    schedule = replace(SCHEDULE, epochs=epochs or suited, shared_pace=pace)
    learner = Learner(Start.from_folder(base), domains, schedule.dropout, schedule.token_dropout)
    fit(learner, [Corpus(training)], schedule, device, out)
    model = finish(learner.export(out.resolve().name, domains), [Corpus(validation)], device, out)
    return evaluate(model, Corpus(validation), domain) if validation else None


def trainable(
    files: Sequence[Path], test_files: Sequence[Path], domain: str, notify: Callable[[str], None]
) -> list[Document]:
    """The files' documents, less every text that is in a public test set or in `test_files`."""
    documents = []
    for path in files:
        corpus = read_corpus(path, domain)
        for notice in corpus.notices:
            notify(f"{path}: {notice}")
        documents += corpus.documents
    tests = known_tests().union(*(fingerprints(read_corpus(path, domain).documents) for path in test_files))
    kept = without(documents, tests)
    if dropped := _passages(documents) - _passages(kept):
        notify(f"Dropped {dropped} of {_passages(documents)} texts, which are in a test set")
    passages = [passage for document in kept for passage in document.passages]
    polarities = [label.polarity for p in passages for label in (*p.aspects.get(domain, ()), *p.targets)]
    if conflicts := polarities.count(None):
        notify(f"Skipped the polarity of {conflicts} labels marked 'conflict'")
    if not polarities and not any(document.polarity for document in kept):
        raise AbsaError("there is no labelled text to train on" + " outside the test sets" * bool(dropped))
    return kept


def _passages(documents: Sequence[Document]) -> int:
    return sum(len(document.passages) for document in documents)
