"""Reading the version of a post that stands, and publishing a revision of it.

No lock is held between the two. A revision says how far the topic was read, so `worker.versions.merge` drops
it if an edit, a deletion or a repeat came meanwhile.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from worker.corrections import digest_of
from worker.kafka.messages import FRAMING_BYTES, KeyValue, Message, OffsetRanges
from worker.kafka.producer import Producer, partitions_of
from worker.kafka.reader import TopicReader, open_reader
from worker.kafka.versions import read_versions
from worker.masking import MASK
from worker.records import DECODE_ERRORS, Record, encode
from worker.settings import Settings
from worker.store.archive import progress
from worker.store.archive.batch import PostBatch, as_versions
from worker.store.archive.database import Archive
from worker.store.archive.history import latest, ranked
from worker.store.archive.lookup import histories, winning_rows
from worker.store.archive.rows import RECORD_COLUMNS, read_record
from worker.store.connection import Unavailable
from worker.versions import OFFSETS, OUT_OF_TURN, Revision, Stamp, Version, stamp_headers

COLUMNS = f"{RECORD_COLUMNS}, author_hash"
MOST_UNARCHIVED = 200_000  # records: reading more would take seconds
FETCH_BYTES = 2**17  # single records are read here and there
MASKED = MASK * len("a@b.co")  # the least that masking leaves
REVISION_BYTES = 100  # in a record's header

Positions = Mapping[int, progress.Position]


class Standing(Struct, gc=False):
    key: bytes
    version: Version
    record: Record | None  # None if the post is deleted
    is_original: bool = False  # from the topic, and so neither masked nor expired

    @property
    def has_text(self) -> bool:
        return self.record is not None and (self.is_original or self.record.text != "")


def open_post_reader(settings: Settings) -> AbstractAsyncContextManager[TopicReader]:
    return open_reader(settings, max_partition_fetch_bytes=FETCH_BYTES)


def archived_to(archive: Archive) -> Positions:
    """Ask before reading any post, so that each version is either in the answer or after these offsets."""
    state = archive.state()
    return progress.positions(state, next(reversed(progress.streams(state).values()), ""))


def archived_record(row: Sequence[Any], text_since: int) -> Record:
    """From a row of COLUMNS."""
    _, analysed_at, labels, text, author, url, author_hash = row
    record = read_record(labels)
    record.first_published = analysed_at
    if analysed_at >= text_since:
        record.text, record.author, record.url = text, author or None, url or None
        record.author_hash = author_hash
    return record


async def unarchived(reader: TopicReader, topic: str, positions: Positions) -> OffsetRanges:
    ranges = await reader.topic_bounds(topic)
    for partition, held in ranges.items():
        if (at := positions.get(partition.partition)) and held.start <= at.offset <= held.stop:
            ranges[partition] = range(at.offset, held.stop)
    return ranges


async def messages_of(
    reader: TopicReader, ranges: OffsetRanges, keys: Collection[bytes]
) -> AsyncIterator[Message]:
    async for messages in reader.read(ranges):
        for message in messages:
            if message.key in keys:
                yield message


async def read_standing(
    archive: Archive, reader: TopicReader, keys: Sequence[str]
) -> tuple[list[Standing], OffsetRanges]:
    """Those of these posts that are known, as of the ranges' ends."""
    positions = await asyncio.to_thread(archived_to, archive)
    known = await asyncio.to_thread(histories, archive, keys)
    rows = await asyncio.to_thread(winning_rows, archive, known.values(), COLUMNS)
    archived = {row[0]: archived_record(row, archive.text_since()) for row in rows}
    ranges = await unarchived(reader, archive.settings.output_topic, positions)
    if (behind := sum(map(len, ranges.values()))) > MOST_UNARCHIVED:
        raise Unavailable(f"the archive lacks {behind:,} records, and has to catch up first")
    recent, values = PostBatch(False, 0), {}
    async for message in messages_of(reader, ranges, {key.encode() for key in keys}):
        at = positions.get(message.partition)
        stream = at.stream if at else progress.PARTITIONS + message.partition
        recent.add(
            stream, [(message.key, message.value, message.offset, message.timestamp, *message.headers)]
        )
        values[stream, message.offset] = message.value
    for version in as_versions(recent.versions()):
        known.setdefault(version.key, []).append(version)
    found = []
    for key, versions in known.items():
        winner, _ = latest(versions)
        if (value := values.get((winner.stream, winner.offset))) is not None:
            record = read_record(value)
            record.first_published = record.first_published or max(winner.timestamp, 0) // 1000
            found.append(Standing(key.encode(), ranked(winner), record, True))
        elif key in archived or not winner.entities:
            found.append(Standing(key.encode(), ranked(winner), archived[key] if winner.entities else None))
    return found, ranges


async def restore_originals(reader: TopicReader, topic: str, posts: Sequence[Standing]) -> None:
    """Put back what the archive has masked or let expire, while the topic still has it."""
    altered = [post for post in posts if post.record and not post.is_original and _is_altered(post.record)]
    wanted = [(post.key.decode(), post.version) for post in altered]
    messages = await read_versions(reader, topic, wanted) if wanted else []
    for post, message in zip(altered, messages, strict=True):
        if post.record and message and message.value:
            with suppress(*DECODE_ERRORS):
                given, kept = read_record(message.value), post.record
                if not kept.text or digest_of(kept.text) == digest_of(given.text):
                    kept.text, kept.author, kept.url = given.text, given.author, given.url
                    kept.attributes, kept.author_hash = given.attributes, given.author_hash
                    post.is_original = True


def _is_altered(record: Record) -> bool:
    if not record.text or record.author_hash or MASKED in record.text:
        return True
    return any(MASKED in value for value in record.attributes.values()) if record.attributes else False


def fits(post: Standing, value: bytes, limit: int) -> bool:
    return len(post.key) + len(value) + FRAMING_BYTES + REVISION_BYTES <= limit


def now_ms() -> int:
    return int(time.time() * 1000)


def revised_stamp(stamp: Stamp, partition: int, read_to: int, decided: int, analysed: int) -> Stamp:
    if before := stamp.revision:  # whatever the clocks say
        decided = max(decided, before.decided + bool(decided))
        analysed = max(analysed, before.analysed + bool(analysed))
    revision = Revision(partition, read_to % OFFSETS, decided, analysed)
    return replace(stamp, flags=stamp.flags | OUT_OF_TURN, revision=revision)


async def publish_revisions(
    producer: Producer,
    read: OffsetRanges,
    revised: Sequence[tuple[Standing, Record]],
    *,
    decided: int = 0,
    analysed: int = 0,
) -> None:
    """Give the time of a person's decision, or that of a new analysis."""
    if not revised:
        return
    partitions = sorted(read)
    shares: defaultdict[int, list[KeyValue]] = defaultdict(list)
    homes = partitions_of([post.key for post, _ in revised], len(partitions)).tolist()
    for (post, record), home in zip(revised, homes, strict=True):
        stamp = revised_stamp(post.version.stamp, home, read[partitions[home]].stop, decided, analysed)
        shares[home].append((post.key, encode(record), stamp_headers(stamp)))
    await producer.publish_shares(partitions[0].topic, shares)
