import asyncio
import threading
import time
from contextlib import suppress

import pytest
import redis
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from tests.agents.intervals import SHORT_INTERVALS
from tests.store.opinions import by_entity, recount
from worker.agents.aggregate import AggregateConsumer
from worker.agents.runtime import BatchApp
from worker.kafka.clients import connected
from worker.kafka.producer import open_producer
from worker.kafka.topics import ensure_topics
from worker.settings import load_settings
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.reader import read_report


class Running:
    """The aggregate agent on a thread of its own, so that a test can be plain, blocking code."""

    def __init__(self, settings):
        self.aggregator = AggregateConsumer(settings, Store(settings))
        self.error = None
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._run()], daemon=True)
        self._thread.start()

    async def _run(self):
        try:
            await self.aggregator.check_redis()
            app = BatchApp(self._stop)
            app.batch_agent(self.aggregator, self.aggregator.aggregate)
            await app.run()
        except Exception as error:
            self.error = error
        finally:
            await self.aggregator.store.aclose()

    def stop(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(30)
            self._loop.close()


class Site:
    """An opinions topic, its counts, and the aggregators between them."""

    def __init__(self, config):
        self.config = config
        self.settings = load_settings(config)
        self.topic = self.settings.output_topic
        self.sent = []
        self.running = []
        self.create_topic()

    def create_topic(self):
        asyncio.run(ensure_topics(self.settings, [self.topic]))

    def start(self):
        self.running.append(Running(self.settings))
        return self.running[-1]

    def stop(self):
        for each in self.running:
            each.stop()

    def send(self, records, *, counted=True):
        async def send():
            async with open_producer(self.settings) as producer:
                await producer.publish(self.topic, records)

        records = list(records)
        asyncio.run(send())
        if counted:
            self.sent += records

    def admin(self, ask):
        async def run():
            async with connected(AIOKafkaAdminClient, self.settings) as admin:
                return await ask(admin)

        return asyncio.run(run())

    def drop_records_before(self, offset):
        """As retention would, in partition 0."""
        doomed = {TopicPartition(self.topic, 0): RecordsToDelete(offset)}
        self.admin(lambda admin: admin.delete_records(doomed))

    def wait_for_partitions(self, count):
        def leaders():
            [topic] = self.admin(lambda admin: admin.describe_topics([self.topic]))
            return [partition for partition in topic["partitions"] if partition["leader"] >= 0]

        self.wait_until(lambda: len(leaders()) == count)

    def offsets(self):
        base = f"{self.settings.store.prefix}:v1:{{0}}"
        with redis.from_url(self.settings.redis_url, decode_responses=True) as server:
            state = server.hgetall(f"{base}:{server.hget(f'{base}:root', 'live')}:state")
        return [int(value) for field, value in sorted(state.items()) if field.startswith("offset:")]

    def report(self):
        return read_report(self.settings)

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for each in self.running:
                if each.error:
                    raise each.error
            with suppress(Unavailable):
                if condition():
                    return
            time.sleep(0.05)
        assert condition()

    def wait_for_recount(self):
        """Returns once Redis equals the recount of all that was sent."""
        expected = recount(self.sent)
        assert expected
        with suppress(AssertionError):
            self.wait_until(lambda: by_entity(self.report()) == expected)
            return
        assert by_entity(self.report()) == expected


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name, value in SHORT_INTERVALS.items():
        monkeypatch.setattr(name, value)


@pytest.fixture
def make_site(make_config):
    sites = []

    def make(**overrides):
        sites.append(Site(make_config(**overrides)))
        return sites[-1]

    yield make
    for site in sites:
        site.stop()
