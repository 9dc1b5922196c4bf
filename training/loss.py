"""A batch's loss, summed over every kind of label that the batch has."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from absa_nn.models.cnn.kernels import Runs
from absa_nn.models.cnn.network import Encoded
from absa_nn.results import POLARITIES, Polarity, Span
from training.documents import AspectLabel, Document, SoftLabel, TargetLabel
from training.labelled_batch import LabelledBatch
from training.trainable import TrainableModel

ATTENTION_WEIGHT = 0.3
SMOOTHING = 0.01  # the probability that a label leaves to each other polarity
_SMOOTHED: dict[Polarity | None, SoftLabel] = {None: (0.0, 0.0, 0.0)} | {
    given: tuple(1 - 2 * SMOOTHING if each == given else SMOOTHING for each in POLARITIES)
    for given in POLARITIES
}


class Loss:
    """The labels are laid out once, since adversarial training asks for the loss twice."""

    def __init__(
        self, trainable: TrainableModel, documents: Sequence[Document], device: torch.device
    ) -> None:
        self._network = trainable.network
        self._batch = batch = LabelledBatch(documents, trainable.tokenizer, device)
        self.packed = batch.packed

        present = np.zeros((len(batch.passages), len(trainable.row_of)), np.float32)  # (L, A)
        weights = np.zeros_like(present)
        queried = []
        for at, passage in enumerate(batch.passages):
            for domain, labels in passage.aspects.items() if batch.has_words[at] else ():
                weights[at, trainable.rows[domain]] = passage.absence_weight
                for label in labels:
                    if (row := trainable.row_of.get((domain, label.aspect))) is not None:
                        if not label.polarity_only:
                            present[at, row], weights[at, row] = max(present[at, row], label.presence), 1
                        queried += [(at, row, label)] if label.polarity else []
        self._present, self._weights = (
            torch.from_numpy(present).to(device),
            torch.from_numpy(weights).to(device),
        )
        passages = [at for at, _, _ in queried]
        self._passages, self._aspects = batch.tensor(passages), batch.tensor([row for _, row, _ in queried])
        self._aspect_classes = self._classes([label for _, _, label in queried])
        # An aspect that is probably absent has no polarity worth learning.
        self._aspect_classes *= self._present.new_tensor([label.presence for _, _, label in queried]).sqrt()[
            :, None
        ]
        self._aspect_tokens = self._token_ranges(passages, [label.target for _, _, label in queried])
        self._opinion_tokens = self._token_ranges(passages, [label.phrase for _, _, label in queried])

        self._spans, owners = batch.target_queries()
        targets = [batch.passages[at].targets[number] for at, number in owners]
        self._span_classes = self._classes(targets)
        self._post_classes = self._classes(documents)

    def __call__(self, encoded: Encoded) -> Tensor:
        logits = self._network.detect_aspects(encoded, slice(None))  # (S, A)
        total = _cross_entropy(encoded.post_logits, self._post_classes)
        total += functional.binary_cross_entropy_with_logits(
            self._batch.passage_logits(logits), self._present, self._weights, reduction="sum"
        )
        if len(self._aspects):
            first, end = self._aspect_tokens
            named = torch.searchsorted(encoded.sentence_starts, first, right=True) - 1
            likeliest = self._batch.likeliest_sentences(logits, self._passages, self._aspects)
            sentences = torch.where(first < end, named, likeliest)
            queries, aspect_attention = self._network.locate_aspects(encoded, sentences, self._aspects)
            polarity, opinion_attention = self._network.classify_polarity(encoded, queries)
            total += _cross_entropy(polarity, self._aspect_classes)
            total += ATTENTION_WEIGHT * _attention_loss(queries.runs, aspect_attention, *self._aspect_tokens)
            total += ATTENTION_WEIGHT * _attention_loss(
                queries.runs, opinion_attention, *self._opinion_tokens
            )
        if len(self._spans):
            queries = self._network.locate_spans(encoded, self._spans)
            total += _cross_entropy(self._network.classify_polarity(encoded, queries)[0], self._span_classes)
        return total

    def _classes(self, labels: Sequence[AspectLabel | TargetLabel | Document]) -> Tensor:
        """(Q, 3) the probabilities to learn, which are all 0 where there is no label."""
        rows = [label.soft_label or _SMOOTHED[label.polarity] for label in labels]
        return self._present.new_tensor(rows).view(-1, len(POLARITIES))

    def _token_ranges(self, passages: Sequence[int], spans: Sequence[Span | None]) -> tuple[Tensor, Tensor]:
        """Empty where there is no span."""
        first, end = self._batch.batch.token_ranges(
            self._batch.joined_spans(passages, [span or (0, 0) for span in spans])
        )
        return self._batch.tensor(first), self._batch.tensor(end)


def _cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return -(logits.log_softmax(1) * classes).sum()


def _attention_loss(runs: Runs, weights: Tensor, first: Tensor, end: Tensor) -> Tensor:
    """The log of the attention that falls on the labelled words, negated."""
    inside = (runs.tokens >= first[runs.owners]) & (runs.tokens < end[runs.owners])
    return -(runs.sum(weights * inside)[runs.sum(inside.long()) > 0] + 1e-6).log().sum()
