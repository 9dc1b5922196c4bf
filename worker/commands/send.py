"""absa send"""

from pathlib import Path
from typing import Any

import click

from worker.cli import config_option
from worker.files.options import FileOptions, file_argument, reading_options


@click.command()
@click.option("--topic", required=True, metavar="NAME", help="Created if it is missing.")
@file_argument(required=True)
@reading_options
@config_option
def command(topic: str, config: Path | None, **options: Any) -> None:
    """Publish a file's posts to a Kafka topic.

    FILE is JSON Lines, a JSON array, .csv, .tsv or .txt, gzipped or not; - is standard input. JSON is taken
    to be in the format that the settings give for the topic. A bad row is reported and not sent, the rest
    go on, and the exit status is then 1.

    \b
      absa send export.csv --topic reviews --field text=Comment --entity luigis
    """
    import asyncio

    from worker.files.sending import send_file
    from worker.settings import load_settings

    settings = load_settings(config)
    sent, bad_rows = asyncio.run(send_file(settings, FileOptions(**options), topic))
    click.echo(f"Messages sent to {topic}: {sent:,}", err=True)
    if topic not in (inputs := [source.topic for source in settings.inputs]):
        click.echo(f"A worker with these settings does not read it, but {', '.join(inputs)}", err=True)
    if bad_rows:
        raise click.ClickException(f"bad rows, left out: {bad_rows:,}")
