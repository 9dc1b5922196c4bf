"""The programs under test. Each runs as a process of its own, and is timed from outside."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import psutil
from aiokafka import AIOKafkaProducer

from worker.bench.workload import Document
from worker.settings import Settings
from worker.stack import Process, Stack
from worker.stack.backlog import Backlog, open_backlog, wait_for
from worker.stack.launch import PYTHON_MODULE, environment, isolated_settings, write_config
from worker.stream.publish import Record, open_producer, publish
from worker.stream.topics import ensure_topics

ROUND_SECONDS = 600
# As the worker sets for itself. The spinning of idle threads would count against a baseline.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "RAYON")}


class Contender(NamedTuple):
    name: str
    program: Sequence[str]  # a module and its arguments, which the settings file follows
    is_stock_faust: bool = False
    select: Callable[[Sequence[Document]], list[Document]] = list  # its share of a round


WORKER = Contender("worker", ["worker", "worker", "--config"])


class Cost(NamedTuple):
    """Of one round, in seconds."""

    posts: int
    cpu: float
    redis_cpu: float
    broker_cpu: float
    elapsed: float


@dataclass
class Runner:
    contender: Contender
    settings: Settings
    config: Path
    stack: Stack
    process: Process
    producer: AIOKafkaProducer
    backlog: Backlog
    sent: int = 0
    costs: list[Cost] = field(default_factory=list)

    async def play(self, posts: Sequence[Document]) -> None:
        """Give it a backlog of these posts, and time it until their results are where they belong."""
        records = [as_record(post) for post in self.contender.select(posts)]
        processes = (self.process, self.stack.redis, self.stack.kafka)
        # Frozen meanwhile, so that the pace of our publishing does not decide the size of its batches.
        psutil.Process(self.process.pid).suspend()
        await publish(self.producer, self.settings.inputs[0].topic, records)
        self.sent += len(records)
        before = clocks(processes)
        psutil.Process(self.process.pid).resume()
        try:
            await asyncio.wait_for(wait_for(self.is_done, *processes), ROUND_SECONDS)
        except TimeoutError:
            raise self.process.failure(f"did not finish a round in {ROUND_SECONDS} s") from None
        spent = [end - start for start, end in zip(before, clocks(processes), strict=True)]
        self.costs.append(Cost(len(records), *spent))
        if not self.contender.is_stock_faust and (tally := await self.backlog.tally()).published != self.sent:
            raise self.process.failure(f"did not analyse all {self.sent} posts ({tally})")

    async def is_done(self) -> bool:
        if self.contender.is_stock_faust:  # it commits on a timer, long after the work is done
            return await self.backlog.output_size() >= self.sent
        return await self.backlog.is_clear()


def as_record(post: Document) -> Record:
    return post["id"].encode(), orjson.dumps(post)


def clocks(processes: Sequence[Process]) -> list[float]:
    """Each one's user and system time, over all its threads, and then the wall clock."""
    times = [psutil.Process(process.pid).cpu_times() for process in processes]
    return [*(each.user + each.system for each in times), time.monotonic()]


@asynccontextmanager
async def running(contender: Contender, stack: Stack, **overrides: Any) -> AsyncIterator[Runner]:
    name = contender.name.replace("_", "-")
    values = isolated_settings(name, stack.kafka.broker, stack.redis.url, **overrides)
    settings = Settings.model_validate(values)
    await ensure_topics(settings)
    config = write_config(stack.folder / f"{name}.toml", values)
    command = [*PYTHON_MODULE, *contender.program, str(config)]
    with Process(name, command, stack.folder / f"{name}.log", environment(ONE_THREAD)) as process:
        async with open_producer(settings) as producer, open_backlog(settings) as backlog:
            yield Runner(contender, settings, config, stack, process, producer, backlog)
