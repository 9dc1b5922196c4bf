"""Publishing a batch at a time: `producer.send` costs ten times as much a message."""

import asyncio
import random
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from numpy.typing import NDArray

from worker.settings import Settings
from worker.stream.clients import connected

Record = tuple[bytes | None, bytes | None]  # key, value

FRAMING_BYTES = 128  # more than Kafka puts around a lone record's key and value


def open_producer(settings: Settings, **options: Any) -> AbstractAsyncContextManager[AIOKafkaProducer]:
    """A producer for `publish`, whose retries neither double nor reorder messages."""
    defaults = {"enable_idempotence": True, "max_batch_size": settings.kafka.max_message_bytes}
    return connected(AIOKafkaProducer, settings, **defaults | options)


async def publish(producer: AIOKafkaProducer, topic: str, records: Sequence[Record]) -> None:
    """Send each record to its key's partition, in order, and return when the broker has them all.

    The records with no key go to one partition, drawn anew for each call.
    """
    if not records:
        return
    count = len(await producer.partitions_for(topic))
    places = partitions_of([key or b"" for key, _ in records], count)
    keyless = random.randrange(count)
    shares: list[list[Record]] = [[] for _ in range(count)]
    for record, place in zip(records, places.tolist(), strict=True):
        shares[keyless if record[0] is None else place].append(record)
    sends = [publish_to(producer, topic, place, share) for place, share in enumerate(shares) if share]
    for failure in await asyncio.gather(*sends, return_exceptions=True):  # so that none is left running
        if failure:
            raise failure


async def publish_to(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Sequence[Record]
) -> None:
    # Retention goes by this timestamp, so it is the time of sending and never the post's own.
    now = int(time.time() * 1000)
    sent = 0
    while sent < len(records):
        batch = producer.create_batch()
        sent += fill(batch, map(records.__getitem__, range(sent, len(records))), now)
        await (await producer.send_batch(batch, topic, partition=partition))


def fill(batch: BatchBuilder, records: Iterable[Record], timestamp: int) -> int:
    """Return how many fit. An empty batch takes a record of any size."""
    append, count = batch._builder.append, 0  # the compiled one: the public wrapper triples its cost
    no_headers: list[Any] = []
    for key, value in records:
        if append(count, timestamp, key, value, no_headers) is None:
            break
        count += 1
    batch._relative_offset = count
    return count


def partitions_of(keys: Sequence[bytes], count: int) -> NDArray[np.uint32]:
    """As Kafka's default partitioner chooses among `count`."""
    return ((murmur2(keys) & 0x7FFFFFFF) % count).astype(np.uint32)


def murmur2(keys: Sequence[bytes]) -> NDArray[np.uint32]:
    """The hash of Kafka's default partitioner, for all keys at once: aiokafka's takes 5 µs a key."""
    m = np.uint32(0x5BD1E995)
    lengths = np.fromiter(map(len, keys), np.uint32, len(keys))
    whole_words = lengths // 4
    width = int(whole_words.max()) + 1
    words = np.array(keys, f"S{4 * width}").view("<u4").reshape(len(keys), width)  # padded with zeros
    mixed = words * m
    mixed = (mixed ^ (mixed >> 24)) * m
    hashes = lengths ^ np.uint32(0x9747B28C)
    for column in range(width - 1):
        hashes = np.where(column < whole_words, (hashes * m) ^ mixed[:, column], hashes)
    tails = words[np.arange(len(keys)), whole_words]
    hashes = np.where(lengths % 4 > 0, (hashes ^ tails) * m, hashes)
    hashes = (hashes ^ (hashes >> 13)) * m
    return (hashes ^ (hashes >> 15)).astype(np.uint32)
