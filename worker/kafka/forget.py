"""Deleting posts by tombstones on the opinions topic, which Redis follows and every rebuild reads.

Nothing is written to the input topic: it is the user's, and their other consumers would meet the message.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.kafka.producer import open_producer
from worker.kafka.reader import open_reader
from worker.records import record_key
from worker.settings import Settings


async def forget(
    settings: Settings, topic: str, post_ids: Sequence[str], wait_s: float, on_wait: Callable[[int], None]
) -> None:
    """Delete every version of these posts that has reached the input so far."""
    tombstones = [(record_key(topic, post_id), None) for post_id in post_ids]
    async with (
        open_admin(settings) as admin,
        open_reader(settings) as reader,
        open_producer(settings) as producer,
    ):
        received = await reader.topic_bounds(topic)

        async def backlog() -> int:
            progress = await admin.progress(settings.group, received)
            return sum(progress[partition].lag(held) for partition, held in received.items())

        async def publish_tombstones() -> None:
            # In every partition, since the key's own has changed if partitions were added, and
            # compaction removes a record only for a tombstone in the same one.
            for output in await reader.topic_bounds(settings.output_topic):
                await producer.publish_to(output.topic, output.partition, tombstones)

        waiting = await backlog()
        await publish_tombstones()
        if not waiting:
            return
        # The post may be among the messages not yet analysed, and its record would follow the tombstone.
        on_wait(waiting)
        deadline = time.monotonic() + wait_s
        while waiting := await backlog():
            if time.monotonic() >= deadline:
                raise AbsaError(
                    f"deleted for now, but {waiting} messages of {topic!r} are not yet analysed and may "
                    "bring it back: run this again once a worker has caught up"
                )
            await asyncio.sleep(0.2)
        await publish_tombstones()
