"""One model, set to give for each batch what a live worker with that model would publish."""

from collections.abc import Sequence
from pathlib import Path

from absa_nn import AbsaError, Analyzer
from absa_nn.models.base import pick_device
from absa_nn.models.registry import load_model
from worker.analysis.isolation import AnalysisFailed, process_isolated
from worker.analysis.pipeline import Outcome, Pipeline
from worker.kafka.messages import FRAMING_BYTES
from worker.replay.ranges import Fetched
from worker.sections import InputSettings
from worker.settings import Settings


class Runner:
    def __init__(
        self, settings: Settings, sources: Sequence[InputSettings], folder: Path | None, domain: str | None
    ) -> None:
        """`domain` replaces the inputs' own, if the model has it."""
        self.model = load_model(folder, pick_device(settings.device))
        if domain in self.model.domains:
            sources = [source.model_copy(update={"domain": domain}) for source in sources]
        self.sources = {source.topic: source for source in sources}
        settings = settings.model_copy(update={"inputs": tuple(sources)})
        try:
            self._pipeline = Pipeline(settings, Analyzer(self.model))
        except AbsaError as error:
            raise AbsaError(f"cannot replay with {self.model.name}: {error}") from error

    def process(self, fetched: Fetched, message_limit: int) -> Outcome:
        job = self.sources[fetched.topic], fetched.partition, fetched.messages
        try:
            return process_isolated(self._pipeline, *job, message_limit - FRAMING_BYTES)
        except AnalysisFailed as failure:
            raise AbsaError(f"cannot replay with {self.model.name}: {failure}") from failure
