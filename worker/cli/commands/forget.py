from pathlib import Path

import click

from absa_nn import AbsaError
from worker.cli import config_option


@click.command()
@click.argument("post_ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--topic", metavar="NAME", help="The input that the posts came by. Needed if there are several."
)
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the workers to get through the input's backlog.",
)
@config_option
def command(post_ids: tuple[str, ...], topic: str | None, wait: float, config: Path | None) -> None:
    """Delete posts, by the `id` in their records, from the opinions topic and the counts.

    No rebuild brings them back. The input topic is left as it is.
    """
    import asyncio

    from worker.kafka.forget import forget
    from worker.settings import load_settings

    settings = load_settings(config)
    inputs = [source.topic for source in settings.inputs]
    if topic is None and len(inputs) > 1:
        raise AbsaError(f"two inputs may use the same id, so name one with --topic: {', '.join(inputs)}")

    source = settings.inputs[0] if topic is None else settings.input_of(topic)

    def on_wait(messages: int) -> None:
        click.echo(f"Waiting for the workers to analyse {messages} earlier messages...", err=True)

    asyncio.run(forget(settings, source.topic, post_ids, wait, on_wait))
    click.echo(f"Published the deletion of {len(post_ids)} post(s).")
