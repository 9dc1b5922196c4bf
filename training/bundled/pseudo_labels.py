"""Pseudo-labels for the student: the teachers' probabilities on a transfer set.

Reviews get the mean of the teacher and the first CNN. Posts for the general domain get the teacher's alone,
since two models would not cut the same clauses.
"""

import copy
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from absa_nn.columns import Posts
from absa_nn.models.cnn.kernels import max_by
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Queries
from absa_nn.ragged import Indices, slices
from absa_nn.results import GENERAL, POLARITIES, Polarity, Span
from training.bundled.corpora import Mix
from training.documents import AspectLabel, Document, Passage, SoftLabel, entity_mentions, smoothed
from training.domains import semeval_domain
from training.holdout import without
from training.labelled_batch import LabelledBatch

BATCH_CHARACTERS = 5000
LEAST_PRESENCE = 0.02  # a less likely aspect is labelled as absent
TEACHER_WEIGHT = 0.6
Ensemble = dict[Cnn, float]  # each model's weight

# By the start of a corpus's name: the part of it that is labelled, and for which domains. The teacher reads
# 2,500 tokens a second on a core, so the choice favours text that is like the domains' own.
REVIEWS: dict[str, tuple[float, tuple[str, ...]]] = {
    "semeval2016": (1, ()),  # and its own domain
    "mams/atsa": (1, ("restaurants",)),
    "semeval2014/restaurants": (1, ("restaurants",)),
    "semeval2014/laptops": (1, ("laptops",)),
    "acos": (1, ("laptops",)),
    "cebab": (0.4, ("restaurants",)),
    "m-absa/phone/nl": (1, ("phones",)),
    "m-absa/phone/en": (1, ("phones", "laptops")),
    "ratings/en-restaurants-zomato": (0.6, ("restaurants",)),
    "ratings/en-yelp": (0.12, ("restaurants",)),
    "ratings/en-amazon-phone": (0.4, ("laptops",)),
    "ratings/zh-shopping": (0.5, ("phones", "cameras")),
    "ratings/ar-reviews": (0.4, ("hotels",)),
    **{f"written/{domain}": (1, (domain,)) for domain in ("restaurants", "laptops", "phones", "cameras")},
}
POSTS = {
    "unlabelled": 1, "semeval2017": 0.5, "xlm-t": 1, "dong2014": 0.5, "tass": 0.5, "dynasent": 1,
    "cebab": 0.2, **{f"written/general.{topic}": 1 for topic in ("brands", "pairs", "posts", "topics")},
}  # fmt: skip
# After a sentence, or after a Chinese clause, which is what the Chinese corpora label.
_PASSAGE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[，。！？；])(?=\w)|(?<=[\u4e00-\u9fff],)|\n")


def transfer_set(
    mix: Mix, teacher: Cnn, first: Cnn, teacher_reads: float = 1
) -> Iterator[tuple[str, Callable[[], list[Document]]]]:
    """Each part's name, and a function that labels it.

    Posts and reviews are each about half of it. The teacher reads posts first, since the first CNN has
    seen few that follow the guide.
    """
    of_posts, of_reviews = min(1, 2 * teacher_reads), max(0, 2 * teacher_reads - 1)

    def reviews(documents: list[Document], domains: Sequence[str]) -> list[Document]:
        read = int(of_reviews * len(documents))
        both = pseudo_labelled(
            {teacher: TEACHER_WEIGHT, first: 1 - TEACHER_WEIGHT}, documents[:read], domains
        )
        return both + pseudo_labelled({first: 1}, documents[read:], domains)

    for name, corpus in mix.training.items():
        shuffled = random.Random(0).sample(corpus.documents, len(corpus.documents))
        for start, (part, domains) in REVIEWS.items():
            if name.startswith(start):
                documents = shuffled[: int(part * len(shuffled))]
                if name.startswith(("ratings", "cebab", "m-absa")):
                    documents = without(map(_in_passages, documents), mix.held_out)
                yield f"reviews/{name}", partial(reviews, documents, domains or (semeval_domain(name),))
        for start, part in POSTS.items():
            if name.startswith(start):
                documents = shuffled[: int(part * of_posts * len(shuffled))]
                yield f"posts/{name}", partial(labelled_by_clause, teacher, documents)


def _in_passages(review: Document) -> Document:
    parts = (part.strip() for passage in review.passages for part in _PASSAGE_END.split(passage.text))
    return replace(review, passages=tuple(map(Passage, filter(None, parts))))


