from pathlib import Path

import click

from worker.cli import config_option


@click.command()
@config_option
@click.option(
    "--force", is_flag=True, help="Swap even if the source lacks posts. Their counts are lost for good."
)
@click.option(
    "--keep", is_flag=True, help="Recount nothing: accept the counts as they are, and clear their warnings."
)
def command(config: Path | None, force: bool, keep: bool) -> None:
    """Recount into Redis: the archive if it is at hand, or else the opinions topic.

    The new counts are built beside the live ones, while workers run, so Redis needs room for both. They
    replace the live ones only when they are complete, and only if no history would be lost.
    """
    if force and keep:
        raise click.UsageError("--force replaces the counts and --keep keeps them: choose one.")

    import asyncio

    from worker.cli.recounting import recount_archive
    from worker.replay.rebuild import accept, rebuild
    from worker.settings import load_settings

    settings = load_settings(config)
    if keep:
        cleared = dict.fromkeys(asyncio.run(accept(settings)))
        click.echo("\n".join(f"Accepted: {text}" for text in cleared) or "There was no warning to clear.")
    elif recount_archive(settings, force=force):
        click.echo("Rebuilt the counts from the archive.")
    else:
        asyncio.run(rebuild(settings, force=force))
        click.echo(f"Rebuilt the counts from {settings.output_topic!r}.")
