"""The model, for "Try it". It is loaded when first asked for, and lives on a thread of its own."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from fastapi import HTTPException

from worker.sections import InputSettings
from worker.settings import Settings
from worker.web.answers import Model
from worker.web.errors import BadQuery
from worker.web.parameters import Text

if TYPE_CHECKING:
    from absa_nn import Analyzer
    from worker.analysis.pipeline import Pipeline

Answer = TypeVar("Answer")

MAX_WAITING = 32
SOURCE = InputSettings(topic="api")


class Trial:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.model_copy(update={"inputs": ()})
        self._thread = ThreadPoolExecutor(1, "model")
        self._waiting = 0

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def model(self) -> Model:
        return await self._run(lambda: Model(name=self._analyzer.name, domains=list(self._analyzer.domains)))

    async def analyze(self, text: Text) -> dict[str, Any]:
        """The record that a worker would publish, watchlist and all."""

        def analyze() -> dict[str, Any]:
            from worker.ingest.files.reader import Row

            outcome = self._pipeline.process(SOURCE, None, [Row(None, text.model_dump_json().encode(), 0)])
            if outcome.refused:
                raise BadQuery(outcome.refused[0][1])
            record: dict[str, Any] = orjson.loads(outcome.records[0][2] or b"")
            return record

        return await self._run(analyze)

    async def _run(self, job: Callable[[], Answer]) -> Answer:
        if self._waiting >= MAX_WAITING:
            raise HTTPException(429, "too many texts are waiting for the model", {"Retry-After": "1"})
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job)
        finally:
            self._waiting -= 1

    @cached_property
    def _analyzer(self) -> "Analyzer":
        from absa_nn import Analyzer

        analyzer = Analyzer.load(self._settings.model, device="cpu")  # any GPU is for the workers
        gc.freeze()  # or each full collection walks all of torch's objects, while requests wait
        return analyzer

    @cached_property
    def _pipeline(self) -> "Pipeline":
        from worker.analysis.pipeline import Pipeline

        return Pipeline(self._settings, self._analyzer)
