"""Documents as the network's input, and their labels as its queries, for training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from absa_nn.models.cnn.batch import Batch
from absa_nn.models.cnn.network import ENTITY_QUERY, KEYWORD_QUERY
from absa_nn.ragged import Indices
from absa_nn.results import Span
from absa_nn.text.tokenise import Tokenizer
from training.documents import Document, entity_mentions


class LabelledBatch:
    """L passages, each cut into sentences just as a served post is."""

    def __init__(self, documents: Sequence[Document], tokenizer: Tokenizer, device: torch.device) -> None:
        self.device = device
        self.passages = [passage for document in documents for passage in document.passages]
        mentions = [entity_mentions(passage.targets) for passage in self.passages]
        self.batch = Batch([passage.text for passage in self.passages], mentions, tokenizer)
        self.passage_documents = np.repeat(np.arange(len(documents)), [len(d.passages) for d in documents])
        self.packed = self.batch.packed(device, self.passage_documents)
        sentences = self.batch.sentence_texts.searchsorted(np.arange(len(self.passages) + 1))
        self.passage_tokens = self.batch.sentence_tokens[sentences]  # (L + 1)

    def tensor(self, indices: Indices | Sequence[int]) -> Tensor:
        return torch.as_tensor(indices, dtype=torch.int64, device=self.device)

    def token_ranges(self, passages: Sequence[int], spans: Sequence[Span | None]) -> Indices:
        """(Q, 2), empty where there is no span."""
        return np.array(self.batch.token_ranges(self.joined_spans(passages, [s or (0, 0) for s in spans]))).T

    def joined_spans(self, passages: Sequence[int], spans: Sequence[Span]) -> Indices:
        return (
            np.array(spans, np.int64).reshape(-1, 2) + self.batch.segments.text_starts[list(passages), None]
        )

    def target_queries(self) -> tuple[Tensor, list[tuple[int, int]]]:
        """The argument of `Network.locate_spans` for each labelled span, and its passage and target."""
        rows = [
            (at, number, span, ENTITY_QUERY if target.is_entity else KEYWORD_QUERY)
            for at, passage in enumerate(self.passages)
            for number, target in enumerate(passage.targets)
            for span in target.spans
        ]
        spans = self.joined_spans([row[0] for row in rows], [row[2] for row in rows])
        queries = self.batch.span_queries(spans, np.array([row[3] for row in rows], np.int64))
        worded = np.flatnonzero(queries[:, 0] < queries[:, 1])
        return self.tensor(queries[worded]), [rows[row][:2] for row in worded]
