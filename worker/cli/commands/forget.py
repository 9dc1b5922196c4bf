from pathlib import Path

import click

from absa_nn import AbsaError
from worker.cli import config_option


@click.command()
@click.argument("post_ids", metavar="[ID...]", nargs=-1)
@click.option("--author", metavar="NAME", help="In place of ids: every post with exactly this `author`.")
@click.option(
    "--topic", metavar="NAME", help="The input that the posts came by. Needed for ids, if there are several."
)
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the workers to analyse the input's backlog, if the posts may be in it.",
)
@config_option
def command(
    post_ids: tuple[str, ...], author: str | None, topic: str | None, wait: float, config: Path | None
) -> None:
    """Delete posts, by the `id` in their records or by author, from the opinions topic, archive and counts.

    No repeat, replay or rebuild brings them back. The input topic is left as it is. It names each other
    place that keeps their text. With --author, run it where the archive is.
    """
    from worker.cli.forgetting import forget_author, forget_ids
    from worker.settings import load_settings

    if bool(post_ids) == bool(author):
        raise click.UsageError("give either the ids of posts, or --author")
    settings = load_settings(config)
    topics = [settings.input_of(topic).topic] if topic else [source.topic for source in settings.inputs]
    if author:
        forget_author(settings, author, topic, wait)
    elif len(topics) > 1:
        raise AbsaError(f"two inputs may use the same id, so name one with --topic: {', '.join(topics)}")
    else:
        forget_ids(settings, topics[0], post_ids, wait)
