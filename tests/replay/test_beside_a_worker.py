"""A replay gives what the live worker gave, and leaves it alone."""

import asyncio
import json

import redis

from tests.agents.site import post
from worker.analysis.pipeline import Pipeline
from worker.local.demo import SAMPLE_POSTS, SAMPLE_WATCHLIST
from worker.local.stack.backlog import open_backlog, wait_for
from worker.replay.options import under_prefix
from worker.settings import read_toml
from worker.store.connection import Unavailable
from worker.store.reader import read_report
from worker.store.shard import Shard


def settle(site):
    async def wait():
        async with open_backlog(site.settings) as backlog:
            await wait_for(backlog.is_clear, *site.workers)

    asyncio.run(wait())


def live_state(site):
    settings = site.settings
    with redis.from_url(settings.redis_url) as server:
        read = {b"hash": server.hgetall, b"zset": lambda key: server.zrange(key, 0, -1, withscores=True)}
        keys = {
            key: read[server.type(key)](key) for key in server.scan_iter(f"{settings.store.prefix}:*", 10_000)
        }
    topics = site.input, settings.output_topic, settings.dead_letter_topic
    messages = [{(m.partition, m.offset) for m in site.read(topic, "read_uncommitted")} for topic in topics]
    return keys, messages, site.admin(lambda admin: admin.list_consumer_group_offsets(settings.group))


def test_replay_equals_the_live_results_every_time_and_leaves_them_as_they_were(
    make_site, start_absa, name, tmp_path
):
    site = make_site(**read_toml(SAMPLE_WATCHLIST), store={"shards": 2}, alerts={"enabled": False})
    site.workers.append(start_absa("worker", "--config", site.config))
    for file in SAMPLE_POSTS:
        site.run("send", file, "--topic", site.input)
    edits = [post(1, "Awful."), post(1, "Wonderful."), post(2), b'{"id": "p2", "deleted": true}']
    site.send([*edits, b'{"text": "No id."}', b"not json"], partition=0)
    settle(site)
    before, out, copy = live_state(site), tmp_path / "records.jsonl", f"{name}-copy"

    summary = site.replay("--out", out, "--out-topic", copy, "--prefix", copy, "--against", "published")
    published = {(m.partition, m.key, m.value) for m in site.read(site.settings.output_topic)}
    assert {(m.partition, m.key, m.value) for m in site.read(copy)} == published
    assert sorted(out.read_bytes().splitlines()) == sorted(value for _, _, value in published if value)
    assert [summary[count] for count in ("messages", "records", "deletions", "refused")] == [66, 64, 1, 1]
    assert summary["published_by"] == {summary["model"]: 62}
    assert summary["comparison"]["identical_posts"] == 100

    # Again, in other batches. The counts are replaced, not added to.
    site.config.write_text(site.config.read_text() + "\n[worker]\nbatch_size = 7\n")
    first = out.read_bytes()
    assert site.replay("--out", out, "--prefix", copy, "--against", "published") == summary
    assert out.read_bytes() == first
    assert read_report(under_prefix(site.settings, copy)) == read_report(site.settings)
    assert live_state(site) == before

    site.run("replay", "--drop-prefix", copy)
    with redis.from_url(site.settings.redis_url) as server:
        assert list(server.scan_iter(f"{copy}:*", 10_000)) == []
    # Nor may other settings, which do not know that this prefix is live.
    stranger = make_site(store={"prefix": f"{name}-other", "shards": 2})
    for option in ("--prefix", "--drop-prefix"):
        assert "a worker keeps its counts" in stranger.run("replay", option, name, status=1).stderr
    assert live_state(site) == before

    site.run("forget", "p1", "--topic", site.input)
    assert {"p1", "p2"} & {record["id"] for record in site.replayed()} == {"p2"}


def test_replay_refuses_to_write_where_the_live_results_or_the_inputs_are(site):
    settings = site.settings
    for topic in (settings.output_topic, settings.dead_letter_topic, settings.alerts.topic, site.input):
        assert "choose another --out-topic" in site.run("replay", "--out-topic", topic, status=1).stderr
    assert "is an input" in site.run("replay", "--topic", "other", "--out-topic", "other", status=1).stderr
    for option in ("--prefix", "--drop-prefix"):
        assert "live counts" in site.run("replay", option, settings.store.prefix, status=1).stderr
    assert "replay a topic of posts" in site.run("replay", "--topic", settings.output_topic, status=1).stderr


def test_forgotten_post_stays_forgotten_where_the_opinions_have_one_partition(make_site):
    site = make_site(kafka={"partitions": 1})
    site.send([post(1), post(2)])
    site.send([None], site.settings.output_topic, key=f"{site.input}/p1".encode())
    assert [record["id"] for record in site.replayed()] == ["p2"]


def test_post_that_breaks_the_analysis_is_refused_alone_as_by_a_worker(site, monkeypatch):
    process = Pipeline.process

    def fragile(self, source, partition, messages):
        if any(json.loads(message.value)["text"] == "poison" for message in messages):
            raise ValueError("poison")
        return process(self, source, partition, messages)

    monkeypatch.setattr(Pipeline, "process", fragile)
    site.send([post(1), post(2, "poison"), post(3)], partition=0)
    summary = site.replay()
    assert (summary["records"], summary["refused"]) == (2, 1)
    assert "poison" not in summary["notices"][0]


def test_batch_whose_answer_from_redis_was_lost_is_counted_once(site, name, monkeypatch):
    apply, faults = Shard.apply, [Unavailable("no answer in time")]

    async def unanswered(*arguments):
        await apply(*arguments)
        if faults:
            raise faults.pop()

    monkeypatch.setattr(Shard, "apply", unanswered)
    site.send([post(1), post(2)])
    site.replay("--prefix", f"{name}-copy")
    [totals] = read_report(under_prefix(site.settings, f"{name}-copy")).entities
    assert (faults, sum(totals["mentions"].values())) == ([], 2)
