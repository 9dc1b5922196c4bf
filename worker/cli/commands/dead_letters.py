from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

import click

from absa_nn import AbsaError
from worker.cli import config_option

if TYPE_CHECKING:
    from worker.kafka.dead_letters import DeadLetter

topic_option = click.option("--topic", metavar="NAME", help="Only those from this input.")
reason_option = click.option(
    "--reason", metavar="TEXT", default="", help="Only those whose reason holds this."
)


@click.group(invoke_without_command=True)
@config_option
@click.pass_context
def command(context: click.Context, config: Path | None) -> None:
    """List, explain and re-send the messages that gave no record.

    A letter's id is where its message came from: TOPIC/PARTITION/OFFSET. With no command, this lists them.
    """
    context.default_map = {name: {"config": config} for name in command.commands}
    if context.invoked_subcommand is None:
        context.invoke(list_letters, config=config)


@command.command("list")
@topic_option
@reason_option
@click.option("--json", "as_json", is_flag=True, help="Print the whole letters, as JSON Lines.")
@config_option
def list_letters(topic: str | None, reason: str, as_json: bool, config: Path | None) -> None:
    """List the letters that have not been sent again, oldest first."""

    def show(letter: "DeadLetter") -> None:
        click.echo(letter.encode() if as_json else printable(f"{letter.id}  {letter.reason}"))

    if not show_each(config, choose((), topic, reason), show):
        click.echo("No dead letters.", err=True)


@command.command()
@click.argument("letter_id", metavar="ID")
@config_option
def explain(letter_id: str, config: Path | None) -> None:
    """Show one letter in full: why it was refused, and what it held."""

    def show(letter: "DeadLetter") -> None:
        origin = letter.origin
        kept = "; the letter keeps only its start" if letter.truncated else ""
        lines = [
            f"origin:  topic {origin.topic}, partition {origin.partition}, offset {origin.offset}",
            f"reason:  {letter.reason}",
            f"size:    {letter.size} bytes{kept}",
            f"key:     {as_text(letter.key)}",
            *(f"header:  {name} = {as_text(value)}" for name, value in letter.headers),
            f"value:   {as_text(letter.value)}",
        ]
        click.echo("\n".join(map(printable, lines)))

    if not show_each(config, choose([letter_id]), show):
        raise AbsaError(f"there is no dead letter {letter_id!r}; `absa dead-letters list` gives the ids")


@command.command()
@click.argument("letter_ids", metavar="[ID]...", nargs=-1)
@topic_option
@reason_option
@click.option("--all", "everything", is_flag=True, help="Every letter.")
@config_option
def resend(
    letter_ids: tuple[str, ...], topic: str | None, reason: str, everything: bool, config: Path | None
) -> None:
    """Put letters' messages back on their input topics, each once.

    Mend the cause first, or they come back as new letters. The input's other consumers see them again too.
    """
    import asyncio

    from worker.kafka import dead_letters
    from worker.settings import load_settings

    if not (letter_ids or topic or reason or everything):
        raise AbsaError("say which letters: ids, --topic, --reason or --all")
    sent, gone = asyncio.run(dead_letters.resend(load_settings(config), choose(letter_ids, topic, reason)))
    click.echo(f"Sent {sent} message(s) again.")
    if gone:
        raise AbsaError(
            f"{len(gone)} could not be sent, such as {gone[0]!r}: their bytes are no longer at hand"
        )
    if sent < len(set(letter_ids)):
        raise AbsaError("some of those ids name no dead letter, or one that was already sent again")


@command.command()
@click.argument("topic")
@click.argument("partition", type=click.IntRange(min=0))
@click.option("--to", type=click.IntRange(min=0), metavar="OFFSET", help="Stop before it. [default: the end]")
@config_option
def skip(topic: str, partition: int, to: int | None, config: Path | None) -> None:
    """Get a paused partition moving, by making dead letters of the messages that wait there.

    The workers may keep running. `resend` brings the messages back.
    """
    import asyncio

    from worker.kafka import dead_letters
    from worker.kafka.messages import TopicPartition
    from worker.settings import load_settings

    settings = load_settings(config)
    inputs = [source.topic for source in settings.inputs]
    if topic not in inputs:
        raise AbsaError(f"{topic!r} is not among the inputs: {', '.join(inputs)}")
    count = asyncio.run(dead_letters.skip(settings, TopicPartition(topic, partition), to))
    click.echo(f"Moved {count} message(s) to {settings.dead_letter_topic}.")


def choose(
    ids: Collection[str], topic: str | None = None, reason: str = ""
) -> Callable[["DeadLetter"], bool]:
    ids = set(ids)
    return lambda letter: (
        (not ids or letter.id in ids) and topic in (None, letter.origin.topic) and reason in letter.reason
    )


def show_each(
    config: Path | None, wanted: Callable[["DeadLetter"], bool], show: Callable[["DeadLetter"], None]
) -> int:
    import asyncio
    from contextlib import aclosing

    from worker.kafka.dead_letters import pending_letters
    from worker.settings import load_settings

    async def show_all() -> int:
        count = 0
        async with aclosing(pending_letters(load_settings(config), wanted)) as batches:
            async for letters in batches:
                count += len(letters)
                for letter in letters:
                    show(letter)
        return count

    return asyncio.run(show_all())


def as_text(data: bytes | None) -> str:
    return "(none)" if data is None else data.decode(errors="backslashreplace")


def printable(text: str) -> str:
    """A stranger wrote it, so its control codes must not reach the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
