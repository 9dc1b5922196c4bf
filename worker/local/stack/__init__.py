"""Embedded services: real Apache Kafka and real Redis on loopback, for the demo, benchmark and tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from worker.local.stack.process import Process, exit_on_signals, scratch_folder
from worker.local.stack.servers import Kafka, Redis

__all__ = ["Kafka", "Process", "Redis", "Stack", "exit_on_signals", "running_stack", "scratch_folder"]


class Stack(NamedTuple):
    kafka: Kafka
    redis: Redis
    folder: Path  # deleted when the services stop


@contextmanager
def running_stack() -> Iterator[Stack]:
    """Both services, ready for use. They and their data end with the block, or with this process."""
    with scratch_folder() as folder, Redis(folder / "redis") as redis, Kafka(folder / "kafka") as kafka:
        yield Stack(kafka, redis, folder)
