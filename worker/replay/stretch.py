"""Which offsets a replay covers, fixed when it starts, and the messages there."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.record.default_records import DefaultRecord

from absa_nn import AbsaError
from worker.replay.options import Bounds
from worker.settings import Settings
from worker.stream.clients import connected
from worker.stream.lean import LeanConsumer
from worker.stream.reading import UNREADABLE, extent, read

Stretches = dict[TopicPartition, range]
Notify = Callable[[str], None]


class Fetched(NamedTuple):
    topic: str
    partition: int
    messages: list[DefaultRecord]


def open_lean_reader(settings: Settings, *, is_strict: bool) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    """In no group, so it commits nothing. Overtaken by retention, a strict one raises; others skip on."""
    reset = "none" if is_strict else "earliest"
    return connected(LeanConsumer, settings, auto_offset_reset=reset, fetch_max_wait_ms=10)


def size(stretches: Stretches) -> int:
    return sum(map(len, stretches.values()))


async def fix_stretches(reader: AIOKafkaConsumer, topic: str, bounds: Bounds, notify: Notify) -> Stretches:
    held = await extent(reader, topic)
    for number in bounds.offsets:
        if number is not None and number >= len(held):
            raise AbsaError(f"{topic} has no partition {number}: it has 0 to {len(held) - 1}")
    recent = await offsets_from(reader, held, bounds.since_ms or 0)
    oldest = await offsets_from(reader, held, 0)
    stretches, cut = {}, []
    for place, offsets in held.items():
        if (wanted := bounds.offsets.get(place.partition, bounds.offsets.get(None))) is None:
            continue
        # Producers set the timestamps, in any order, so no offset can stand for --until.
        stop = min(wanted.stop, offsets.stop)
        first = recent[place].start if bounds.since_ms else offsets.start
        stretches[place] = range(min(max(wanted.start, first), stop), stop)
        # If a message from before --since is still there, retention has not come as far as the range.
        if wanted.start < offsets.start and recent[place].start == oldest[place].start:
            cut.append(f"{place.partition} before offset {offsets.start:,}")
    if cut:
        extent_of_loss = "may have removed" if bounds.since_ms else "has removed"
        notify(f"Retention {extent_of_loss} part of the range: {topic} has lost partition {', '.join(cut)}")
    return stretches


async def offsets_from(reader: AIOKafkaConsumer, held: Stretches, timestamp_ms: int) -> Stretches:
    """Of each partition, what lies from its first message of this time or later."""
    found = await reader.offsets_for_times(dict.fromkeys(held, timestamp_ms))
    return {
        place: range(min(found[place].offset, offsets.stop) if found[place] else offsets.stop, offsets.stop)
        for place, offsets in held.items()
    }


async def earliest_time(reader: AIOKafkaConsumer, stretches: Stretches) -> int:
    """Of the stretches' first messages, in epoch milliseconds."""
    times = [int(time.time() * 1000)]
    for place, offsets in stretches.items():
        async with aclosing(read_stretch(reader, place, offsets, 1, lambda _: None)) as batches:
            times += [message.timestamp for message in await anext(batches, [])]
    return min(times)


async def read_stretch(
    reader: AIOKafkaConsumer, place: TopicPartition, offsets: range, batch_size: int | None, notify: Notify
) -> AsyncGenerator[list[DefaultRecord], None]:
    start, where = offsets.start, f"partition {place.partition} of {place.topic}"
    while start < offsets.stop:
        try:
            async for messages in read(reader, {place: range(start, offsets.stop)}, batch_size):
                start = messages[-1].offset + 1
                yield messages
            return
        except errors.OffsetOutOfRangeError:
            if (first := (await reader.beginning_offsets([place]))[place]) <= start:
                raise AbsaError(f"{where} was cut short or made anew during the replay") from None
            lost = f"offsets {start:,} to {min(first, offsets.stop) - 1:,} of {where}"
            notify(f"Retention has removed part of the range during the replay: {lost}")
            start = first
        except UNREADABLE:
            raise AbsaError(
                f"{where} has a damaged message at or after offset {start}: replay around it with --offsets"
            ) from None
