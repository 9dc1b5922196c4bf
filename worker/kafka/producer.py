"""Publishing a batch at a time: `producer.send` costs ten times as much a message."""

import asyncio
import random
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer
from numpy.typing import NDArray

from absa_nn.ragged import Indices
from worker.kafka.clients import connected
from worker.kafka.internals import Packed, add_to_transaction
from worker.kafka.messages import KeyValue, TopicPartition
from worker.kafka.packing import Columns, RecordBatch, pack
from worker.settings import Settings

REQUEST_BYTES = 1_000_000  # Event Hubs hangs up at 1,046,528


class Producer(AIOKafkaProducer):  # type: ignore[misc]
    def __init__(self, max_batch_size: int, **options: Any) -> None:
        super().__init__(max_batch_size=max_batch_size, **options)
        self._batch_bytes = max_batch_size
        self._bytes_under_way = 0
        self._delivered = asyncio.Event()

    async def publish(self, topic: str, messages: Sequence[KeyValue] | Columns) -> None:
        """Send each message to its key's partition, in order, and return when the broker has them all.

        Those with no key go to one partition, drawn anew for each call.
        """
        if not messages:
            return
        columns = messages if isinstance(messages, Columns) else Columns.of(messages)
        count = len(await self.partitions_for(topic))
        partitions = partitions_of([key or b"" for key in columns.keys], count).astype(np.int64)
        if keyless := [at for at, key in enumerate(columns.keys) if key is None]:
            partitions[keyless] = random.randrange(count)
        await self._publish(topic, columns, partitions)

    async def publish_shares(self, topic: str, shares: Mapping[int, Sequence[KeyValue]]) -> None:
        """To all these partitions at once."""
        if messages := [message for share in shares.values() for message in share]:
            partitions = np.repeat(list(shares), list(map(len, shares.values())))
            await self._publish(topic, Columns.of(messages), partitions)

    async def publish_to(self, topic: str, partition: int, messages: Sequence[KeyValue]) -> None:
        await self.publish_shares(topic, {partition: messages})

    async def _publish(self, topic: str, messages: Columns, partitions: Indices) -> None:
        # Retention goes by this timestamp, so it is the time of sending and never the post's own.
        now = int(time.time() * 1000)

        async def send(batches: list[RecordBatch]) -> None:
            for batch in batches:
                await self._deliver(Packed(batch, now, self), topic)

        sends = []
        for partition, batches in groupby(
            pack(messages, partitions, self._batch_bytes), attrgetter("partition")
        ):
            add_to_transaction(self, TopicPartition(topic, partition))  # all in one request
            sends.append(send(list(batches)))
        for failure in await asyncio.gather(*sends, return_exceptions=True):  # so that none is left running
            if failure:
                raise failure

    async def _deliver(self, packed: Packed, topic: str) -> None:
        """aiokafka puts all the batches that wait for a broker in one request, of any size."""
        size = packed.batch.size
        while self._bytes_under_way and self._bytes_under_way + size > REQUEST_BYTES:
            self._delivered.clear()
            await self._delivered.wait()
        self._bytes_under_way += size
        try:
            await (await self.send_batch(packed, topic, partition=packed.batch.partition))
        finally:
            self._bytes_under_way -= size
            self._delivered.set()


def open_producer(settings: Settings, **options: Any) -> AbstractAsyncContextManager[Producer]:
    """One whose retries neither double nor reorder messages."""
    defaults = {"enable_idempotence": True, "max_batch_size": settings.kafka.max_message_bytes}
    return connected(Producer, settings, **defaults | options)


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
