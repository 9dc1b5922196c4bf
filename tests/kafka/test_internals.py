"""Each fails when aiokafka changes what worker/kafka/internals.py relies on, or no longer needs it."""

import ast
import asyncio
import re
import socket
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, errors
from aiokafka.cluster import ClusterMetadata
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.structs import BrokerMetadata

import worker
from worker.kafka import internals
from worker.kafka.admin import open_admin
from worker.kafka.clients import being_closed, close
from worker.kafka.messages import TopicPartition
from worker.kafka.producer import open_producer
from worker.kafka.reader import open_reader
from worker.kafka.topics import ensure_topics
from worker.local.stack.process import LOOPBACK, free_ports
from worker.settings import load_settings


def settings_with_topic(make_config, **overrides):
    settings = load_settings(make_config(kafka={"partitions": 1}, **overrides))
    asyncio.run(ensure_topics(settings, [settings.output_topic]))
    return settings, settings.output_topic


def test_no_other_file_of_the_kafka_layer_reaches_into_a_private_name():
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in Path(worker.__file__).with_name("kafka").glob("*.py")
        if path.name != "internals.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.startswith("__")
        and ast.unparse(node.value) != "self"
    ]
    assert found == []


def test_these_are_all_the_private_names_and_each_has_a_test_below():
    names = set(re.findall(r"\.(_[a-z_]*[a-z])\b", Path(internals.__file__).read_text()))
    ours = {"_first_broker", "_unpack"}
    assert names - ours == {
        "_client",
        "_coordinator",
        "_get_conn",
        "_txn_manager",
        "_fetch_task",
        "_closed",
        "_relative_offset",
        "_message_accumulator",
        "_pending_batches",
        # Tested in test_unpacking.py, and by every read.
        *(
            "_fetcher",
            "_records",
            "_records_iterator",
            "_partition_records",
            "_topic_partition",
            "_assignment",
        ),
        *("_isolation_level", "_aborted_producers", "_consume_aborted_up_to", "_contains_abort_marker"),
    }


def test_our_clients_create_no_topic_by_asking_for_it_and_the_others_in_the_process_still_do(
    make_config, name
):
    settings = load_settings(make_config())

    async def ask():
        async with (
            open_admin(settings) as admin,
            open_reader(settings) as reader,
            open_producer(settings) as producer,
        ):
            await admin.describe_topics([f"{name}-admin"])
            for kind, owner in {"reader": reader, "producer": producer}.items():
                assert await internals.client_of(owner).add_topic(f"{name}-{kind}")
            async with AIOKafkaConsumer(f"{name}-other", bootstrap_servers=settings.broker):
                pass  # it has waited for its topic, which was asked for last
            return [topic for topic in await admin.list_topics() if topic.startswith(name)]

    assert asyncio.run(ask()) == [f"{name}-other"]


def test_brokers_that_are_listed_but_dead_fail_no_request(make_config, broker, monkeypatch):
    dead = {100 + n: BrokerMetadata(100 + n, LOOPBACK, port, None) for n, port in enumerate(free_ports(9))}
    listed, described = ClusterMetadata.brokers, ClusterMetadata.broker_metadata
    monkeypatch.setattr(ClusterMetadata, "brokers", lambda self: listed(self) | set(dead.values()))
    monkeypatch.setattr(ClusterMetadata, "broker_metadata", lambda self, n: dead.get(n) or described(self, n))

    async def ask():
        async with open_admin(settings) as admin:
            assert "retention.ms" in await admin.configs(topic)
            assert await admin.may_join(settings.group)
            assert await admin.count_members(settings.group) == 0
            [progress] = (await admin.progress(settings.group, [TopicPartition(topic, 0)])).values()
            assert progress.offset is None

    with socket.create_server((LOOPBACK, 0)) as silent:  # as a machine that is gone
        first = f"{LOOPBACK}:{silent.getsockname()[1]}"
        settings, topic = settings_with_topic(make_config, broker=f"{first},{broker}")
        asyncio.run(ask())


