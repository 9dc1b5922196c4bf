from pathlib import Path

import click

from worker.cli import config_option


@click.command()
@config_option
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free port. [default: 8000]"
)
@click.option("--host", metavar="ADDRESS", help="Any but loopback needs serve.token. [default: 127.0.0.1]")
def command(config: Path | None, port: int | None, host: str | None) -> None:
    """Serve the dashboard and the HTTP API, and keep the archive of posts."""
    from worker.cpus import limit_threads

    limit_threads(1)

    from worker.logs import service_log
    from worker.settings import load_settings
    from worker.web.server import SettingsFile, serve

    given = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    with service_log():
        settings = load_settings(config)
        with_options = settings.model_copy(update={"serve": settings.serve.model_copy(update=given)})
        serve(with_options, SettingsFile(config, settings) if config else None)
