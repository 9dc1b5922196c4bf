import asyncio
import json
import os
import signal

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewPartitions

from tests.agents.site import ids, post, posts, probe, wait_for_log


@pytest.mark.parametrize("step", ["send_records", "send_dead_letters", "send_offset", "end"])
def test_a_kill_after_any_step_of_the_commit_loses_and_doubles_nothing(make_site, step):
    site = make_site(worker={"batch_size": 50, "session_timeout_s": 1.5})
    site.send([b"not json", *posts(0, 300)])
    doomed = site.start_worker(step, "SIGKILL")
    assert doomed.wait(60) == -signal.SIGKILL
    assert site.read(site.settings.output_topic, "read_uncommitted")
    assert bool(site.records()) == (step == "end")

    site.start_worker()
    site.send([post(300)])
    site.workers[-1].wait_until(lambda: "p300" in site.record_ids(), 60)
    assert site.record_ids() == ids(0, 301)
    assert len(site.letters()) == 1


def test_a_worker_frozen_past_its_session_is_fenced_and_rejoins(make_site):
    site = make_site(worker={"session_timeout_s": 1.5})
    site.send(posts(0, 100))
    frozen = site.start_worker("send_offset", "SIGSTOP")
    wait_for_log(frozen, "signalling")
    heir = site.start_worker()
    site.wait_for_records(100)

    os.kill(frozen.pid, signal.SIGCONT)
    wait_for_log(frozen, "taken over by another worker")
    assert heir.stop() == 0
    site.send(posts(100, 200))
    frozen.wait_until(lambda: "p199" in site.record_ids(), 60)
    assert site.record_ids() == ids(0, 200)


def test_workers_that_join_and_leave_and_added_partitions_leave_counts_right(make_site):
    site = make_site(partitions=2, worker={"batch_size": 20})
    first = site.start_worker()
    site.send(posts(0, 1000))
    second = site.start_worker()
    second.wait_until(lambda: probe(second, "/readyz")["partitions"])
    more = {site.input: NewPartitions(3), site.settings.output_topic: NewPartitions(3)}
    site.admin(lambda admin: admin.create_partitions(more))
    site.send(posts(1000, 2000))
    assert first.stop() == 0
    site.send(posts(2000, 2100), partition=2)
    site.wait_for_mentions(2100)
    assert site.record_ids() == ids(0, 2100)


def test_aborted_input_is_never_analysed_and_leaves_no_lag(make_site, name):
    site = make_site()

    async def send_in_transactions():
        async with AIOKafkaProducer(bootstrap_servers=site.broker, transactional_id=name) as producer:
            for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
                await producer.begin_transaction()
                await producer.send_and_wait(site.input, post(number))
                await end()

    asyncio.run(send_in_transactions())
    worker = site.start_worker()
    worker.wait_until(lambda: json.loads(site.absa("status", "--json").stdout)[0]["offset"] == 8, 60)
    assert site.record_ids() == ["p0", "p2"]


def test_a_kafka_outage_is_waited_out(make_site, private_kafka):
    site = make_site(partitions=2, broker=private_kafka.broker, worker={"batch_size": 10})
    site.send(posts(0, 5000))
    worker = site.start_worker()
    worker.wait_until(lambda: probe(worker, "/healthz")["published"])
    private_kafka.kill()
    wait_for_log(worker, "Out of the group: cannot reach Kafka")
    assert (probe(worker, "/healthz")["status"], probe(worker, "/readyz")["status"]) == (200, 503)

    private_kafka.start()
    site.send(posts(5000, 5100))
    site.wait_for_mentions(5100)
    assert site.record_ids() == ids(0, 5100)
    assert "Traceback" not in worker.log.read_text()

    private_kafka.kill()
    assert worker.stop() == 0


def test_analysis_goes_on_while_redis_is_down(make_site, private_redis):
    site = make_site(redis_url=private_redis.url)
    private_redis.kill()
    site.start_worker()
    site.send(posts(0, 10))
    site.wait_for_records(10)
    private_redis.start()
    site.wait_for_mentions(10)


def test_a_backlog_that_shares_transactions_gives_each_post_once(make_site):
    site = make_site()
    site.send(posts(0, 15_000))
    site.start_worker()
    site.wait_for_mentions(15_000)
    assert site.record_ids() == ids(0, 15_000)
