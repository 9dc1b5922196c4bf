"""Scores a model on labelled documents, through the network that serves it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from absa_nn.models.base import Model
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Encoded
from absa_nn.models.gti.model import Gti
from absa_nn.models.gti.svm import votes
from absa_nn.models.insight.model import Insight
from absa_nn.ragged import slices
from absa_nn.results import GENERAL, NEUTRAL, POLARITIES, Polarity
from absa_nn.text.entities import Probabilities, strongest_view
from training import scoring
from training.documents import Corpus, Document
from training.domains import likeliest_domain
from training.general import with_general
from training.labelled_batch import LabelledBatch
from training.papers.gti.targets import labelled_contexts, targets_of
from training.readers import read_corpus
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


@dataclass
class Predictions:
    aspects: list[str]  # the domain's
    gold_aspects: list[set[str]] = field(default_factory=list)  # for each passage labelled with aspects
    aspect_probabilities: list[NDArray[np.float64]] = field(default_factory=list)  # (A) for each of those
    # Gold polarity and predicted (3) scores, towards aspects, towards targets, and of whole documents.
    of_aspects: list[tuple[Polarity | None, Probabilities]] = field(default_factory=list)
    of_targets: list[tuple[Polarity | None, Probabilities]] = field(default_factory=list)
    of_documents: list[tuple[Polarity | None, Probabilities]] = field(default_factory=list)

    def found_aspects(self, threshold: float) -> list[set[str]]:
        found: list[set[str]] = [set() for _ in self.aspect_probabilities]
        for row, at in np.argwhere(np.array(self.aspect_probabilities, ndmin=2) > threshold).tolist():
            found[row].add(self.aspects[at])
        return found

    def aspect_f1(self, threshold: float) -> float | None:
        return scoring.aspect_f1(self.gold_aspects, self.found_aspects(threshold))


def read_for(model: Model, path: Path, domain: str | None) -> tuple[Corpus, str]:
    """A file's labels as `model` names them, and their domain: as given, or the one that knows most."""
    corpus = read_corpus(path, GENERAL)
    if domain is None:
        domain = likeliest_domain(corpus, {name: known.aspects for name, known in model.domains.items()})
    model.check_domain(domain)
    if not reads_as_general(model, domain):
        return read_corpus(path, domain), domain
    corpus.documents = [
        with_general(document, GENERAL, model.domains[GENERAL].aspects) for document in corpus.documents
    ]
    return corpus, domain


def reads_as_general(model: Model, domain: str) -> bool:
    """Whether a corpus's aspects are mapped onto the general ones. A paper's model knows its corpus's own."""
    return domain == GENERAL and isinstance(model, Cnn)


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
    """The model's answers to each document's labels. `absa evaluate` and `absa replay` both add these up."""
    predictions = predict(model, corpus.documents, domain, progress=progress)
    allowed = np.arange(len(POLARITIES)) != (NEUTRAL if corpus.two_point else -1)
    # Each holds the answers in the labels' order, or none at all if the architecture cannot give them.
    of_targets, of_aspects, of_documents = (
        iter([(gold, POLARITIES[(scores * allowed).argmax()]) for gold, scores in answers])
        for answers in (predictions.of_targets, predictions.of_aspects, predictions.of_documents)
    )
    gold, found = (
        iter(predictions.gold_aspects),
        iter(predictions.found_aspects(model.domains[domain].threshold)),
    )
    marks = []
    for document in corpus.documents:
        labelled = [passage.aspects[domain] for passage in document.passages if domain in passage.aspects]
        asked = [label.aspect for labels in labelled for label in labels]
        marks.append(
            Marks(
                list(islice(gold, len(labelled))),
                list(islice(found, len(labelled))),
                list(islice(of_targets, sum(len(passage.targets) for passage in document.passages))),
                list(islice(of_aspects, len(asked))),
                list(islice(of_documents, bool(document.polarity))),
                asked,
            )
        )
    return marks


@torch.inference_mode()
def predict(
    model: Model, documents: Sequence[Document], domain: str, *, progress: bool = False
) -> Predictions:
    """A model answers only the questions that its architecture can."""
    predictions = Predictions(model.domains[domain].aspects)
    parts = list(slices((document.length for document in documents), BATCH_CHARACTERS))
    for part in tqdm(parts, "Scoring", unit="batch", delay=2, disable=None if progress else True):
        match model:
            case Cnn():
                _ask_cnn(predictions, model, documents[part], domain)
            case Insight():
                _ask_insight(predictions, model, documents[part], domain)
            case Gti():
                _ask_gti(predictions, model, documents[part])
    return predictions


