import sys
from pathlib import Path
from typing import Any

import click

from worker.cli import config_option, model_option
from worker.extras import require_extra
from worker.ingest.files.options import FileOptions, reading_options


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--keep/--no-keep",
    default=lambda: sys.stdout.isatty(),
    help="End in the dashboard, until Ctrl-C, or stop after the posts. [default: keep, on a terminal]",
)
@model_option
@config_option
@reading_options
def command(
    files: tuple[Path, ...], keep: bool, model: Path | None, config: Path | None, **options: Any
) -> None:
    """Stream posts through embedded Kafka, a real worker and Redis, and end in the dashboard.

    FILEs are read as `absa analyze` reads them; with none, it streams made-up posts, after a year of
    made-up history. The settings give the watchlist and the model, and the services that they name are left
    alone. With no watchlist, a post that names no entity counts for its file's name.

    \b
      absa demo reviews.csv --domain restaurants
    """
    require_extra("demo")
    for file in files:
        file.stat()  # a wrong path should not wait for Kafka to start
    from worker.local.demo.run import run_demo
    from worker.local.stack import exit_on_signals

    exit_on_signals()
    run_demo([FileOptions(file, **options) for file in files], config, model, keep)
