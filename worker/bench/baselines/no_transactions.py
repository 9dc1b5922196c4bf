"""The real worker less its guarantees: plain writes, then a plain commit of the offset."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

from worker.kafka import shared_writer
from worker.kafka.messages import TopicPartition
from worker.kafka.progress import Progress
from worker.kafka.transactions import TransactionalWriter
from worker.process import run_worker
from worker.settings import load_settings


class NoTransactions(TransactionalWriter):
    def producer_options(self) -> dict[str, Any]:
        return {}

    async def begin(self) -> None:
        pass

    async def send_offset(self, progress: Mapping[TopicPartition, Progress]) -> None:
        await self.reader.commit({partition: each.encode() for partition, each in progress.items()})

    async def end(self) -> None:
        pass


if __name__ == "__main__":
    config = Path(sys.argv[1])
    # So that the worker needs no such switch.
    with patch.object(shared_writer, "TransactionalWriter", NoTransactions):
        run_worker(load_settings(config), config)
