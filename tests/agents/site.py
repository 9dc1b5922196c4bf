"""One test's topics and workers, seen from outside through plain aiokafka."""

import asyncio
import json
import sys
import urllib.error
import urllib.request
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from tests.services import call_absa, run_absa
from worker.kafka.clients import client_options
from worker.kafka.topics import ensure_topics
from worker.local.stack import Process
from worker.local.stack.launch import environment
from worker.local.stack.process import LOOPBACK, free_ports
from worker.settings import load_settings
from worker.store.connection import Unavailable
from worker.store.reader import read_report

LAUNCHER = Path(__file__).with_name("launcher.py")
IN_PROCESS = {"dead-letters", "rebuild", "report", "send", "status"}  # they leave nothing behind in a process


def post(number, text="fine", **fields):
    return json.dumps({"id": f"p{number}", "text": text, "entity": "acme", **fields}).encode()


def posts(start, stop):
    return [post(number) for number in range(start, stop)]


def ids(start, stop):
    return sorted(f"p{number}" for number in range(start, stop))


class Site:
    def __init__(self, config, running, broker=None):
        self.config = config
        self.settings = load_settings(config)
        self.broker = broker or self.settings.broker
        self.connection = {"bootstrap_servers": broker} if broker else client_options(self.settings)
        self.input = self.settings.inputs[0].topic
        self.running = running
        self.workers = []

    def create_topics(self):
        asyncio.run(ensure_topics(self.settings))

    def start_worker(self, *fault, env=None):
        [port] = free_ports(1)
        log = self.config.with_suffix(f".{len(self.workers)}.log")
        command = [sys.executable, "-P", LAUNCHER, self.config, *fault]
        worker = Process("worker", command, log, environment({"ABSA_WORKER_PORT": port, **(env or {})}))
        worker.port = port
        self.workers.append(self.running.enter_context(worker))
        self.running.callback(lambda: print(f"{log.name}:\n{log.read_text()[-4000:]}"))  # shown on a failure
        return worker

    def absa(self, *arguments, **options):
        run = call_absa if arguments[0] in IN_PROCESS else run_absa
        return run(*arguments, "--config", self.config, **options)

    def admin(self, action):
        async def act():
            admin = AIOKafkaAdminClient(**self.connection)
            await admin.start()
            try:
                return await action(admin)
            finally:
                await admin.close()

        return asyncio.run(act())

    def send(self, values, topic=None, partition=None, **fields):
        async def send_all():
            options = {"max_batch_size": 900_000, "linger_ms": 20, "enable_idempotence": True}
            async with AIOKafkaProducer(**self.connection, **options) as producer:
                sends = [
                    await producer.send(topic or self.input, v, partition=partition, **fields) for v in values
                ]
                await asyncio.gather(*sends)

        asyncio.run(send_all())

    def read(self, topic, isolation="read_committed"):
        async def read_all():
            options = {"isolation_level": isolation, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
            async with AIOKafkaConsumer(topic, **self.connection, **options) as consumer:
                partitions = [
                    TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)
                ]
                messages = []
                for partition, end in (await consumer.end_offsets(partitions)).items():
                    while await consumer.position(partition) < end:
                        for batch in (await consumer.getmany(timeout_ms=20)).values():
                            messages += batch
                return messages

        return asyncio.run(read_all())

    def records(self):
        return [
            json.loads(message.value) for message in self.read(self.settings.output_topic) if message.value
        ]

    def record_ids(self):
        return sorted(record["id"] for record in self.records())

    def letters(self):
        messages = self.read(self.settings.dead_letter_topic)
        return [json.loads(message.value) for message in messages if message.value]

    def wait_for_records(self, count):
        self.workers[-1].wait_until(lambda: len(self.records()) >= count, 60)

    def wait_for_mentions(self, count):
        def counted():
            try:
                entities = read_report(self.settings).entities
            except Unavailable:
                return False
            return sum(sum(entity["mentions"].values()) for entity in entities) == count

        self.workers[-1].wait_until(counted, 60)


def probe(worker, path):
    try:
        response = urllib.request.urlopen(f"http://{LOOPBACK}:{worker.port}{path}", timeout=60)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return {"status": response.status, **json.load(response)}


def wait_for_log(worker, words):
    worker.wait_until(lambda: words in worker.log.read_text(), 60)
