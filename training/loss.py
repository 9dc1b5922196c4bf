"""A batch's loss, summed over every kind of label that the batch has.

Aspects are labelled on *regions* of tokens: a passage, or where clauses are labelled, each clause and each
gap between them. A region has an aspect if any of the network's sentences or clauses in it has.

Shapes: T tokens, R regions, S sentences or clauses, A aspects, Q labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from absa_nn.models.cnn.kernels import Runs
from absa_nn.models.cnn.network import CUT, TARGET, Encoded
from absa_nn.ragged import Indices, covered, rows_of
from absa_nn.results import GENERAL, INTENTS, POLARITIES
from training.documents import UNKNOWN, AspectLabel, Document, SoftLabel, TargetLabel, smoothed
from training.labelled_batch import LabelledBatch
from training.trainable import TrainableModel

ATTENTION_WEIGHT, TAG_WEIGHT = 0.3, 0.3


class _Placed(NamedTuple):
    passage: int
    domain: str
    label: AspectLabel


class Loss:
    """The labels are laid out once, since adversarial training asks for the loss twice."""

    def __init__(
        self, trainable: TrainableModel, documents: Sequence[Document], device: torch.device
    ) -> None:
        self._network = trainable.network
        batch = LabelledBatch(documents, trainable.tokenizer, device)
        self.packed = batch.packed
        labels = [
            _Placed(at, domain, label)
            for at, passage in enumerate(batch.passages)
            for domain, own in passage.aspects.items()
            for label in own
            if (domain, label.aspect) in trainable.row_of
        ]
        by_clause = {GENERAL} & trainable.rows.keys() if self._network.sizes.brand else set()
        cuts, regions = _cuts(batch, [each for each in labels if each.domain in by_clause])
        self._of_sentences, self._of_clauses = (
            _AspectLoss(trainable, batch, labels, domains, starts)
            for domains, starts in (
                (trainable.rows.keys() - by_clause, batch.passage_tokens), (by_clause, regions)
            )
        )  # fmt: skip
        self._cuts, self._targets = _floats(cuts, device), _floats(_targets(batch, labels), device)
        self._contrasts = _floats(batch.batch.cut_mask(is_general=False), device)

        self._spans, owners = batch.target_queries()
        self._span_classes = _classes([batch.passages[at].targets[number] for at, number in owners], device)
        self._post_classes = _classes(documents, device)
        self._brand_classes = _floats([each.brand or smoothed(None) for each in documents], device)
        self._intents = _floats([each.intents or (UNKNOWN,) * len(INTENTS) for each in documents], device)

    def __call__(self, encoded: Encoded) -> Tensor:
        total = _cross_entropy(encoded.post_logits, self._post_classes)
        if len(self._spans):
            queries = self._network.locate_spans(encoded, self._spans)
            total += _cross_entropy(self._network.classify_polarity(encoded, queries)[0], self._span_classes)
        if encoded.tags is None or encoded.brand_logits is None:
            return total + self._of_sentences(encoded)
        contrasts = (encoded.tags[:, CUT] > 0) * self._contrasts
        total += self._of_sentences(self._network.cut(encoded, contrasts)[0])
        total += _cross_entropy(encoded.brand_logits, self._brand_classes)
        total += _binary_entropy(encoded.brand_logits[:, len(POLARITIES) :], self._intents)
        total += TAG_WEIGHT * _binary_entropy(encoded.tags[:, CUT], self._cuts)
        total += TAG_WEIGHT * _binary_entropy(encoded.tags[:, TARGET], self._targets)
        # Where no clause is labelled, the network cuts as it will in serving.
        begins = torch.where(self._cuts == UNKNOWN, encoded.tags[:, CUT], self._cuts) > 0
        return total + self._of_clauses(self._network.cut(encoded, begins)[0])


class _AspectLoss:
    """Of some domains: which aspects each region has, and each one's polarity and words."""

    def __init__(
        self, trainable: TrainableModel, batch: LabelledBatch, labels: Sequence[_Placed], domains: set[str],
        region_starts: Indices,
    ) -> None:  # fmt: skip
        self._network, device, edges = trainable.network, batch.device, batch.passage_tokens
        region_starts = np.unique(region_starts)  # (R + 1) a passage with no words has no region
        self._region_starts = batch.tensor(region_starts)
        present, weights = np.zeros((2, len(region_starts) - 1, len(trainable.row_of)), np.float32)
        for region, at in enumerate(rows_of(edges, region_starts[:-1])):
            for domain in batch.passages[at].aspects.keys() & domains:
                weights[region, trainable.rows[domain]] = batch.passages[at].absence_weight

        labels = [p for p in labels if p.domain in domains and edges[p.passage] < edges[p.passage + 1]]
        passages = [each.passage for each in labels]
        first = batch.token_ranges(passages, [each.label.clause for each in labels])[:, 0]
        regions = rows_of(region_starts, first.clip(edges[passages], edges[1:][passages] - 1))
        rows = np.array([trainable.row_of[domain, label.aspect] for _, domain, label in labels], np.int64)
        for region, row, (_, _, label) in zip(regions, rows, labels, strict=True):
            if not label.polarity_only:
                present[region, row], weights[region, row] = max(present[region, row], label.presence), 1
        self._present, self._weights = _floats(present, device), _floats(weights, device)

        judged = [at for at, each in enumerate(labels) if each.label.polarity]
        passages, own = [passages[at] for at in judged], [labels[at].label for at in judged]
        self._regions, self._aspects = batch.tensor(regions[judged]), batch.tensor(rows[judged])
        # An aspect that is probably absent has no polarity worth learning.
        self._classes = _classes(own, device) * _floats([[each.presence**0.5] for each in own], device).view(
            -1, 1
        )
        self._third_party = _floats(
            [UNKNOWN if e.third_party is None else e.third_party for e in own], device
        )
        self._aspect_tokens = batch.tensor(batch.token_ranges(passages, [each.target for each in own]))
        self._opinion_tokens = batch.tensor(batch.token_ranges(passages, [each.phrase for each in own]))

    def __call__(self, encoded: Encoded) -> Tensor:
        logits = self._network.detect_aspects(encoded, slice(None))  # (S, A)
        starts = encoded.sentence_starts
        owners = (torch.searchsorted(self._region_starts, starts[:-1], right=True) - 1)[:, None]  # (S, 1)
        owners = owners.clamp(max=len(self._present) - 1)  # a last sentence can have no tokens
        by_region = torch.full_like(self._present, -30.0).scatter_reduce(
            0, owners.expand_as(logits), logits, "amax"
        )
        total = functional.binary_cross_entropy_with_logits(
            by_region, self._present, self._weights, reduction="sum"
        )
        if not len(self._aspects):
            return total
        # A label is of the sentence in its region that has its target, or else that shows its aspect most.
        first, end = self._aspect_tokens.T
        has_target = (starts[:-1, None] <= first) & (first < starts[1:, None]) & (first < end)  # (S, Q)
        merit = logits.detach()[:, self._aspects] + 1e3 * has_target
        sentences = merit.masked_fill(owners != self._regions, -torch.inf).argmax(0)
        queries, aspect_attention = self._network.locate_aspects(encoded, sentences, self._aspects)
        verdicts, opinion_attention = self._network.classify_polarity(encoded, queries)
        total += _cross_entropy(verdicts, self._classes)
        if self._network.sizes.brand:
            total += _binary_entropy(verdicts[:, -1], self._third_party)
        total += ATTENTION_WEIGHT * _attention_loss(queries.runs, aspect_attention, first, end)
        total += ATTENTION_WEIGHT * _attention_loss(queries.runs, opinion_attention, *self._opinion_tokens.T)
        return total


