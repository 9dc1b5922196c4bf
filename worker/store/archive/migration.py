"""Moving the posts that absa 0.2.0 kept in Redis into the archive."""

import asyncio
from hashlib import blake2b

from worker.store.archive.progress import streams
from worker.store.archive.writer import Writer
from worker.store.generations import Store

POSTS_A_CALL = 2000


async def migrate(store: Store, writer: Writer) -> int:
    """Returns how many it moved. A post that is also on the topic, or changed there, takes that version."""
    archive, moved = writer.archive, 0
    for number in range(store.settings.shards):
        shard = await store.find(number)
        if not shard or not await store.redis.call("EXISTS", (old := shard.keys.old_posts).ages):
            continue
        counted, read = await shard.state(), streams(await asyncio.to_thread(archive.state))
        if counted.get("topic") != archive.settings.output_topic:
            continue
        if read and counted.get("topic_id") not in read.values():  # perhaps another deployment's archive
            continue
        cursor = None
        while cursor != 0:
            async with store.redis.client() as client:
                cursor, ages = await client.zscan(old.ages, cursor or 0, count=POSTS_A_CALL)
                keys = [key.encode() for key, _ in ages]
                records = keys and await client.execute_command(
                    "HMGET", old.records, *keys, NEVER_DECODE=True
                )
            batch = writer.new_batch()
            for key, record, (_, timestamp) in zip(keys, records, ages, strict=True):
                if record:
                    # In place of an offset: the same on every try, and higher for a later version.
                    order = int(timestamp) << 21 | int.from_bytes(blake2b(key, digest_size=3).digest()) >> 3
                    batch.add(0, [(key, record, order, int(timestamp))])
            await asyncio.to_thread(writer.write, batch)
            moved += len(batch.versions)
        if not archive.is_spare:
            await store.redis.call("UNLINK", *old)
    return moved
