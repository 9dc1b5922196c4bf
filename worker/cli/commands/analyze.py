import sys
from typing import Any

import click

from worker.cli.analysing import analyse_file, analysing_options
from worker.ingest.files.options import file_argument


@click.command()
@file_argument(required=False)
@analysing_options
def command(**options: Any) -> None:
    """Write the opinion records of a file's posts, with no Kafka or Redis.

    FILE is JSON, .csv, .tsv or .txt, gzipped or not, a workbook or Parquet; without it, standard input is
    read as it comes. Records go to standard output as JSON Lines, in input order. The settings give the
    watchlist. A bad row is reported, the rest go on, and the exit status is then 1.

    \b
      echo '{"text": "Great pasta, rude waiter."}' | absa analyze --domain restaurants
    """
    # On a terminal, the records themselves show the progress.
    analyse_file(write, progress=not sys.stdout.isatty(), **options).fail_on_bad_rows()


def write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
