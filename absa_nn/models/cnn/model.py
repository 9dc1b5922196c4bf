"""The CNN behind the `Model` interface."""

from collections.abc import Iterable, Iterator
from typing import Self

import torch

from absa_nn.columns import Findings, Posts
from absa_nn.models.base import Model, Prediction
from absa_nn.models.cnn.folder import CnnFolder, aspect_rows
from absa_nn.models.cnn.inference import Inference
from absa_nn.models.cnn.network import Encoded, ModelInput, ModelOutput, Packed, Table
from absa_nn.models.cnn.table import folded, shared
from absa_nn.models.cnn.transfer import HostArray, download
from absa_nn.models.folder import Stored
from absa_nn.models.gold import GoldInputs
from absa_nn.ragged import Indices
from absa_nn.results import GENERAL

PIPELINED_DEVICES = {"cuda"}  # those that compute while the CPU goes on


class Cnn(Model):
    has_general_aspects = True

    def __init__(self, folder: CnnFolder, device: torch.device, is_shared: bool = False) -> None:
        super().__init__(folder.name, folder.digest, folder.domains, device)
        self.rows = aspect_rows(folder.domains)
        self.tokenizer = folder.tokenizer
        self.network = folder.network.for_serving().to(device)
        self._table = (shared if is_shared else folded)(folder, device)

    @classmethod
    def from_stored(cls, stored: Stored, device: torch.device) -> Self:
        return cls(CnnFolder.parse(stored), device, is_shared=True)

    def predict(self, posts: Posts, domain: str, gold: GoldInputs | None = None) -> Prediction:
        inference = self.prepare(posts, domain, gold)
        return self.finish(inference, self.run(inference), gold)

    def finish(
        self, inference: Inference, output: ModelOutput[HostArray], gold: GoldInputs | None = None
    ) -> Prediction:
        batch = inference.batch
        return Prediction(
            *self.languages.apply(*inference.prediction(output), batch.segments, gold, batch.tokens)
        )

    def prepare(self, posts: Posts, domain: str, gold: GoldInputs | None = None) -> Inference:
        return Inference(
            posts, gold, self.tokenizer, self.domains[domain], self.rows[domain], domain == GENERAL
        )

    def run(self, inference: Inference, aspects: Indices | None = None) -> ModelOutput[HostArray]:
        """`aspects` (2, G) of sentences are classified, in place of any gold ones."""
        inputs = inference.model_input(self.device)
        if aspects is not None:
            inputs = inputs._replace(gold_aspects=torch.from_numpy(aspects).to(self.device))
        table, tokens = self.table_for(inputs.tokens)
        return download(self.network(table, ModelInput(tokens, *inputs[1:])))

    def table_for(self, tokens: Packed) -> tuple[Table, Packed]:
        """The folded embeddings, and the tokens as its rows. Contextual embeddings need a table a batch."""
        return self._table, tokens

    def encode(self, tokens: Packed) -> Encoded:
        return self.network.encode(*self.table_for(tokens))

    def predict_batches(self, batches: Iterable[Posts], domain: str) -> Iterator[Findings]:
        """While a GPU encodes one batch, the CPU finishes the one before and prepares the one after."""
        if self.device.type not in PIPELINED_DEVICES:
            yield from super().predict_batches(batches, domain)
            return

        def start(inference: Inference) -> tuple[Inference, Encoded, ModelInput]:
            inputs = inference.model_input(self.device)
            return inference, self.encode(inputs.tokens), inputs

        running = None
        for posts in batches:
            inference = self.prepare(posts, domain)
            if running is None:
                running = start(inference)
                continue
            earlier, output = running[0], download(self.network.decode(*running[1:]))
            running = None  # frees its tensors before the next are made
            running = start(inference)
            yield self.finish(earlier, output).findings
        if running:
            yield self.finish(running[0], download(self.network.decode(*running[1:]))).findings
