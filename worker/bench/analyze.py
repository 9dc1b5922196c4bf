"""`absa analyze`: how soon it starts, what a second core gives, and what ten times the size costs."""

import os
import statistics
import subprocess
import time
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from absa_nn import AbsaError, Analyzer
from worker.bench.machine import describe_machine
from worker.bench.workload import Document, Workload, invented_names, renamed, watching
from worker.cpus import usable_cores
from worker.files.reader import Row
from worker.pipeline import Pipeline
from worker.settings import Settings
from worker.stack import scratch_folder
from worker.stack.launch import PYTHON_MODULE, environment, write_config

PASSES = 16  # the large file is the workload this many times over
TRIES = 3
GROWTH_POSTS = 4000
TIMES = 10


def measure(workload: Workload, model: Path | None, tries: int = TRIES) -> dict[str, Any]:
    with scratch_folder() as folder:
        analyze = ["analyze", "--config", write_config(folder / "absa.toml", workload.settings(model))]
        with (large := folder / "posts.jsonl").open("wb") as file:
            posts = islice(renamed(workload.measured, "post"), PASSES * workload.size)
            file.writelines(orjson.dumps(post) + b"\n" for post in posts)
        one_post = orjson.dumps(workload.measured[0]) + b"\n"
        help_s = statistics.median(time_absa(["--help"]) for _ in range(tries))
        first_s = statistics.median(time_absa(analyze, one_post) for _ in range(tries))
        cores = sorted(os.sched_getaffinity(0))
        one_core = time_absa([*analyze, large], cores=cores[:1])
        two_cores = time_absa([*analyze, large], cores=cores[:2]) if usable_cores() > 1 else None
    return {
        "help_s": round(help_s, 2),
        "first_result_s": round(first_s, 2),
        "posts": PASSES * workload.size,
        "one_core_s": round(one_core, 1),
        "two_cores_s": two_cores and round(two_cores, 1),
        "speedup_on_two_cores": two_cores and round(one_core / two_cores, 2),
        **growth(workload, model, tries),
        "machine": describe_machine(),
    }


def time_absa(arguments: Sequence[object], line: bytes = b"", cores: Collection[int] = ()) -> float:
    """Seconds of the wall clock until it answers `line`, or with none until it ends."""
    command = [*PYTHON_MODULE, "worker", *map(str, arguments)]
    output = subprocess.PIPE if line else subprocess.DEVNULL
    began = time.monotonic()
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.PIPE, env=environment()
    ) as process:
        try:
            if cores:
                os.sched_setaffinity(process.pid, cores)  # long before Python has started
            if process.stdin and process.stdout:
                process.stdin.write(line)
                process.stdout.read(1)
            answered = time.monotonic()
            _, errors = process.communicate()
        finally:
            process.kill()
    if process.returncode:
        raise AbsaError(f"absa {arguments[0]} failed: {errors.decode().strip()[-300:]!r}")
    return (answered if line else time.monotonic()) - began


def growth(workload: Workload, model: Path | None, tries: int) -> dict[str, float]:
    """The pipeline's CPU time a post, as a multiple of the usual."""
    usual = workload.settings(model)
    more = watching(islice(invented_names("Othername"), (TIMES - 1) * len(workload.entities)))
    posts = workload.measured[:GROWTH_POSTS]
    longer = [
        posts[first] | {"text": " ".join(post["text"] for post in posts[first : first + TIMES])}
        for first in range(0, len(posts), TIMES)
    ]
    analyzer = Analyzer.load(model, device="cpu")

    def cost(values: dict[str, Any], posts: Sequence[Document]) -> float:
        settings = Settings.model_validate(values)
        pipeline, rows = Pipeline(settings, analyzer), [Row(None, orjson.dumps(post), 0) for post in posts]
        outcomes = (pipeline.process(settings.inputs[0], None, rows) for _ in range(1 + tries))
        return min(sum(outcome.seconds.values()) for outcome in outcomes) / len(posts)

    base = cost(usual, posts)
    return {
        "ten_times_the_length": round(cost(usual, longer) / base, 1),
        "ten_times_the_entities": round(
            cost(usual | {"entities": workload.entities | more}, posts) / base, 2
        ),
    }


def show(run: dict[str, Any]) -> str:
    second = (
        f"and {run['two_cores_s']} s on two: [bold]{run['speedup_on_two_cores']}x[/] as fast"
        if run["two_cores_s"]
        else "and there is no second"
    )
    return (
        f"{run['machine']}.\n`absa --help` takes [bold]{run['help_s']} s[/]. "
        f"`absa analyze` gives its first result after [bold]{run['first_result_s']} s[/].\n"
        f"{run['posts']:,} posts take {run['one_core_s']} s on one core, {second}.\n"
        f"Ten times the text length costs [bold]{run['ten_times_the_length']}x[/] the time, "
        f"and ten times the watched entities [bold]{run['ten_times_the_entities']}x[/]."
    )
