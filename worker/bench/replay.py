"""A replay's time and memory beside a worker's: python -m worker.bench.replay POSTS [FILE...]"""

import asyncio
import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import psutil

from absa_nn import AbsaError
from worker.bench.contenders import as_record
from worker.bench.workload import Workload, make_workload, renamed
from worker.ingest.files.options import FileOptions
from worker.kafka.producer import open_producer
from worker.local.demo import SAMPLE_POSTS
from worker.local.stack import exit_on_signals, running_stack
from worker.local.stack.backlog import open_backlog, wait_for
from worker.local.stack.launch import PYTHON_MODULE, Deployment, environment
from worker.settings import Settings

POSTS_A_SEND = 2000
REPLAYS = {
    "replay to a topic and Redis": ["--out-topic", "copy", "--prefix", "copy"],
    "replay to a file": ["--out", os.devnull],
    "replay against the published": ["--against", "published"],
}


async def fill(settings: Settings, workload: Workload, count: int) -> None:
    posts = islice(renamed(workload.measured, "post"), count)
    async with open_producer(settings) as producer:
        while batch := list(map(as_record, islice(posts, POSTS_A_SEND))):
            await producer.publish(settings.inputs[0].topic, batch)


async def time_worker(deployment: Deployment) -> tuple[float, float]:
    """Wall and CPU seconds, from its start until all is published and counted."""
    async with open_backlog(deployment.settings) as backlog:
        began = time.monotonic()
        with deployment.process("worker") as worker:
            await wait_for(backlog.is_clear, worker)
            return time.monotonic() - began, sum(psutil.Process(worker.pid).cpu_times()[:2])


def time_replay(config: Path, options: list[str]) -> tuple[float, float, float]:
    """Wall and CPU seconds, and peak MB."""
    began = time.monotonic()
    command = [*PYTHON_MODULE, "worker", "replay", "--config", str(config), *options]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as replay:
        _, status, usage = os.wait4(replay.pid, 0)
    if status:
        raise AbsaError("the replay failed")
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(count: int, files: list[Path]) -> None:
    exit_on_signals()
    workload = make_workload([FileOptions(file) for file in files or SAMPLE_POSTS], None)
    with running_stack() as stack:
        deployment = asyncio.run(Deployment.isolated("bench", stack, **workload.settings(None)))
        settings, config = deployment.settings, deployment.config
        asyncio.run(fill(settings, workload, count))
        wall, cpu = asyncio.run(time_worker(deployment))
        print(f"{'worker':30} {wall:6.1f} s, {cpu:6.1f} s of CPU", flush=True)
        tenth = ["--offsets", f":{count // 10 // settings.kafka.partitions}"]
        for name, options in REPLAYS.items():
            *_, least = time_replay(config, [*options, *tenth])
            wall, cpu, most = time_replay(config, options)
            memory = f"{most:.0f} MB ({least:.0f} MB for a tenth)"
            print(f"{name:30} {wall:6.1f} s, {cpu:6.1f} s of CPU, {memory}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
