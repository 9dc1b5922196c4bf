"""`absa bench`"""

import json
from pathlib import Path
from typing import Any

import click

from worker.cli import model_option
from worker.extras import require_extra
from worker.files.options import FileOptions, reading_options


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@click.option(
    "--posts",
    type=click.IntRange(1000, 1_000_000),
    metavar="N",
    help="How many posts to run. [default: up to 60,000, fewer if they are long]",
)
@model_option
@reading_options
def command(
    files: tuple[Path, ...], as_json: bool, posts: int | None, model: Path | None, **options: Any
) -> None:
    """Measure the worker's CPU time a post, beside baselines, on embedded Kafka and Redis.

    The baselines are the same worker with no transactions, a stock Faust agent that only forwards, and the
    straightforward build: stock Faust, the paper's padded networks and one Redis call an opinion. The texts
    come from FILEs, read as `absa analyze` reads them; with none, the demo's made-up posts are repeated.
    """
    require_extra("demo")
    from worker.bench.run import run_benchmark
    from worker.bench.table import print_figures
    from worker.bench.workload import make_workload
    from worker.demo import SAMPLE_POSTS
    from worker.stack import exit_on_signals

    exit_on_signals()
    workload = make_workload([FileOptions(file, **options) for file in files or SAMPLE_POSTS], posts)
    run = {"made_up": not files} | run_benchmark(workload, model)
    if as_json:
        click.echo(json.dumps(run))
    else:
        print_figures(run)
