"""Labels text with what models make of it, for a student to learn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Queries
from absa_nn.ragged import slices
from absa_nn.results import POLARITIES, Polarity
from training.documents import AspectLabel, Document, Odds, Passage
from training.labelled_batch import LabelledBatch

BATCH_CHARACTERS = 5000
LEAST_PRESENCE = 0.02  # a less likely aspect is labelled as absent
Panel = dict[Cnn, float]  # each model's weight


@torch.inference_mode()
def guessed(panel: Panel, documents: Sequence[Document], domains: Sequence[str]) -> list[Document]:
    """The documents, with the panel's mean answers in place of their own labels. Targets keep their spans."""
    parts = slices((document.length for document in documents), BATCH_CHARACTERS)
    return [document for part in parts for document in _guessed(panel, documents[part], domains)]


class _Answers:
    """One model's reading of L passages."""

    def __init__(self, model: Cnn, documents: Sequence[Document]) -> None:
        self._model, self._network = model, model.network
        self._batch = LabelledBatch(documents, model.tokenizer, model.device)
        self._encoded = model.encode(self._batch.packed)
        self.of_documents = self._encoded.post_logits.softmax(1).cpu()

    def presence(self, domain: str, aspects: list[str]) -> Tensor:
        """(L, A). Call it before `of_aspects`, which takes columns of the same aspects."""
        known, first = self._model.domains[domain].aspects, self._model.rows[domain].start
        columns = self._batch.tensor([known.index(aspect) for aspect in aspects])
        self._rows = columns + first
        self._logits = self._network.detect_aspects(self._encoded, self._model.rows[domain])[
            :, columns
        ]  # (S, A)
        return self._batch.passage_logits(self._logits).sigmoid().cpu()

    def of_aspects(self, passages: Tensor, columns: Tensor) -> Tensor:
        passages, columns = passages.to(self._rows.device), columns.to(self._rows.device)
        sentences = self._batch.likeliest_sentences(self._logits, passages, columns)
        return self._polarity(self._network.locate_aspects(self._encoded, sentences, self._rows[columns])[0])

    def of_spans(self) -> list[tuple[tuple[int, int], Tensor]]:
        """For each span, its passage and target, and its (3) probabilities."""
        spans, owners = self._batch.target_queries()
        polarity = self._polarity(self._network.locate_spans(self._encoded, spans)) if owners else ()
        return list(zip(owners, polarity, strict=True))

    def _polarity(self, queries: Queries) -> Tensor:
        return self._network.classify_polarity(self._encoded, queries)[0].softmax(1).cpu()


def _guessed(panel: Panel, documents: Sequence[Document], domains: Sequence[str]) -> list[Document]:
    passages = [passage for document in documents for passage in document.passages]
    if not any(passage.text.strip() for passage in passages):
        return []
    answers = [_Answers(model, documents) for model in panel]
    weights = list(panel.values())
    aspects: list[dict[str, list[AspectLabel]]] = [{domain: [] for domain in domains} for _ in passages]
    for domain in domains:
        known = [model.domains[domain].aspects for model in panel]
        names = [aspect for aspect in known[0] if all(aspect in own for own in known)]
        presence = _mean([each.presence(domain, names) for each in answers], weights)
        rows, columns = torch.nonzero(presence > LEAST_PRESENCE, as_tuple=True)
        if len(rows):
            judged = _mean([each.of_aspects(rows, columns) for each in answers], weights)
            for row, column, chance, odds in zip(
                rows.tolist(),
                columns.tolist(),
                presence[rows, columns].tolist(),
                judged.tolist(),
                strict=True,
            ):
                label = AspectLabel(names[column], _likeliest(odds), presence=chance, odds=tuple(odds))
                aspects[row][domain].append(label)

    views = defaultdict(list)
    for each, weight in zip(answers, weights, strict=True):
        for owner, view in each.of_spans():
            views[owner].append((view, weight))

    def relabelled(at: int, passage: Passage) -> Passage:
        targets = []
        for number, target in enumerate(passage.targets):
            if views[at, number]:
                odds = tuple(_mean(*zip(*views[at, number], strict=True)).tolist())
                targets.append(target._replace(polarity=_likeliest(odds), odds=odds))
        return replace(passage, aspects=aspects[at], targets=tuple(targets), thoroughness=1.0)

    made = map(relabelled, range(len(passages)), passages)
    wholes = _mean([each.of_documents for each in answers], weights).tolist()
    return [
        Document(tuple(islice(made, len(document.passages))), odds=tuple(odds))
        for document, odds in zip(documents, wholes, strict=True)
    ]


def _mean(answers: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    return torch.stack(list(answers), -1).float() @ torch.tensor(weights).float() / sum(weights)


def _likeliest(odds: Odds) -> Polarity:
    return POLARITIES[odds.index(max(odds))]
