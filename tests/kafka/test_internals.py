"""Each fails when aiokafka changes what worker/kafka/internals.py relies on, or no longer needs it."""

import ast
import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from aiokafka import errors
from aiokafka.consumer.fetcher import PartitionRecords

import worker
from worker.kafka import internals
from worker.kafka.admin import open_admin
from worker.kafka.clients import being_closed, close
from worker.kafka.messages import TopicPartition
from worker.kafka.producer import open_producer
from worker.kafka.reader import open_reader
from worker.kafka.topics import ensure_topics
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


def test_aiokafka_still_raises_at_an_empty_marker_and_our_method_replaces_the_one_that_it_calls():
    unpatched = (
        "import aiokafka.consumer.fetcher as f; f.PartitionRecords._contains_abort_marker(0, iter([]))"
    )
    done = subprocess.run([sys.executable, "-c", unpatched], capture_output=True, text=True)
    assert "Control batch did not contain any records" in done.stderr
    assert "_contains_abort_marker" in PartitionRecords._unpack_records.__code__.co_names
    assert PartitionRecords._contains_abort_marker(None, iter([])) is False


def test_our_own_requests_tell_a_topics_id_and_a_pending_offset(make_config, name):
    settings, topic = settings_with_topic(make_config)
    partition = TopicPartition(topic, 0)

    async def ask():
        async with open_admin(settings) as admin, open_producer(settings, transactional_id=name) as producer:
            assert len((await admin.topic(topic)).id) == 32
            async with producer.transaction():
                await producer.send_offsets_to_transaction({partition: 0}, name)
                assert await admin.has_pending_offset(name, partition)
            assert not await admin.has_pending_offset(f"{name}-other", partition)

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
                await asyncio.wait_for(sending, 10)
            await asyncio.wait_for(asyncio.gather(*being_closed), 30)

    asyncio.run(give_up())
