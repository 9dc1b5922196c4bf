"""What an archive holds, in the form that `tests.store.opinions.recount` gives."""

import asyncio
import time

from aiokafka import AIOKafkaProducer

from tests.store.opinions import tally
from worker.store.archive.writer import Writer


def put(archive, records, stream=1, first=0, timestamp=None, writer=None):
    writer = writer or Writer(archive)
    batch, timestamp = writer.new_batch(), timestamp or int(time.time() * 1000)
    batch.add(stream, [(key, value, first + n, timestamp) for n, (key, value) in enumerate(records)])
    writer.write(batch)


def counted(archive):
    sql = "SELECT entity, polarity, aspects, aspect_polarities FROM posts FINAL WHERE entity != ''"
    return tally(
        {
            "entities": [{"name": entity, "polarity": polarity}],
            "opinions": [
                {"entity": entity, "aspect": aspect, "polarity": sign}
                for aspect, sign in zip(aspects, signs, strict=True)
            ],
        }
        for entity, polarity, aspects, signs in archive.query(sql)
    )


def texts(archive):
    return dict(archive.query("SELECT key, text FROM posts FINAL WHERE is_first"))


def publish(settings, records, partition=None):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=settings.broker, linger_ms=5) as producer:
            topic = settings.output_topic
            sent = [await producer.send(topic, value, key, partition) for key, value in records]
            await asyncio.gather(*sent)

    asyncio.run(send())