def _ask_gti(predictions: Predictions, model: Gti, documents: Sequence[Document]) -> None:
    passages = [passage for document in documents for passage in document.passages]
    targets = [targets_of(passage, model.settings.usual_aspect) for passage in passages]
    contexts = model.contexts([passage.text for passage in passages], targets)
    for _, label, own in labelled_contexts(passages, contexts):
        scores = votes(model.svm.margins([context.features for context in own]))
        predictions.of_targets.append((label.polarity, strongest_view(scores)))
    if rated := [document for document in documents if document.polarity]:
        texts = ["\n".join(passage.text for passage in document.passages) for document in rated]
        wholes = model.contexts(texts, [()] * len(texts)).wholes
        scores = votes(model.svm.margins([whole.features for whole in wholes]))
        predictions.of_documents += [(d.polarity, row) for d, row in zip(rated, scores, strict=True)]


def _ask_insight(
    predictions: Predictions, model: Insight, documents: Sequence[Document], domain: str
) -> None:
    passages = [p for document in documents for p in document.passages if domain in p.aspects]
    sentences = model.encode_whole([passage.text for passage in passages])
    predictions.gold_aspects += [{label.aspect for label in p.aspects[domain]} for p in passages]
    predictions.aspect_probabilities += list(model.detect(sentences))
    asked = [(at, label) for at, passage in enumerate(passages) for label in passage.aspects[domain]]
    rows = np.array([at for at, _ in asked], np.int64)
    answers = model.judge(sentences, rows, [label.aspect for _, label in asked])
    predictions.of_aspects += [(label.polarity, row) for (_, label), row in zip(asked, answers, strict=True)]


def _ask_cnn(predictions: Predictions, model: Cnn, documents: Sequence[Document], domain: str) -> None:
    batch = LabelledBatch(documents, model.tokenizer, model.device)
    encoded = model.encode(batch.packed)
    whole = encoded.post_logits.softmax(1).cpu().numpy()
    predictions.of_documents += [(d.polarity, p) for d, p in zip(documents, whole, strict=True) if d.polarity]
    _predict_aspects(predictions, model, batch, encoded, domain)
    _predict_targets(predictions, model, batch, encoded, whole)


def _predict_aspects(
    predictions: Predictions, model: Cnn, batch: LabelledBatch, encoded: Encoded, domain: str
) -> None:
    logits = model.network.detect(encoded, model.rows[domain])  # (S, A)
    probabilities = batch.passage_logits(logits).sigmoid().cpu().numpy()
    asked = []
    for at, passage in enumerate(batch.passages):
        if (labels := passage.aspects.get(domain)) is not None:
            predictions.gold_aspects.append({label.aspect for label in labels})
            predictions.aspect_probabilities.append(probabilities[at])
            asked += [(at, label) for label in labels]
    answers = np.tile(np.eye(3)[NEUTRAL], (len(asked), 1))  # (Q, 3) a passage with no words is neutral
    if worded := [row for row, (at, _) in enumerate(asked) if batch.has_words[at]]:
        aspects = batch.tensor([_nearest(asked[row][1].aspect, predictions.aspects) for row in worded])
        sentences = batch.likeliest_sentences(
            logits, batch.tensor([asked[row][0] for row in worded]), aspects
        )
        judged = model.network.judge_aspects(encoded, sentences, aspects + model.rows[domain].start)
        answers[worded] = judged.logits.softmax(1).cpu().numpy()
    predictions.of_aspects += [(label.polarity, row) for (_, label), row in zip(asked, answers, strict=True)]


def _predict_targets(
    predictions: Predictions, model: Cnn, batch: LabelledBatch, encoded: Encoded, whole: Probabilities
) -> None:
    queries, owners = batch.target_queries()
    answers = defaultdict(list)
    if owners:
        judged = model.network.judge_spans(encoded, queries)
        for owner, row in zip(owners, judged.logits.softmax(1).cpu().numpy(), strict=True):
            answers[owner].append(row)
    for at, passage in enumerate(batch.passages):
        for number, target in enumerate(passage.targets):
            # As when serving, an entity that the text does not name gets the whole post's polarity.
            rows = answers[at, number] or [whole[batch.passage_documents[at]]]
            predictions.of_targets.append(
                (target.polarity, rows[0] if len(rows) == 1 else strongest_view(np.array(rows)))
            )


def _nearest(aspect: str, known: list[str]) -> int:
    """The contest supplies gold aspects that training never showed: ask about one of the same entity."""
    if aspect in known:
        return known.index(aspect)
    entity = aspect.partition("#")[0] + "#"
    return next((at for at, name in enumerate(known) if name.startswith(entity)), 0)
