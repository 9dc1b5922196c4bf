"""Counts in real Redis, alerters that look at them, and a webhook on loopback."""

import asyncio
import itertools
import json
import threading
import time
import uuid
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiokafka import AIOKafkaProducer

from tests.store.opinions import Record, opinion_record
from worker.agents.alerts import Alerter
from worker.alerts.store import AlertStore
from worker.kafka.topics import ensure_topics
from worker.settings import Settings
from worker.store.batch import CountBatch
from worker.store.generations import Store


class Scene:
    def __init__(self, settings, store, producer):
        self.settings, self.store, self.producer = settings, store, producer
        self.now = time.time() // 60 * 60
        self.alerter = Alerter(settings, store)
        self._numbers = itertools.count()

    async def apply(self, records):
        """Into Redis, and onto the opinions topic if examples are wanted from it."""
        now, shards = int(time.time() * 1000), self.settings.store.shards
        for number in range(shards):
            if self.producer:
                topic, share = self.settings.output_topic, records[number::shards]
                await asyncio.gather(*[await self.producer.send(topic, v, k, number, now) for k, v in share])
            batch = CountBatch(self.settings.store, time.time())
            batch.add(number, [Record(*each, now) for each in records[number::shards]])
            await (await self.store.live(number)).apply(batch, {}, {"x": "1"})

    async def post(self, entity, minutes_ago, each, aspect="SERVICE", polarity="negative", **fields):
        """`each` posts in each of these minutes. Gives their keys."""
        said = [(entity, polarity)], [(entity, aspect, polarity)]
        records = [
            (b"t/%d" % (n := next(self._numbers)), opinion_record(*said, at, **{"text": f"No. {n}"} | fields))
            for at in [self.now - 60 * ago for ago in minutes_ago] * each
        ]
        await self.apply(records)
        return [key for key, _ in records]

    async def calm(self, entity, each=2):
        await self.post(entity, range(1, 130), each)

    async def spike(self, entity, **fields):
        return await self.post(entity, range(1, 6), 8, **fields)

    async def check(self, minutes_later=0):
        await self.alerter.check(self.now + 60 * minutes_later)
        return await self.alerts()

    async def alerts(self):
        return (await AlertStore(self.store).find(limit=200)).items


@asynccontextmanager
async def scene_at(url, store=None, quoting=None, **values):
    """`quoting` is a broker. Without one, alerts have no examples."""
    name = f"test-{uuid.uuid4().hex}"
    values |= {"broker": quoting} if quoting else {"alerts": values.get("alerts", {}) | {"examples": 0}}
    settings = Settings(redis_url=url, output_topic=name, store={"prefix": name} | (store or {}), **values)
    async with AsyncExitStack() as on_exit:
        producer = None
        if quoting:
            await ensure_topics(settings, [name])
            producer = await on_exit.enter_async_context(AIOKafkaProducer(bootstrap_servers=quoting))
        yield Scene(settings, await on_exit.enter_async_context(aclosing(Store(settings))), producer)


@contextmanager
def webhook(*statuses):
    """Gives its URL, and the requests so far. It answers with these statuses, and then with 200."""
    answers, received = list(statuses), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append({"body": body, "key": self.headers["Idempotency-Key"], "at": time.monotonic()})
            self.send_response(status := answers.pop(0) if answers else 200)
            self.send_header("Location", "/elsewhere")
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/services/hunter2", received
        finally:
            server.shutdown()
