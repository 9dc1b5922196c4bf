import gc
import sys
from pathlib import Path
from typing import Any

import click

from worker.cli import config_option, model_option
from worker.ingest.files.options import FileOptions, file_argument, reading_options

MAX_DEFAULT_JOBS = 8  # one process reads the file, and cannot feed many more


@click.command()
@file_argument(required=False)
@reading_options
@click.option("--topic", metavar="NAME", help="Read the file as the settings say to read this input.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help=f"Processes that share a large input, on a CPU. [default: one a core, up to {MAX_DEFAULT_JOBS}]",
)
@model_option
@config_option
def command(
    topic: str | None, jobs: int | None, model: Path | None, config: Path | None, **options: Any
) -> None:
    """Write the opinion records of a file's posts, with no Kafka or Redis.

    FILE is JSON, .csv, .tsv or .txt, gzipped or not, a workbook or Parquet; without it, standard input is
    read as it comes. Records go to standard output as JSON Lines, in input order. The settings give the
    watchlist. A bad row is reported, the rest go on, and the exit status is then 1.

    \b
      echo '{"text": "Great pasta, rude waiter."}' | absa analyze --domain restaurants
    """
    from worker.cpus import limit_threads, usable_cores
    from worker.memory import tune_for_batches

    # Processes use the cores better than these libraries' threads do, and a thread does not survive a fork.
    limit_threads(1)
    tune_for_batches()

    from worker.analysis.file_analysis import FileAnalysis
    from worker.analysis.pipeline import Pipeline
    from worker.ingest.files.reader import FileReader
    from worker.sections import InputSettings
    from worker.settings import load_settings

    settings, reading = load_settings(config), FileOptions(**options)
    stated = InputSettings(topic="file") if topic is None else settings.input_of(topic)
    source = reading.apply_to(stated)

    # On a terminal, the records themselves show the progress.
    with FileReader(reading, settings.limits, stated, progress=not sys.stdout.isatty()) as reader:
        from absa_nn import Analyzer  # last, so that a mistake in the command is reported at once

        analyzer = Analyzer.load(model or settings.model, device=settings.device)
        if not (reading.domain or topic) and len(analyzer.domains) == 1:
            source = source.model_copy(update={"domain": analyzer.domains[0]})
        pipeline = Pipeline(settings.model_copy(update={"inputs": (source,)}), analyzer)
        gc.freeze()  # or each full collection walks all of torch's objects
        jobs = (jobs or min(usable_cores(), MAX_DEFAULT_JOBS)) if analyzer.device == "cpu" else 1
        skipped = FileAnalysis(reader, pipeline, source, jobs).run() + reader.reading.skipped
    if skipped:
        click.echo(
            "No record: " + ", ".join(f"{why} ({count:,})" for why, count in skipped.items()), err=True
        )
    if reader.bad_rows:
        raise click.ClickException(f"bad rows, left out: {reader.bad_rows:,}")
