import asyncio
import json
import threading
import time

import pytest
import redis
from aiokafka.admin import NewPartitions

from tests.services import PASSWORD
from tests.store.opinions import by_entity, opinion_record, recount, traffic
from worker import metrics
from worker.agents import runtime
from worker.agents.aggregate import AggregateConsumer
from worker.kafka import consumer
from worker.kafka.producer import open_producer
from worker.kafka.reader import open_reader
from worker.store.batch import CountBatch
from worker.store.shard import Shard, Stale
from worker.versions import DATELESS, Stamp, stamp_headers

PRAISE = opinion_record([("acme", "positive")])


def test_counts_equal_a_recount_across_a_restart(make_site):
    site = make_site()
    site.send(traffic(1, 15_000, posts=10_000))
    first = site.start()
    site.wait_for_recount()
    first.stop()
    site.send(traffic(2, 2000, posts=12_000))
    site.start()
    site.wait_for_recount()
    report = site.report()
    assert (report.problems, report.behind, report.unreadable) == ([], 0, 0)


def test_shards_spread_over_a_cluster_and_survive_a_nodes_restart(make_site, redis_cluster):
    site = make_site(redis_url=redis_cluster[0].url, store={"shards": 4})
    site.start()
    site.send(traffic(1, 2000, posts=1000))
    site.wait_for_recount()
    for node in redis_cluster:
        with redis.Redis(port=node.port) as server:
            assert server.keys(f"{site.settings.store.prefix}:*:mentions:total")
    redis_cluster[1].kill()
    site.send(traffic(2, 2000, posts=1500))
    redis_cluster[1].start()
    site.wait_for_recount()


def test_counts_over_tls_as_an_acl_user(make_site, secure_redis):
    site = make_site(redis_url=secure_redis.url, redis_password=PASSWORD)
    site.start()
    site.send(traffic(1, 500))
    site.wait_for_recount()


def test_aborted_records_are_not_counted_and_markers_are_no_gap(make_site):
    site = make_site(kafka={"partitions": 1})

    async def transact():
        async with open_producer(site.settings, transactional_id=site.topic) as producer:
            for key, end in [(b"a", "abort"), (b"b", "commit"), (b"c", "abort")]:
                await producer.begin_transaction()
                await producer.publish(site.topic, [(key, PRAISE)])
                await getattr(producer, f"{end}_transaction")()

    asyncio.run(transact())
    site.sent.append((b"b", PRAISE))
    first = site.start()
    site.wait_until(lambda: site.offsets() == [6])
    first.stop()
    site.drop_records_before(6)
    site.start()
    site.send([(b"d", PRAISE)])
    site.wait_for_recount()
    assert site.report().problems == []


def test_foreign_records_are_skipped_and_reported(make_site):
    site = make_site()
    foreign = [
        (b"", PRAISE),
        (b"\xff", PRAISE),
        (b"empty", b""),
        (b"binary", b"\xff\x00"),
        (b"list", b"[]"),
        (b"deep", b'{"x":' + b"[" * 100_000),
        (b"surrogate", opinion_record([("\ud800", "neutral")])),
        (b"not utf-8", PRAISE.replace(b"acme", b"\xc3(")),
        (b"polarity", opinion_record([("acme", "conflict")])),
        (b"version", opinion_record([("acme", "positive")], version=2)),
    ]
    site.send(foreign, counted=False)
    site.send(traffic(1, 200))
    site.start()
    site.wait_for_recount()
    site.wait_until(lambda: site.report().unreadable == len(foreign))


def test_flush_older_snapshot_and_outage_of_redis_are_caught_up_with_no_new_post(make_site, private_redis):
    site = make_site(redis_url=private_redis.url)
    running = site.start()
    site.send(traffic(1, 1000, posts=800))
    site.wait_for_recount()
    with redis.from_url(private_redis.url) as server:
        server.flushall()
        site.wait_for_recount()
        server.save()
    site.send(traffic(2, 1000, posts=800))
    site.wait_for_recount()
    private_redis.restart()  # from the snapshot, as a replica that lagged would be
    site.wait_for_recount()

    private_redis.kill()
    site.send(traffic(3, 1000, posts=800))
    for _ in range(2):  # it stays alive
        now = time.monotonic()
        site.wait_until(lambda now=now: running.aggregator.status.last_progress > now)
    private_redis.start()
    site.wait_for_recount()
    assert site.report().problems == []


def test_outage_of_kafka_is_waited_out(make_site, private_kafka):
    site = make_site(broker=private_kafka.broker)
    site.start()
    site.send(traffic(1, 500, posts=400))
    site.wait_for_recount()
    private_kafka.restart()
    site.send(traffic(2, 500, posts=400))
    site.wait_for_recount()
    assert site.report().problems == []


