"""Pseudo-labels for the student: the teachers' mean probabilities on a transfer set."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor
from tqdm import tqdm

from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Queries
from absa_nn.ragged import slices
from absa_nn.results import GENERAL, POLARITIES, Polarity
from training.bundled.corpora import Mix
from training.documents import AspectLabel, Document, Passage, SoftLabel
from training.domains import semeval_domain
from training.holdout import without
from training.labelled_batch import LabelledBatch

BATCH_CHARACTERS = 5000
LEAST_PRESENCE = 0.02  # a less likely aspect is labelled as absent
Ensemble = dict[Cnn, float]  # each model's weight

# By the start of a corpus's name: the part of it that is labelled, and for which domains. The teacher reads
# 2,500 tokens a second on a core, so the choice favours text that is like the domains' own.
SOURCES: dict[str, tuple[float, tuple[str, ...]]] = {
    "semeval2016": (1, ()),  # and its own domain
    "mams/atsa": (1, ("restaurants",)),
    "semeval2014/restaurants": (1, ("restaurants",)),
    "semeval2014/laptops": (1, ("laptops",)),
    "acos": (1, ("laptops",)),
    "cebab": (0.4, ("restaurants", GENERAL)),
    "m-absa/phone/nl": (1, ("phones", GENERAL)),
    "m-absa/phone/en": (1, ("phones", "laptops", GENERAL)),
    "ratings/en-restaurants-zomato": (0.6, ("restaurants", GENERAL)),
    "ratings/en-yelp": (0.12, ("restaurants",)),
    "ratings/en-amazon-phone": (0.4, ("laptops", GENERAL)),
    "ratings/zh-shopping": (0.5, ("phones", "cameras")),
    "ratings/tr-shopping": (0.3, (GENERAL,)),
    "ratings/ar-reviews": (0.4, ("hotels", GENERAL)),
    **{f"written/{domain}": (1, (domain,)) for domain in ("restaurants", "laptops", "phones", "cameras")},
    "semeval2017": (1, ()),
    "xlm-t": (1, ()),
    "dong2014": (1, ()),
    "stompol": (1, ()),
    "tass": (1, ()),
}
# After a sentence, or after a Chinese clause, which is what the Chinese corpora label.
_PASSAGE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[，。！？；])(?=\w)|(?<=[\u4e00-\u9fff],)|\n")


def transfer_set(mix: Mix, ensemble: Ensemble) -> dict[str, list[Document]]:
    labelled = {}
    for name, corpus in tqdm(mix.training.items(), "Labelling", unit="corpus"):
        for start, (part, domains) in SOURCES.items():
            if name.startswith(start):
                documents = random.Random(0).sample(corpus.documents, int(part * len(corpus.documents)))
                if name.startswith(("ratings", "cebab", "m-absa")):
                    documents = without(map(_in_passages, documents), mix.held_out)
                if start == "semeval2016":
                    domains = (semeval_domain(name),)
                labelled[name] = pseudo_labelled(ensemble, documents, domains)
    return labelled


def _in_passages(review: Document) -> Document:
    parts = (part.strip() for passage in review.passages for part in _PASSAGE_END.split(passage.text))
    return replace(review, passages=tuple(map(Passage, filter(None, parts))))


@torch.inference_mode()
def pseudo_labelled(
    ensemble: Ensemble, documents: Sequence[Document], domains: Sequence[str]
) -> list[Document]:
    """The documents, labelled anew with the ensemble's mean outputs. Targets keep their spans."""
    parts = slices((document.length for document in documents), BATCH_CHARACTERS)
    return [document for part in parts for document in _label_batch(ensemble, documents[part], domains)]


class _Outputs:
    """One model's outputs for L passages."""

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


def _label_batch(ensemble: Ensemble, documents: Sequence[Document], domains: Sequence[str]) -> list[Document]:
    passages = [passage for document in documents for passage in document.passages]
    if not any(passage.text.strip() for passage in passages):
        return []
    outputs = [_Outputs(model, documents) for model in ensemble]
    weights = list(ensemble.values())
    aspects: list[dict[str, list[AspectLabel]]] = [{domain: [] for domain in domains} for _ in passages]
    for domain in domains:
        known = [model.domains[domain].aspects for model in ensemble]
        names = [aspect for aspect in known[0] if all(aspect in own for own in known)]
        presence = _mean([each.presence(domain, names) for each in outputs], weights)
        rows, columns = torch.nonzero(presence > LEAST_PRESENCE, as_tuple=True)
        if len(rows):
            polarity = _mean([each.of_aspects(rows, columns) for each in outputs], weights)
            for row, column, probability, soft_label in zip(
                rows.tolist(),
                columns.tolist(),
                presence[rows, columns].tolist(),
                polarity.tolist(),
                strict=True,
            ):
                label = AspectLabel(
                    names[column], _likeliest(soft_label), presence=probability, soft_label=tuple(soft_label)
                )
                aspects[row][domain].append(label)

    by_target = defaultdict(list)
    for each, weight in zip(outputs, weights, strict=True):
        for owner, scores in each.of_spans():
            by_target[owner].append((scores, weight))

    def relabelled(at: int, passage: Passage) -> Passage:
        targets = []
        for number, target in enumerate(passage.targets):
            if by_target[at, number]:
                soft_label = tuple(_mean(*zip(*by_target[at, number], strict=True)).tolist())
                targets.append(target._replace(polarity=_likeliest(soft_label), soft_label=soft_label))
        return replace(passage, aspects=aspects[at], targets=tuple(targets), absence_weight=1.0)

    labelled = map(relabelled, range(len(passages)), passages)
    of_documents = _mean([each.of_documents for each in outputs], weights).tolist()
    return [
        Document(tuple(islice(labelled, len(document.passages))), soft_label=tuple(soft_label))
        for document, soft_label in zip(documents, of_documents, strict=True)
    ]


def _mean(outputs: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    return torch.stack(list(outputs), -1).float() @ torch.tensor(weights).float() / sum(weights)


def _likeliest(soft_label: SoftLabel) -> Polarity:
    return POLARITIES[soft_label.index(max(soft_label))]
