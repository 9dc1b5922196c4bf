"""One model, set to give for each batch what a live worker with that model would publish."""

from collections.abc import Sequence
from pathlib import Path

from absa_nn import AbsaError, Analyzer
from absa_nn.models.base import pick_device
from absa_nn.models.registry import load_model
from worker.analysis.pipeline import Outcome, Pipeline
from worker.replay.stretch import Fetched
from worker.sections import InputSettings
from worker.settings import Settings
from worker.stream.analyst import Analyst, Stuck, refuse_oversized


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
            self._analyst = Analyst(settings, Pipeline(settings, Analyzer(self.model)))
        except AbsaError as error:
            raise AbsaError(f"cannot replay with {self.model.name}: {error}") from error

    def process(self, fetched: Fetched, message_limit: int) -> Outcome:
        job = self.sources[fetched.topic], fetched.partition, fetched.messages
        try:
            outcome = self._analyst.pipeline.process(*job)
        except Exception:
            try:
                outcome = self._analyst.isolate(*job)
            except Stuck as stuck:
                raise AbsaError(f"cannot replay with {self.model.name}: {stuck}") from stuck
        refuse_oversized(outcome, message_limit)
        return outcome
