import json
from contextlib import ExitStack

import pytest
import redis
from aiokafka.admin import NewTopic

from tests.agents.site import Site, post, posts
from tests.services import PERSISTENT, run_absa
from worker.local.stack import Redis
from worker.local.stack.process import LOOPBACK, free_ports
from worker.store.layout import Keys, root_key

TWEET = {"data": {"id": "1", "text": "Acme lost my bag", "author_id": "7", "lang": "en"}}


@pytest.fixture
def server(tmp_path):
    with Redis(tmp_path / "redis", PERSISTENT) as server, redis.Redis(LOOPBACK, server.port) as server.client:
        yield server


@pytest.fixture
def make_site(make_config, server):
    with ExitStack() as running:
        yield lambda **overrides: Site(make_config(**{"redis_url": server.url} | overrides), running)


def only(lines):
    [line] = lines
    return line


def test_a_fresh_site_is_well_and_is_left_as_it_was(make_site, server, name):
    site = make_site()
    findings = json.loads(site.absa("doctor", "--json").stdout)
    assert {finding["status"] for finding in findings} == {"ok"}
    subjects = {finding["subject"].split()[0] for finding in findings}
    assert subjects == set("settings Redis counts archive model Kafka groups transactions topic".split())
    assert [topic for topic in site.admin(lambda admin: admin.list_topics()) if name in topic] == []
    assert server.client.keys() == []


def test_every_independent_fault_is_told_in_one_run_with_no_secret(make_config):
    kafka_port, redis_port = free_ports(2)
    config = make_config(
        broker=f"{LOOPBACK}:{kafka_port}",
        redis_url=f"redis://:hunter2@{LOOPBACK}:{redis_port}/0",
        device="cuda:99",
    )
    done = run_absa("doctor", "--config", config, check=False)
    assert (done.returncode, done.stderr) == (1, "Error: faults to fix: 3\n")
    for advice in ("ABSA_REDIS_URL", "GPU", "ABSA_BROKER"):
        assert advice in done.stdout
    assert "hunter2" not in done.stdout


def test_a_misspelt_setting_is_named(doctor, make_config):
    assert "did you mean 'device'" in only(doctor(make_config(devise="cpu")))


def test_an_unknown_domain_is_a_fault_of_the_model(doctor, make_site, name):
    site = make_site(inputs=[{"topic": name, "domain": "hotel"}])
    assert only(doctor(site.config)).startswith("fault model: unknown domain 'hotel'")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"maxmemory": "1gb", "maxmemory-policy": "allkeys-lru"}, ["fault", "noeviction"]),
        ({"maxmemory-policy": "allkeys-lru"}, ["warning", "noeviction"]),
        ({"maxmemory": "1"}, ["raise maxmemory", "fault"]),
        ({"appendonly": "no"}, ["warning", "appendonly yes"]),
    ],
)
def test_a_redis_that_could_lose_or_refuse_counts_is_named(doctor, make_site, server, changes, expected):
    for setting, value in changes.items():
        server.client.config_set(setting, value)
    told = "\n".join(doctor(make_site().config))
    assert [words for words in expected if words not in told] == []


def test_a_volatile_policy_is_safe(doctor, make_site, server):
    server.client.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
    assert doctor(make_site().config) == []


def test_a_cluster_is_checked_on_every_shard(doctor, make_site, redis_cluster):
    assert doctor(make_site(redis_url=redis_cluster[0].url, store={"shards": 4}).config) == []


def test_counts_in_doubt_are_a_fault(doctor, make_site, server, name):
    server.client.hset(root_key(name, 0), mapping={"shards": 1, "live": "0a0a0a0a"})
    server.client.hset(Keys(name, 0, "0a0a0a0a").state, "problem:gap", "records were dropped")
    assert only(doctor(make_site().config)).startswith("fault counts: records were dropped")


@pytest.mark.parametrize(
    ("configs", "advice"),
    [
        ({}, "set cleanup.policy=compact,delete"),
        ({"cleanup.policy": "compact,delete", "max.compaction.lag.ms": "1000"}, "raise delete.retention.ms"),
        ({"cleanup.policy": "compact,delete", "retention.ms": "86400000"}, "set max.compaction.lag.ms"),
    ],
)
def test_an_opinions_topic_that_others_made_is_held_to_its_settings(doctor, make_site, configs, advice):
    site = make_site()
    topic = NewTopic(site.settings.output_topic, 1, 1, topic_configs=configs)
    site.admin(lambda admin: admin.create_topics([topic]))
    site.create_topics()
    assert advice in only(doctor(site.config))


def test_topics_that_cannot_be_made_or_sharded_are_faults(doctor, make_site):
    told = doctor(make_site(kafka={"replication_factor": 3}, store={"shards": 3}).config)
    assert sum("kafka.replication_factor" in line for line in told) == 4
    assert sum("multiple of store.shards" in line for line in told) == 1


@pytest.mark.parametrize(
    ("messages", "start", "advice"),
    [
        ([json.dumps(TWEET).encode()] * 3, "fault", 'try format = "x_v2" and wrappers = []'),
        ([b"\0\0\0\0\7" + post(1)], "fault", 'format = "json" and wrappers = ["confluent_json_schema"]'),
        ([b"plain private words"], "fault", "docs/feeds.md"),
        ([*posts(0, 9), b"\x1b[2J"], "warning", "1 of its latest 10 messages are refused"),
        ([post(1, "private words", entity=None)], "warning", "[entities]"),
        ([post(1, created_at="private words")], "fault", "created_at"),
        ([b" "], "warning", "are all skipped"),
    ],
)
def test_an_input_that_is_misread_is_named_with_the_cure(doctor, make_site, messages, start, advice):
    site = make_site()
    site.create_topics()
    site.send(messages)
    line = only(doctor(site.config))
    assert line.startswith(f"{start} input {site.input}:")
    assert advice in line
    assert line.isprintable() and "private" not in line


def test_only_the_latest_messages_count(doctor, make_site):
    site = make_site()
    site.create_topics()
    site.send([b"from a producer since mended"] * 100 + posts(0, 25), partition=0)
    assert doctor(site.config) == []
