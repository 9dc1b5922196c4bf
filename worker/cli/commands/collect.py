from pathlib import Path

import click

from absa_nn import AbsaError
from worker.cli import config_option


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run the settings' [[collectors]]: fetch posts from Bluesky, Mastodon and feeds, and publish them.

    Each resumes from its cursor in Redis, and `absa status` shows how it does. `absa up` runs this for you.
    """
    import asyncio

    from worker.collectors.run import run_collectors
    from worker.logs import service_log, start_log
    from worker.settings import load_settings

    with service_log():
        settings = load_settings(config)
        if not settings.collectors:
            raise AbsaError("the settings have no [[collectors]]: see docs/feeds.md#collectors")
        start_log(settings.log_format, settings.log_level)
        asyncio.run(run_collectors(settings, config))
