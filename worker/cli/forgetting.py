"""`absa forget`: find the posts, publish their deletion, see it applied, and tell what it cannot reach."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Sequence

import click

from absa_nn import AbsaError
from worker.cli.remote import Serve, archive_or_serve, has_archive
from worker.kafka import overrides
from worker.kafka.admin import open_admin
from worker.kafka.errors import Unreachable
from worker.kafka.forget import (
    keys_by_author,
    keys_on_topic,
    output_bounds,
    publish_tombstones,
    wait_for_analysis,
)
from worker.kafka.traces import clear_traces, find_letters
from worker.records import record_key
from worker.settings import Settings
from worker.store.archive import lookup
from worker.store.archive.erasure import erase
from worker.store.generations import FULL, Store
from worker.store.layout import offset_field

APPLIED_WITHIN_S = 15
KEYS_A_REQUEST = 50


def forget_ids(settings: Settings, topic: str, post_ids: Sequence[str], wait_s: float) -> None:
    """An id that surely names no post is not forgotten, or it would keep a later post out."""
    keys = {record_key(topic, post_id) for post_id in post_ids}
    unknown, doubt = unknown_keys(settings, keys), None
    publish(settings, known := keys - unknown)
    if unknown:
        waited, waiting = asyncio.run(wait_for_analysis(settings, [topic], wait_s, on_wait))
        unknown = unknown_keys(settings, unknown) if waited else unknown
        if waiting:
            doubt = f"{waiting} messages of {topic!r} are not yet analysed"
        elif not has_archive(settings) and has_dropped_records(settings):
            doubt = "posts older than the opinions topic are in the archive alone, which is not here"
        publish(settings, keys - known - (set() if doubt else unknown))
    if forgotten := keys if doubt else keys - unknown:
        finish(settings, forgotten)
    if unknown:
        ids = ", ".join(repr(each) for each in post_ids if record_key(topic, each) in unknown)[:500]
        outcome = f"It is forgotten all the same, since {doubt}" if doubt else "Check the id, and --topic"
        raise AbsaError(f"found no post of {topic!r} with the id {ids}. {outcome}")


def unknown_keys(settings: Settings, keys: set[bytes]) -> set[bytes]:
    """The quickest places first."""

    async def in_window() -> Collection[str]:
        async with contextlib.aclosing(Store(settings)) as store:
            return await store.window([key.decode() for key in keys])

    with contextlib.suppress(AbsaError):
        keys = keys - set(map(str.encode, asyncio.run(in_window())))
    if keys and has_archive(settings):
        names = sorted(key.decode() for key in keys)
        with contextlib.suppress(AbsaError), archive_or_serve(settings, catch_up=False) as archive:
            for first in range(0, len(names), KEYS_A_REQUEST):
                some = names[first : first + KEYS_A_REQUEST]
                found = (
                    archive.get("/archive/known", key=some)
                    if isinstance(archive, Serve)
                    else lookup.known_keys(archive, some)
                )
                keys = keys - set(map(str.encode, found))
    keys = keys and keys - asyncio.run(keys_on_topic(settings, keys))
    with contextlib.suppress(AbsaError):
        keys = keys and keys - {key for key, _ in asyncio.run(find_letters(settings, keys)).values()}
    return keys


def forget_author(settings: Settings, author: str, topic: str | None, wait_s: float) -> None:
    """With no topic, even from inputs that the settings no longer name."""
    archived: list[str] = []
    if is_here := has_archive(settings):
        with archive_or_serve(settings) as archive:
            if isinstance(archive, Serve):
                archived = archive.get("/archive/keys", author=author)
            else:
                archived = lookup.keys_by_author(archive, author)

    def find() -> set[bytes]:
        found = asyncio.run(keys_by_author(settings, author)) | set(map(str.encode, archived))
        return {key for key in found if topic is None or key.startswith(record_key(topic, ""))}

    topics = [topic] if topic else [source.topic for source in settings.inputs]
    _, waiting = asyncio.run(wait_for_analysis(settings, topics, wait_s, on_wait))
    publish(settings, keys := find())
    finish(settings, keys, author)
    if waiting:
        raise AbsaError(
            f"{waiting} messages of {', '.join(map(repr, topics))} are not yet analysed, and may be by this "
            "author: run this again once a worker has caught up"
        )
    if not is_here and has_dropped_records(settings):
        raise AbsaError(
            f"posts older than the opinions topic were not searched, since {settings.archive_path} holds no "
            "archive: run this where `absa serve` runs, with its settings"
        )
    if not keys:
        raise AbsaError(f"no post has the author {author!r}: give it exactly as the posts do")


def has_dropped_records(settings: Settings) -> bool:
    return any(held.start for held in asyncio.run(output_bounds(settings))[1].values())


def on_wait(messages: int) -> None:
    click.echo(f"Waiting for the workers to analyse {messages} earlier messages...", err=True)


def publish(settings: Settings, keys: Collection[bytes]) -> None:
    if not keys:
        return
    try:
        asyncio.run(overrides.publish_overrides(settings, overrides.FORGOTTEN, keys))
    except Unreachable:
        raise
    except AbsaError as error:  # the tombstones still keep it out of the counts and the archive
        click.echo(
            f"Warning: a repeat from the feed will be published, and then deleted again: {error}", err=True
        )
    asyncio.run(publish_tombstones(settings, settings.output_topic, keys))


def finish(settings: Settings, keys: Collection[bytes], author: str | None = None) -> None:
    """An archive that is elsewhere, or held up, follows the topic by itself."""
    for note in asyncio.run(clear_traces(settings, keys, author)):
        click.echo(note, err=True)
    if not keys:
        return
    try:
        if has_archive(settings):
            with archive_or_serve(settings) as archive:
                # With no `absa serve`, nobody else may come to erase them.
                wait_for(archive, settings) if isinstance(archive, Serve) else erase(archive)
    except AbsaError as error:
        click.echo(f"Warning: the archive has these posts until it catches up: {error}", err=True)
    try:
        is_counted = asyncio.run(wait_for_counts(settings))
    except AbsaError as error:
        raise AbsaError(
            f"the counts still have these posts, and lose them once this passes: {error}"
        ) from None
    if not is_counted:
        click.echo("Warning: the counts have these posts until a worker catches up.", err=True)
    click.echo(f"Published the deletion of {len(keys)} post(s).")


async def wait_for_counts(settings: Settings) -> bool:
    (topic_id, bounds), deadline = await output_bounds(settings), time.monotonic() + APPLIED_WITHIN_S
    async with contextlib.aclosing(Store(settings)) as store, open_admin(settings) as admin:
        while time.monotonic() < deadline:
            state = await store.states()
            if all(int(state.get(offset_field(topic_id, at), 0)) >= held.stop for at, held in bounds.items()):
                return True
            if await store.is_full():
                raise AbsaError(FULL)
            if not await admin.count_members(settings.aggregate_group):
                break
            await asyncio.sleep(0.2)
    return False


def wait_for(serve: Serve, settings: Settings) -> None:
    (topic_id, bounds), deadline = asyncio.run(output_bounds(settings)), time.monotonic() + APPLIED_WITHIN_S
    while time.monotonic() < deadline:
        offsets = serve.get("/archive/status")["offsets"].get(topic_id, {})
        if all(offsets.get(str(partition), 0) >= held.stop for partition, held in bounds.items()):
            return
        time.sleep(0.2)
    raise AbsaError("`absa doctor` says why it is behind")
