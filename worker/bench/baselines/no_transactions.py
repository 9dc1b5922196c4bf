"""The real worker less its guarantees: plain writes, then a plain commit of the offset."""

import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

from worker.agents import analyse
from worker.kafka.progress import Progress
from worker.kafka.transactions import TransactionalWriter
from worker.process import run_worker
from worker.settings import load_settings


class NoTransactions(TransactionalWriter):
    def producer_options(self) -> dict[str, Any]:
        return {}

    async def begin(self) -> None:
        pass

    async def send_offset(self, progress: Progress) -> None:
        await self.reader.commit({self.partition: progress.encode()})

    async def end(self) -> None:
        pass


if __name__ == "__main__":
    config = Path(sys.argv[1])
    with patch.object(
        analyse, "TransactionalWriter", NoTransactions
    ):  # so that the worker needs no such switch
        run_worker(load_settings(config), config)
