from pathlib import Path

import click

from worker.cli import config_option


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run the service: analyse the input topics, publish opinions and keep the aggregates.

    It creates missing topics and starts from the earliest offset. To scale, start more workers with the same
    settings. An edit of the watchlist takes effect with no restart. SIGTERM or Ctrl-C stops it cleanly.
    """
    from worker.logs import service_log
    from worker.process import run_worker
    from worker.settings import load_settings

    with service_log():
        run_worker(load_settings(config), config)
