from pathlib import Path

import click

from worker.extras import require_extra


@click.command()
@click.option(
    "--data", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Where everything is kept. Made if it is missing.",
)  # fmt: skip
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N",
    help="Of the dashboard; 0 takes any free one. [default: 8000, if it is free]",
)  # fmt: skip
def command(data: Path, port: int | None) -> None:
    """Run the whole product on this machine: Kafka, Redis, a worker, the collectors and the dashboard.

    When all answer, prints one JSON line with `broker`, `redis_url` and `url`. The settings are in
    DIR/absa.toml: an edit takes effect when you save it, and other commands take it as --config. A part that
    dies is started again. Ctrl-C or SIGTERM stops them all, and the data stays.
    """
    require_extra("demo")
    import asyncio
    import json
    import os
    import sys
    from contextlib import ExitStack, suppress

    from worker.local.stack import exit_on_signals
    from worker.local.up.system import System

    def tell(news: str) -> None:
        with suppress(OSError):  # nobody may be reading any more
            click.echo(news, err=True)

    exit_on_signals(0)
    with ExitStack() as on_exit:
        if sys.stderr.isatty():
            tell("Starting Apache Kafka, Redis, a worker and the dashboard")
        system = System(data, on_exit, os.environ, port)
        on_exit.callback(system.stop)
        system.wait_until_ready()
        tell(f"The dashboard is at {system.url} and the settings are in {system.config}. Ctrl-C stops it.")
        addresses = {
            "broker": system.kafka.broker,
            "redis_url": system.redis.url,
            "url": system.url.rstrip("/"),
        }
        click.echo(json.dumps(addresses))
        asyncio.run(system.supervise(tell))
