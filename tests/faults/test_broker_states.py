"""Rare states in which a fault can leave the broker, each made on purpose."""

import os
import signal
import time
from contextlib import ExitStack

import pytest
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.agents.site import Site, ids, post, posts, wait_for_log
from worker.local.stack import Kafka

EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": "100",
    "delete.retention.ms": "0",
    "min.cleanable.dirty.ratio": "0",
}


@pytest.fixture
def kafka(tmp_path):
    with Kafka(tmp_path / "kafka", properties={"log.cleaner.backoff.ms": 100}) as kafka:
        yield kafka


@pytest.fixture
def site(kafka, make_config):
    config = make_config(broker=kafka.broker, kafka={"partitions": 2})
    with ExitStack() as running:
        yield Site(config, running)


def segments(kafka, topic):
    return sorted(kafka.log.with_name("data").glob(f"{topic}-0/*.log"))


def test_a_transaction_that_the_broker_forgets_and_leaves_open_doubles_nothing(site, kafka):
    def states():
        return segments(kafka, "__transaction_state")

    site.create_topics()
    doomed = site.start_worker("send_offset", "SIGKILL")
    wait_for_log(doomed, "Joined the group")
    # Once the coordinator's log has each partition's producer, and the three states of their first commit.
    doomed.wait_until(lambda: any(log.read_bytes().count(site.input.encode()) >= 5 for log in states()))
    [state] = states()
    size = state.stat().st_size
    site.send([b"not json", *posts(0, 20)], partition=0)
    assert doomed.wait(120) == -signal.SIGKILL
    kafka.kill()
    os.truncate(state, size)  # what KAFKA-20734 comes to: the partitions wait for markers, and none is due
    kafka.start()

    site.send([post(20)], partition=0)
    heir = site.start_worker()
    heir.wait_until(lambda: "p20" in site.record_ids())
    assert site.record_ids() == ids(0, 21)
    assert len(site.letters()) == 1


def test_a_marker_that_compaction_has_emptied_stops_neither_analysis_nor_counting(site, kafka):
    client = {"bootstrap.servers": kafka.broker, "log_level": 0}
    topics = [site.input, site.settings.output_topic]
    admin = AdminClient(client)
    for created in admin.create_topics([NewTopic(t, 1, config=EAGER_COMPACTION) for t in topics]).values():
        created.result()
    killed, heir = (Producer(client | {"transactional.id": "killed"}) for _ in range(2))
    killed.init_transactions()
    killed.begin_transaction()
    for topic in topics:
        killed.produce(topic, b"aborted", b"key")
    killed.flush()
    heir.init_transactions()

    plain = Producer(client)

    def compact_further():
        for topic in topics:
            plain.produce(topic, None, b"key")  # closes a segment
        plain.flush()
        time.sleep(0.2)
        return all(has_empty_marker(segments(kafka, topic)[0]) for topic in topics)

    kafka.wait_until(compact_further)
    site.send([post(0)], key=b"p0")
    site.start_worker()
    site.wait_for_mentions(1)


def has_empty_marker(segment):
    batches = iter(MemoryRecords(segment.read_bytes()).next_batch, None)
    return any(batch.is_control_batch and not list(batch) for batch in batches)
