"""`absa forget`: find the posts, publish their deletion, and see it reach the archive."""

import asyncio
import time
from collections.abc import Sequence

import click

from absa_nn import AbsaError
from worker.cli.remote import Serve, archive_or_serve, has_archive
from worker.kafka.forget import forget, keys_by_author, output_bounds
from worker.kafka.reader import TopicReader
from worker.records import record_key
from worker.settings import Settings
from worker.store.archive import lookup
from worker.store.archive.erasure import erase

ARCHIVE_WAIT_S = 15


def forget_ids(settings: Settings, topic: str, post_ids: Sequence[str], wait_s: float) -> None:
    async def find(_: TopicReader) -> list[bytes]:
        return [record_key(topic, post_id) for post_id in post_ids]

    finish(settings, asyncio.run(forget(settings, [topic], find, wait_s, on_wait)))


def forget_author(settings: Settings, author: str, topic: str | None, wait_s: float) -> None:
    """With no topic, even from inputs that the settings no longer name."""
    archived: list[str] = []
    if is_here := has_archive(settings):
        with archive_or_serve(settings) as archive:
            if isinstance(archive, Serve):
                archived = archive.get("/archive/keys", author=author)
            else:
                archived = lookup.keys_by_author(archive, author)

    async def find(reader: TopicReader) -> list[bytes]:
        keys = await keys_by_author(reader, settings.output_topic, author) | set(map(str.encode, archived))
        return [key for key in keys if topic is None or key.startswith(record_key(topic, ""))]

    topics = [topic] if topic else [source.topic for source in settings.inputs]
    if deleted := asyncio.run(forget(settings, topics, find, wait_s, on_wait)):
        finish(settings, deleted)
    if not is_here and any(held.start for held in asyncio.run(output_bounds(settings))[1].values()):
        raise AbsaError(
            f"posts older than the opinions topic were not searched, since {settings.archive_path} holds no "
            "archive: run this where `absa serve` runs, with its settings"
        )
    if not deleted:
        raise AbsaError(f"no post has the author {author!r}: give it exactly as the posts do")


def on_wait(messages: int) -> None:
    click.echo(f"Waiting for the workers to analyse {messages} earlier messages...", err=True)


def finish(settings: Settings, deleted: int) -> None:
    """An archive that is elsewhere, or held up, follows the topic by itself."""
    click.echo(f"Published the deletion of {deleted} post(s).")
    try:
        if has_archive(settings):
            with archive_or_serve(settings) as archive:
                # With no `absa serve`, nobody else may come to erase them.
                wait_for(archive, settings) if isinstance(archive, Serve) else erase(archive)
    except AbsaError as error:
        click.echo(f"Warning: the archive has these posts until it catches up: {error}", err=True)


def wait_for(serve: Serve, settings: Settings) -> None:
    (topic_id, bounds), deadline = asyncio.run(output_bounds(settings)), time.monotonic() + ARCHIVE_WAIT_S
    while time.monotonic() < deadline:
        offsets = serve.get("/archive/status")["offsets"].get(topic_id, {})
        if all(offsets.get(str(partition), 0) >= held.stop for partition, held in bounds.items()):
            return
        time.sleep(0.2)
    raise AbsaError("`absa doctor` says why it is behind")
