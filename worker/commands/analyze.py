"""absa analyze"""

import gc
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from worker.cli import config_option, model_option
from worker.files.options import FileOptions, file_argument, reading_options


@click.command()
@file_argument(required=False)
@reading_options
@click.option("--topic", metavar="NAME", help="Read the file as the settings say to read this input.")
@model_option
@config_option
def command(topic: str | None, model: Path | None, config: Path | None, **options: Any) -> None:
    """Write the opinion records of a file's posts, with no Kafka or Redis.

    FILE is JSON Lines, a JSON array, .csv, .tsv or .txt, gzipped or not; without it, standard input is read
    as it comes. Records go to standard output as JSON Lines, in input order. The settings give the
    watchlist. A bad row is reported, the rest go on, and the exit status is then 1.

    \b
      echo '{"text": "Great pasta, rude waiter."}' | absa analyze --domain restaurants
    """
    from worker.feeds.settings import InputSettings
    from worker.files.reader import FileReader
    from worker.pipeline import Pipeline
    from worker.settings import load_settings

    settings, reading = load_settings(config), FileOptions(**options)
    source = reading.apply_to(InputSettings(topic="file") if topic is None else settings.input_of(topic))

    skipped: Counter[str] = Counter()
    # On a terminal, the records themselves show the progress.
    with FileReader(reading, settings.limits, progress=not sys.stdout.isatty()) as reader:
        import torch  # last, so that a slip in the command is reported at once

        from absa_nn import Analyzer

        torch.set_num_threads(settings.worker.threads)  # its default, one a core, spins on a busy machine
        analyzer = Analyzer.load(model or settings.model, device=settings.device)
        pipeline = Pipeline(settings.model_copy(update={"inputs": (source,)}), analyzer)
        gc.freeze()  # or each full collection walks all of torch's objects
        for batch in reader.batches():
            outcome = pipeline.process(source, None, batch)
            records = [record for _, _, record in outcome.records if record is not None]
            sys.stdout.buffer.write(b"\n".join([*records, b""]))
            sys.stdout.buffer.flush()
            for index, reason in outcome.refused:
                reader.report(batch[index].offset, reason)
            skipped += outcome.skipped + Counter({"deleted or dropped": len(outcome.records) - len(records)})
    if skipped:
        click.echo(
            "No record: " + ", ".join(f"{why} ({count:,})" for why, count in skipped.items()), err=True
        )
    if reader.bad_rows:
        raise click.ClickException(f"bad rows, left out: {reader.bad_rows:,}")
