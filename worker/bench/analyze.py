"""`absa analyze`: how soon it starts, what a second core gives, and what a larger watchlist costs."""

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
from worker.analysis.pipeline import Pipeline
from worker.bench.output import describe_machine
from worker.bench.workload import Workload, invented_names, renamed, watchlist_of
from worker.cpus import usable_cores
from worker.ingest.files.reader import Row
from worker.local.stack import scratch_folder
from worker.local.stack.launch import PYTHON_MODULE, environment, write_config
from worker.settings import Settings

PASSES = 24  # the large file is the workload this many times over
TRIES = 3
GROWTH_POSTS = 4000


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
        "ten_times_the_entities": round(more_entities(workload, model, tries), 2),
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


def more_entities(workload: Workload, model: Path | None, tries: int) -> float:
    """The pipeline's CPU time with ten times the watchlist, as a multiple of the usual."""
    analyzer = Analyzer.load(model, device="cpu")
    rows = [Row(None, orjson.dumps(post), 0) for post in workload.measured[:GROWTH_POSTS]]

    def cost(entities: dict[str, Any]) -> float:
        settings = Settings.model_validate({"entities": entities})
        pipeline = Pipeline(settings, analyzer)
        outcomes = (pipeline.process(settings.inputs[0], None, rows) for _ in range(1 + tries))
        return min(sum(outcome.seconds.values()) for outcome in outcomes)

    more = watchlist_of(islice(invented_names("Othername"), 9 * len(workload.entities)))
    return cost(workload.entities | more) / cost(workload.entities)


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
        f"Ten times the watched entities cost [bold]{run['ten_times_the_entities']}x[/] the time."
    )