def _cuts(batch: LabelledBatch, labels: Sequence[_Placed]) -> tuple[np.ndarray, Indices]:
    """(T) whether each token begins a clause, and where regions start. Clauses that overlap are one."""
    labels = [each for each in labels if each.label.clause]
    first, end = batch.token_ranges([each.passage for each in labels], [e.label.clause for e in labels]).T
    can_begin = np.append(batch.batch.cut_mask(is_general=True), True)
    cuts = np.where(can_begin, UNKNOWN, 0)
    possible = np.union1d(np.flatnonzero(can_begin), batch.passage_tokens)
    # An edge moves outwards, over punctuation, to where a clause can begin.
    cuts[possible[rows_of(possible, first)]] = cuts[possible[possible.searchsorted(end)]] = 1
    cuts[covered(first + 1, np.maximum(end, first + 1))] = 0
    regions = np.union1d(np.flatnonzero(cuts == 1), batch.passage_tokens)
    cuts[batch.batch.sentence_tokens] = UNKNOWN  # a sentence begins a clause, whatever its tag
    return cuts[:-1], regions


def _targets(batch: LabelledBatch, labels: Sequence[_Placed]) -> np.ndarray:
    """(T) whether each token is in a target. It is known in passages whose labels point to their words."""
    labels = [each for each in labels if each.label.target or each.label.clause]
    passages = [each.passage for each in labels]
    tags = np.full(batch.passage_tokens[-1], UNKNOWN)
    tags[covered(batch.passage_tokens[passages], batch.passage_tokens[1:][passages])] = 0
    tags[covered(*batch.token_ranges(passages, [each.label.target for each in labels]).T)] = 1
    return tags


def _floats(values: np.ndarray | Sequence[float | Sequence[float]], device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device)


def _classes(labels: Sequence[AspectLabel | TargetLabel | Document], device: torch.device) -> Tensor:
    """(Q, 3) the probabilities to learn, which are all 0 where there is no label."""
    rows: list[SoftLabel] = [label.soft_label or smoothed(label.polarity) for label in labels]
    return _floats(rows, device).view(-1, len(POLARITIES))


def _cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return -(logits[:, : len(POLARITIES)].log_softmax(1) * classes).sum()


def _binary_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    known = (wanted != UNKNOWN).to(logits.dtype)
    return functional.binary_cross_entropy_with_logits(logits, wanted * known, known, reduction="sum")


def _attention_loss(runs: Runs, weights: Tensor, first: Tensor, end: Tensor) -> Tensor:
    """The log of the attention that falls on the labelled words, negated."""
    inside = (runs.tokens >= first[runs.owners]) & (runs.tokens < end[runs.owners])
    return -(runs.sum(weights * inside)[runs.sum(inside.long()) > 0] + 1e-6).log().sum()
