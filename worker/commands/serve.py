"""`absa serve`"""

import os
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
    """Serve the dashboard and the HTTP API, from Redis alone."""
    for library in ("OMP", "MKL", "OPENBLAS", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"  # read on import; each would start a thread a core

    from worker.settings import load_settings
    from worker.web.server import serve

    settings = load_settings(config)
    given = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    serve(settings.model_copy(update={"serve": settings.serve.model_copy(update=given)}))
