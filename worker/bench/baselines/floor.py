"""The least that exactly-once costs: bare aiokafka copies each fetched batch, unread, in a transaction."""

import asyncio
import sys
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord

from worker.settings import Settings, load_settings


async def copy(settings: Settings) -> None:
    consumer = AIOKafkaConsumer(
        settings.inputs[0].topic,
        bootstrap_servers=settings.broker,
        group_id=settings.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=settings.broker,
        transactional_id=settings.group,
        max_batch_size=settings.kafka.max_message_bytes,
    )
    async with consumer, producer:
        while True:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=settings.worker.batch_size)
            for partition, messages in fetched.items():
                async with producer.transaction():
                    await send(producer, settings.output_topic, messages)
                    offsets = {partition: messages[-1].offset + 1}
                    await producer.send_offsets_to_transaction(offsets, settings.group)


async def send(producer: AIOKafkaProducer, topic: str, messages: list[ConsumerRecord]) -> None:
    batch, partition = producer.create_batch(), messages[0].partition
    for message in messages:
        while batch.append(timestamp=message.timestamp, key=message.key, value=message.value) is None:
            await producer.send_batch(batch, topic, partition=partition)
            batch = producer.create_batch()
    await producer.send_batch(batch, topic, partition=partition)


if __name__ == "__main__":
    asyncio.run(copy(load_settings(Path(sys.argv[1]))))
