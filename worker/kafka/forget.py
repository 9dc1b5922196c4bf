"""Deleting posts by tombstones on the opinions topic, which Redis, the archive and every rebuild follow.

Nothing is written to the input topic: it is the user's, and their other consumers would meet the message.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Collection, Sequence

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.kafka.messages import OffsetRanges
from worker.kafka.producer import open_producer
from worker.kafka.reader import TopicReader, open_reader
from worker.records import DECODE_ERRORS, encode, partial_decoder
from worker.settings import Settings

decode_author = partial_decoder("author")


async def forget(
    settings: Settings,
    topics: Sequence[str],
    find_keys: Callable[[TopicReader], Awaitable[Collection[bytes]]],
    wait_s: float,
    on_wait: Callable[[int], None],
) -> int:
    """Delete every version of some posts that has reached these inputs so far. Returns how many posts."""
    deleted: set[bytes] = set()
    async with (
        open_admin(settings) as admin,
        open_reader(settings) as reader,
        open_producer(settings) as producer,
    ):
        received: OffsetRanges = {}
        for topic in topics:
            received |= await reader.topic_bounds(topic)

        async def backlog() -> int:
            progress = await admin.progress(settings.group, received)
            return sum(progress[partition].lag(held) for partition, held in received.items())

        async def publish_tombstones() -> None:
            deleted.update(await find_keys(reader))
            tombstones = [(key, None) for key in deleted]
            # In every partition, since the key's own has changed if partitions were added, and
            # compaction removes a record only for a tombstone in the same one.
            for output in await reader.topic_bounds(settings.output_topic) if deleted else ():
                await producer.publish_to(output.topic, output.partition, tombstones)

        waiting = await backlog()
        await publish_tombstones()
        if not waiting:
            return len(deleted)
        # The post may be among the messages not yet analysed, and its record would follow the tombstone.
        on_wait(waiting)
        deadline = time.monotonic() + wait_s
        while waiting := await backlog():
            if time.monotonic() >= deadline:
                raise AbsaError(
                    f"deleted for now, but {waiting} messages of {', '.join(map(repr, topics))} are not yet "
                    "analysed and may bring it back: run this again once a worker has caught up"
                )
            await asyncio.sleep(0.2)
        await publish_tombstones()
        return len(deleted)


async def keys_by_author(reader: TopicReader, topic: str, author: str) -> set[bytes]:
    """Of the posts on the opinions topic, which the archive may not have read, or kept without a name."""
    keys, name = set(), encode(author)
    async for messages in reader.read(await reader.topic_bounds(topic)):
        for message in messages:
            if message.key and (name in (message.value or b"") or message.key in keys):
                with contextlib.suppress(*DECODE_ERRORS):
                    writer = decode_author(message.value).author if message.value else ""
                    if writer == author:
                        keys.add(message.key)
                    elif writer is not None:  # since deleted, or its id now names another's post
                        keys.discard(message.key)
    return keys


async def output_bounds(settings: Settings) -> tuple[str, dict[int, range]]:
    """The topic's id, and the offsets that each partition holds."""
    async with open_admin(settings) as admin, open_reader(settings) as reader:
        bounds = await reader.topic_bounds(settings.output_topic)
        topic = await admin.topic(settings.output_topic)
        return topic.id, {each.partition: held for each, held in bounds.items()}