def test_no_request_is_larger_than_event_hubs_takes(make_config, monkeypatch):
    settings, sizes, send = load_settings(make_config()), [], internals.Connection.send

    def measuring(self, request, **options):
        if isinstance(request, ProduceRequest):
            sizes.append(len(request.prepare({request.API_KEY: (3, 7)}).encode()))
        return send(self, request, **options)

    async def publish():
        await ensure_topics(settings, [settings.output_topic])
        async with open_producer(settings) as producer:
            await producer.publish(settings.output_topic, [(b"%d" % n, bytes(1000)) for n in range(5000)])

    monkeypatch.setattr(internals.Connection, "send", measuring)
    asyncio.run(publish())
    assert sum(sizes) > 5_000_000 and max(sizes) < 1_040_000


def test_our_own_requests_tell_a_topics_id_and_a_pending_offset(make_config, name):
    settings, topic = settings_with_topic(make_config)
    partition = TopicPartition(topic, 0)

    async def ask():
        async with open_admin(settings) as admin, open_producer(settings, transactional_id=name) as producer:
            assert len((await admin.topic(topic)).id) == 32
            async with producer.transaction():
                await producer.send_offsets_to_transaction({partition: 0}, name)
                assert await admin.with_pending_offset(name, [partition]) == [partition]
            assert not await admin.with_pending_offset(f"{name}-other", [partition])

    asyncio.run(ask())


def test_an_abort_reaches_a_partition_that_was_added_and_not_written_to(make_config, name):
    settings, topic = settings_with_topic(make_config)
    partition = TopicPartition(topic, 0)

    async def abort():
        async with (
            open_producer(settings, transactional_id=name) as producer,
            open_reader(settings) as reader,
        ):
            await producer.partitions_for(topic)
            await producer.begin_transaction()
            internals.add_to_transaction(producer, partition)
            await producer.send_offsets_to_transaction({partition: 0}, name)
            await producer.abort_transaction()
            reader.start_at({partition: 0})
            assert await reader.read_on(partition) == ([], 1)  # its marker

    asyncio.run(abort())


def test_a_reader_that_is_closed_just_after_an_assignment_leaves_nothing_running(make_config):
    settings, topic = settings_with_topic(make_config)

    async def close_early():
        async with open_reader(settings) as reader:
            await reader.topic_bounds(topic)
            reader.start_at({TopicPartition(topic, 0): 0})
        await asyncio.wait_for(asyncio.gather(*being_closed), 30)
        assert reader._fetcher._fetch_task.done()

    asyncio.run(close_early())


def test_a_producer_that_is_closed_in_an_outage_gives_up_what_it_has_not_sent(make_config, private_kafka):
    settings, topic = settings_with_topic(make_config, broker=private_kafka.broker)

    async def give_up():
        async with open_producer(settings) as producer:
            await producer.publish(topic, [(b"key", b"first")])
            private_kafka.kill()
            sending = asyncio.create_task(producer.publish(topic, [(b"key", b"second")]))
            await asyncio.sleep(0.5)  # it fails, and is tried again
            await close(producer)
            with pytest.raises(errors.ProducerClosed):
                await asyncio.wait_for(sending, 30)
            await asyncio.wait_for(asyncio.gather(*being_closed), 30)

    asyncio.run(give_up())


def test_ranges_and_single_offsets_of_several_partitions_are_read_together(make_config):
    settings = load_settings(make_config(kafka={"partitions": 4}))
    topic = settings.output_topic
    offsets = [range(10, 190), {199, 0, 77}, range(50, 50), range(3)]
    wanted = {TopicPartition(topic, number): each for number, each in enumerate(offsets)}

    async def read():
        await ensure_topics(settings, [topic])
        async with open_producer(settings, max_batch_size=1000) as producer:
            await producer.publish_shares(topic, dict.fromkeys(range(4), [(b"key", b"x" * 100)] * 200))
        async with open_reader(settings, max_partition_fetch_bytes=2000) as reader:
            assert (await reader.has_topic(topic), await reader.has_topic(f"{topic}-not")) == (True, False)
            return [message async for batch in reader.read(wanted, 7) for message in batch]

    found = asyncio.run(read())
    assert [[each.offset for each in found if each.partition == n] for n in range(4)] == [
        *map(sorted, offsets)
    ]