def test_worker_frozen_past_its_session_cannot_undo_later_edits(make_site, monkeypatch):
    site = make_site(kafka={"partitions": 1}, worker={"session_timeout_s": 2})
    frozen, wake, refused = threading.Event(), threading.Event(), threading.Event()
    apply = Shard.apply

    async def freeze_with_the_first_batch(shard, batch, *state):
        if not batch.posts or frozen.is_set():
            return await apply(shard, batch, *state)
        frozen.set()
        wake.wait(60)  # holds its whole event loop, heartbeats included
        try:
            return await apply(shard, batch, *state)
        except Stale:
            refused.set()
            raise

    monkeypatch.setattr(Shard, "apply", freeze_with_the_first_batch)
    site.send(traffic(1, 500, posts=300))
    site.start()
    site.wait_until(frozen.is_set)
    site.start()
    site.send(traffic(2, 500, posts=300))
    site.wait_for_recount()
    wake.set()
    site.wait_until(refused.is_set)
    assert by_entity(site.report()) == recount(site.sent)


def test_workers_share_the_topic_and_added_partitions_keep_totals_right(make_site):
    site = make_site(kafka={"partitions": 2})
    first = site.start()
    site.start()
    site.send(traffic(1, 2000, posts=1000))
    site.admin(lambda admin: admin.create_partitions({site.topic: NewPartitions(5)}))
    site.wait_for_partitions(5)
    site.send(traffic(2, 2000, posts=1000))
    site.wait_for_recount()
    first.stop()
    site.send(traffic(3, 2000, posts=1000))
    site.wait_for_recount()
    assert site.report().problems == []


@pytest.mark.parametrize("date", [{}, {"date_only": True}], ids=["time", "day"])
def test_an_edit_with_no_date_keeps_the_posts_once_compaction_has_left_only_the_last_record(make_site, date):
    site, now = make_site(kafka={"partitions": 1}), int(time.time())
    day = now // 86_400 * 86_400 - 10 * 86_400
    first, edit = (
        opinion_record([("acme", "positive")], at=day, **date),
        opinion_record([("acme", "negative")], at=now),
    )
    stamps = [stamp_headers(Stamp(now * 1000, 0, turn, flags)) for turn, flags in enumerate([0, DATELESS])]
    site.send([(b"a", first, stamps[0]), (b"a", edit, stamps[1])])
    site.start()
    site.wait_until(lambda: site.offsets() == [3])

    async def read():
        async with open_reader(site.settings) as reader:
            return [
                each async for batch in reader.read(await reader.topic_bounds(site.topic)) for each in batch
            ]

    *_, copy = records = asyncio.run(read())
    whole, compacted = (CountBatch(site.settings.store, now) for _ in range(2))
    whole.add(0, records)
    compacted.add(0, [copy])
    for post in (whole.outcome("a"), compacted.outcome("a")):
        assert (post.labels, post.date) == (b'[["acme",null,"negative"]]', whole.posts["a"].date)
        assert not post.stale_homes
    assert json.loads(copy.value)["created_at"] == time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime(day))


def test_partitions_that_move_keys_between_shards_are_reported(make_site):
    site = make_site(kafka={"partitions": 2}, store={"shards": 2})
    site.start()
    site.send(traffic(1, 100))
    site.wait_for_recount()
    site.admin(lambda admin: admin.create_partitions({site.topic: NewPartitions(3)}))
    site.wait_until(lambda: "does not divide" in str(site.report().problems))


def test_a_batch_that_cannot_be_counted_pauses_visibly_and_is_counted_later(make_site, monkeypatch):
    site = make_site(kafka={"partitions": 1})
    labels = {"topic": site.topic, "partition": "0"}
    monkeypatch.setattr(consumer, "RETRY_PAUSED_S", 0.1)
    with monkeypatch.context() as broken:
        broken.setattr(CountBatch, "add", lambda *_: 1 / 0)
        site.send(traffic(1, 100))
        site.start()
        site.wait_until(lambda: metrics.WORKER.get_sample_value("absa_partition_paused", labels) == 1)
    site.wait_for_recount()
    site.wait_until(lambda: metrics.WORKER.get_sample_value("absa_partition_paused", labels) == 0)


def test_a_stop_reports_the_offsets_to_the_group_for_tools_that_show_lag(make_site):
    site = make_site(kafka={"partitions": 1})
    site.start()
    site.send(traffic(1, 100))
    site.wait_for_recount()
    site.stop()
    offsets = site.admin(lambda admin: admin.list_consumer_group_offsets(site.settings.aggregate_group))
    assert [each.offset for each in offsets.values()] == site.offsets()


def test_a_stop_does_not_wait_for_a_service_that_never_answers(make_site, monkeypatch):
    site, hanging = make_site(), threading.Event()

    async def hang(*_):
        hanging.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(AggregateConsumer, "prepare", hang)
    monkeypatch.setattr(runtime, "STOP_S", 0.1)
    running = site.start()
    assert hanging.wait(60)
    running.stop()  # it raises if the loop is still running
    assert running.error is None
