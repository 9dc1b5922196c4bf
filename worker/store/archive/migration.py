"""Moving the posts that absa 0.2.0 kept in Redis into the archive."""

import asyncio
import logging
from zlib import crc32

from absa_nn import AbsaError
from worker.store.archive.progress import shares_a_topic, streams
from worker.store.archive.writer import Writer
from worker.store.generations import Store

log = logging.getLogger(__name__)

POSTS_A_CALL = 2000


async def migrate(store: Store, writer: Writer) -> int:
    """Returns how many it moved. A post that is also on the topic, or changed there, takes that version."""
    archive, moved = writer.archive, 0
    for keys in await store.live_keys():
        old = keys.old_posts
        if not await store.redis.call("ZRANGE", old.ages, 0, 0):
            continue
        counts, state = await store.states(), await asyncio.to_thread(archive.state)
        if counts.get("topic") != archive.settings.output_topic:
            continue
        if streams(state) and not shares_a_topic(state, counts):  # perhaps another deployment's archive
            continue
        async with store.redis.client() as client:
            ages = await client.zrange(
                old.ages, 0, -1, withscores=True, score_cast_func=lambda s: int(float(s))
            )
        for first in range(0, len(ages), POSTS_A_CALL):
            some, batch = dict(ages[first : first + POSTS_A_CALL]), writer.new_batch()
            async with store.redis.client() as client:
                records = await client.execute_command("HMGET", old.records, *some, NEVER_DECODE=True)
            for (key, timestamp), record in zip(some.items(), records, strict=True):
                if record:
                    batch.add(0, [(key.encode(), record, made_up_offset(key, timestamp), timestamp)])
            await asyncio.to_thread(writer.write, batch)
            moved += len(batch)
        if not archive.is_spare:
            try:
                await store.redis.call("UNLINK", *old)
            except AbsaError as error:
                log.warning("Posts that are now archived stay in Redis too, until they expire: %s", error)
    return moved


def made_up_offset(key: str, timestamp: int) -> int:
    """The same on every try, higher for a later version, and unlike that of any post of the same moment."""
    return timestamp // 1000 << 32 | crc32(key.encode())
