"""Scores a model on labelled documents, through the `Model.predict` that serves it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import torch
from tqdm import tqdm

from absa_nn.columns import Findings, Posts
from absa_nn.models.base import Model
from absa_nn.models.gold import GoldInputs, Target
from absa_nn.ragged import Floats, slices
from absa_nn.results import GENERAL, NEUTRAL, POLARITIES, Polarity
from training import scoring
from training.documents import Corpus, Document, TargetLabel, entity_mentions
from training.domains import likeliest_domain
from training.general import with_general
from training.readers import Reader, read_corpus
from training.scoreboard import Card, Marks, Scoreboard

BATCH_CHARACTERS = 20_000


@dataclass(frozen=True)
class Scores:
    aspect_f1: float | None
    polarity_accuracy: float | None
    polarity_macro_f1: float | None
    polarity_mean_recall: float | None
    polarity_decisions: int

    @classmethod
    def of(cls, aspect_f1: float | None, decisions: Sequence[scoring.Decision]) -> Self:
        accuracy, macro_f1 = scoring.accuracy(decisions), scoring.macro_f1(decisions)
        return cls(aspect_f1, accuracy, macro_f1, scoring.mean_recall(decisions), len(decisions))

    def describe(self) -> str:
        figures = {
            "aspect F1": self.aspect_f1,
            "polarity accuracy": self.polarity_accuracy,
            "macro-F1": self.polarity_macro_f1,
            "mean recall": self.polarity_mean_recall,
        }
        listed = ", ".join(f"{name} {figure:.1f}" for name, figure in figures.items() if figure is not None)
        if not listed:
            return "no scores, since this architecture does not give the kind of label that the file has"
        return f"{listed} ({self.polarity_decisions} polarity labels)"


@dataclass
class Predictions:
    aspects: list[str]  # the domain's
    gold_aspects: list[set[str]] = field(default_factory=list)  # for each passage labelled with aspects
    aspect_probabilities: list[Floats] = field(default_factory=list)  # (A) for each of those
    served_aspects: list[set[str]] = field(default_factory=list)  # those of its opinions, as users get them
    # Gold polarity and predicted (3) scores, towards aspects, towards targets, and of whole documents.
    of_aspects: list[tuple[Polarity | None, Floats]] = field(default_factory=list)
    of_targets: list[tuple[Polarity | None, Floats]] = field(default_factory=list)
    of_documents: list[tuple[Polarity | None, Floats]] = field(default_factory=list)

    def aspect_f1(self, threshold: float) -> float | None:
        """Of the probabilities alone, for training to pick a threshold by."""
        found: list[set[str]] = [set() for _ in self.aspect_probabilities]
        for row, at in np.argwhere(np.array(self.aspect_probabilities, ndmin=2) > threshold).tolist():
            found[row].add(self.aspects[at])
        return scoring.aspect_f1(self.gold_aspects, found)


def read_for(model: Model, path: Path, domain: str | None, read: Reader = read_corpus) -> tuple[Corpus, str]:
    """A file's labels as `model` names them, and their domain: as given, or the one that knows most."""
    corpus = read(path, GENERAL)
    if domain is None:
        domain = likeliest_domain(corpus, {name: known.aspects for name, known in model.domains.items()})
    model.check_domain(domain)
    if not reads_as_general(model, domain):
        return read(path, domain), domain
    corpus.documents = [
        with_general(document, GENERAL, model.domains[GENERAL].aspects) for document in corpus.documents
    ]
    return corpus, domain


def reads_as_general(model: Model, domain: str) -> bool:
    """Whether a corpus's aspects are mapped onto the general ones. A paper's model knows its corpus's own."""
    return domain == GENERAL and model.has_general_aspects


def has_labels(corpus: Corpus) -> bool:
    return any(
        document.polarity or any(p.targets or any(p.aspects.values()) for p in document.passages)
        for document in corpus.documents
    )


def evaluate(model: Model, corpus: Corpus, domain: str, *, progress: bool = False) -> Scores:
    """Polarity is scored on the file's targets if it has any, else its aspects, else its whole documents."""
    card = score(model, corpus, domain, progress=progress)
    f1, accuracy = (each.value if each else None for each in (card.aspect_f1, card.polarity_accuracy))
    return Scores(f1, accuracy, card.polarity_macro_f1, card.polarity_mean_recall, card.polarity_decisions)


def score(model: Model, corpus: Corpus, domain: str, *, progress: bool = False) -> Card:
    """The same scores, with bootstrap intervals and the confusion matrix."""
    board = Scoreboard()
    for marks in mark(model, corpus, domain, progress=progress):
        board.add(marks)
    return board.card()