def _batches(documents: Sequence[Document]) -> Iterator[Sequence[Document]]:
    worded = [document for document in documents if document.text.strip()]
    return (worded[part] for part in slices((each.length for each in worded), BATCH_CHARACTERS))


@torch.inference_mode()
def labelled_by_clause(model: Cnn, documents: Sequence[Document]) -> list[Document]:
    """Posts of one passage, with all that the guide labels. A post's own polarity and entities are kept."""
    model = copy.copy(model)
    model.domains = {GENERAL: replace(model.domains[GENERAL], threshold=LEAST_PRESENCE)}
    return [document for batch in _batches(documents) for document in _label_posts(model, batch)]


def _label_posts(model: Cnn, documents: Sequence[Document]) -> Iterator[Document]:
    passages = [passage for (passage,) in (document.passages for document in documents)]
    mentions = [entity_mentions(passage.targets) for passage in passages]
    inference = model.prepare(Posts.of([passage.text for passage in passages], None, mentions, None), GENERAL)
    output = model.run(inference)
    assert output.brand is not None
    batch, names = inference.batch, model.domains[GENERAL].aspects
    texts = batch.sentence_texts[output.sentences]

    def spans(tokens: Indices) -> list[Span | None]:
        first, end = batch.word_ranges(tokens.clip(0, [len(batch.tokens.ids) - 1, len(batch.tokens.ids)]))
        found = (batch.segments.spans(first, end - 1) - batch.segments.text_starts[texts, None]).tolist()
        return [(a, b) if own[0] < own[1] else None for (a, b), own in zip(found, tokens, strict=True)]

    labels: list[list[AspectLabel]] = [[] for _ in passages]
    for at, (clause, target) in enumerate(
        zip(spans(output.brand.clauses), spans(output.brand.targets), strict=True)
    ):
        soft_label, presence = tuple(output.polarity[at].tolist()), float(output.presence[at])
        label = AspectLabel(
            names[output.aspects[at]], _likeliest(soft_label), target if presence > 0.3 else None,
            presence=presence, soft_label=soft_label, clause=clause,
            third_party=float(output.brand.third_party[at]),
        )  # fmt: skip
        labels[texts[at]] += [label] if clause else []
    for at, (document, passage) in enumerate(zip(documents, passages, strict=True)):
        whole, brand, intents = (
            tuple(rows[at].tolist())
            for rows in (output.post_polarity, output.brand.polarity, output.brand.intents)
        )
        if document.polarity:
            whole = tuple(np.mean([whole, smoothed(document.polarity)], 0).tolist())
        yield Document(
            (Passage(passage.text, {GENERAL: labels[at]}, passage.targets),), None, whole, brand, intents
        )


@torch.inference_mode()
def pseudo_labelled(
    ensemble: Ensemble, documents: Sequence[Document], domains: Sequence[str]
) -> list[Document]:
    """The documents, labelled anew with the ensemble's mean outputs. Targets keep their spans."""
    return [document for batch in _batches(documents) for document in _label_batch(ensemble, batch, domains)]


class _Outputs:
    """One model's outputs for L passages."""

    def __init__(self, model: Cnn, documents: Sequence[Document]) -> None:
        self._model, self._network = model, model.network
        self._batch = LabelledBatch(documents, model.tokenizer, model.device)
        self._passages = self._batch.tensor(self._batch.batch.sentence_texts)  # (S)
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
        return max_by(self._passages, self._logits.sigmoid(), len(self._batch.passages)).cpu()

    def of_aspects(self, passages: Tensor, columns: Tensor) -> Tensor:
        passages, columns = passages.to(self._rows.device), columns.to(self._rows.device)
        elsewhere = self._passages[:, None] != passages  # (S, Q)
        sentences = self._logits[:, columns].masked_fill(elsewhere, -torch.inf).argmax(0)
        return self._polarity(self._network.locate_aspects(self._encoded, sentences, self._rows[columns])[0])

    def of_spans(self) -> list[tuple[tuple[int, int], Tensor]]:
        """For each span, its passage and target, and its (3) probabilities."""
        spans, owners = self._batch.target_queries()
        polarity = self._polarity(self._network.locate_spans(self._encoded, spans)) if owners else ()
        return list(zip(owners, polarity, strict=True))

    def _polarity(self, queries: Queries) -> Tensor:
        return self._network.classify_polarity(self._encoded, queries)[0][:, :3].softmax(1).cpu()


def _label_batch(ensemble: Ensemble, documents: Sequence[Document], domains: Sequence[str]) -> list[Document]:
    passages = [passage for document in documents for passage in document.passages]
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
