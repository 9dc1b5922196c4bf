import asyncio
import random

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.stream.site import ids, posts
from worker.stream.clients import connected
from worker.stream.lean import LeanConsumer
from worker.stream.publish import open_producer, publish


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_it_reads_what_the_stock_consumer_does_from_any_offset_in_any_steps(make_site, name, compression):
    site, draw = make_site(), random.Random(0)
    partition = TopicPartition(site.input, 0)

    async def read(consumer, start, end, step):
        consumer.seek(partition, start)
        seen = []
        while await consumer.position(partition) < end:
            fetched = (await consumer.getmany(timeout_ms=100, max_records=step)).get(partition, [])
            assert len(fetched) <= (step or end)
            seen += [(each.offset, each.timestamp, each.key, each.value) for each in fetched]
        assert await consumer.position(partition) == end
        return seen

    async def compare():
        options = {"transactional_id": name, "compression_type": compression, "retry_backoff_ms": 10}
        committed = 0
        async with open_producer(site.settings, **options) as producer:
            for commits in (False, True, True, False, False, True, False):
                await producer.begin_transaction()
                for size in (draw.randrange(1, 9), draw.randrange(1, 9)):
                    records = [(b"key", draw.choice([None, draw.randbytes(5)])) for _ in range(size)]
                    await publish(producer, site.input, records)
                    committed += size * commits
                await (producer.commit_transaction() if commits else producer.abort_transaction())
            await producer.begin_transaction()  # its first write waits for the last marker
            await publish(producer, site.input, [(b"open", b"")])
            quick = {"fetch_max_wait_ms": 5}
            async with (
                connected(LeanConsumer, site.settings, **quick) as lean,
                connected(
                    AIOKafkaConsumer, site.settings, isolation_level="read_committed", **quick
                ) as stock,
            ):
                lean.assign([partition])
                stock.assign([partition])
                end = (await stock.end_offsets([partition]))[partition]
                whole = await read(stock, 0, end, None)
                assert len(whole) == committed
                for start in range(end):
                    step = draw.choice([None, 1, 2, 5])
                    assert await read(lean, start, end, step) == [each for each in whole if each[0] >= start]

    asyncio.run(compare())


def test_a_backlog_that_shares_transactions_gives_each_post_once(make_site):
    site = make_site(store={"max_posts": 0})
    site.send(posts(0, 15_000))
    site.start_worker()
    site.wait_for_mentions(15_000)
    assert site.record_ids() == ids(0, 15_000)