def mark(model: Model, corpus: Corpus, domain: str, *, progress: bool = False) -> list[Marks]:
    """Each document's labels beside the predictions. `absa evaluate` and `absa replay` add these up."""
    predictions = predict(model, corpus.documents, domain, progress=progress)
    allowed = np.arange(len(POLARITIES)) != (NEUTRAL if corpus.two_point else -1)
    # Each holds the predictions in the labels' order, or none at all if the architecture cannot give them.
    of_targets, of_aspects, of_documents = (
        iter([(gold, POLARITIES[(scores * allowed).argmax()]) for gold, scores in pairs])
        for pairs in (predictions.of_targets, predictions.of_aspects, predictions.of_documents)
    )
    gold, found = iter(predictions.gold_aspects), iter(predictions.served_aspects)
    marks = []
    for document in corpus.documents:
        labelled = [passage.aspects[domain] for passage in document.passages if domain in passage.aspects]
        aspect_names = [label.aspect for labels in labelled for label in labels]
        marks.append(
            Marks(
                list(islice(gold, len(labelled))),
                list(islice(found, len(labelled))),
                list(islice(of_targets, sum(len(passage.targets) for passage in document.passages))),
                list(islice(of_aspects, len(aspect_names))),
                list(islice(of_documents, bool(document.polarity))),
                aspect_names,
            )
        )
    return marks


@torch.inference_mode()
def predict(
    model: Model, documents: Sequence[Document], domain: str, *, progress: bool = False
) -> Predictions:
    """A task that the model's architecture lacks is left empty."""
    predictions = Predictions(model.domains[domain].aspects)
    parts = list(slices((document.length for document in documents), BATCH_CHARACTERS))
    for part in tqdm(parts, "Scoring", unit="batch", delay=2, disable=None if progress else True):
        _predict_batch(predictions, model, documents[part], domain)
    return predictions


def _predict_batch(
    predictions: Predictions, model: Model, documents: Sequence[Document], domain: str
) -> None:
    posts, gold = _inputs(documents, domain)
    findings, outputs = model.predict(posts, domain, gold)
    assert outputs is not None
    passages = [passage for document in documents for passage in document.passages]
    if outputs.presence is not None and outputs.aspects is not None:
        for passage, presence, served in zip(
            passages, outputs.presence, _served_aspects(findings, gold), strict=True
        ):
            if domain in passage.aspects:
                predictions.gold_aspects.append({label.aspect for label in passage.aspects[domain]})
                predictions.aspect_probabilities.append(presence)
                predictions.served_aspects.append(served)
        labels = (label.polarity for passage in passages for label in passage.aspects.get(domain, ()))
        predictions.of_aspects += zip(labels, outputs.aspects, strict=True)
    if outputs.targets is not None:
        labels = (target.polarity for passage in passages for target in passage.targets)
        predictions.of_targets += zip(labels, outputs.targets, strict=True)
    if outputs.posts is not None:
        pairs = zip(documents, outputs.posts, strict=True)
        predictions.of_documents += [(each.polarity, scores) for each, scores in pairs if each.polarity]


def _inputs(documents: Sequence[Document], domain: str) -> tuple[Posts, GoldInputs]:
    """Each document as a post, a passage a line, whose labelled entities are watched. No polarity goes in."""
    mentions, aspects, targets = [], [], []
    passages: list[tuple[int, int]] = []  # post and start
    for post, document in enumerate(documents):
        labels: list[TargetLabel] = []
        for start, passage in document.located():
            aspects += [(len(passages), label.aspect) for label in passage.aspects.get(domain, ())]
            passages.append((post, start))
            labels += passage.targets
        mentions.append(entity_mentions(labels))
        for at, label in enumerate(labels):
            # An entity that lies only within another's mentions is served as that one.
            names = [m.name for m in mentions[-1] if any(a < m.end and m.start < b for a, b in label.spans)]
            name = None if not (label.is_entity and names) else str(at) if str(at) in names else names[0]
            targets.append(Target(post, label.spans, name, label.aspect, label.entity))
    passage_posts, passage_starts = np.array(passages, np.int64).reshape(-1, 2).T
    aspect_passages = np.array([passage for passage, _ in aspects], np.int64)
    return (
        Posts.of([document.text for document in documents], None, mentions, None),
        GoldInputs(passage_posts, passage_starts, aspect_passages, [name for _, name in aspects], targets),
    )


def _served_aspects(findings: Findings, gold: GoldInputs) -> list[set[str]]:
    """By passage."""
    starts = list(zip(gold.passage_posts.tolist(), gold.passage_starts.tolist(), strict=True))
    found: list[set[str]] = [set() for _ in starts]
    for post, result in enumerate(findings.results()):
        for opinion in result.opinions:
            found[bisect_right(starts, (post, opinion.sentence[0])) - 1].add(opinion.aspect)
    return found
