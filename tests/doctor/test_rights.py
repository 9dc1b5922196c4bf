"""Against servers that enforce rights: those that the docs list are enough, and each missing one is named."""

import asyncio
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.agents.site import Site, posts, wait_for_log
from tests.services import PASSWORD, PERSISTENT, USERNAME
from tests.web.scene import status_when
from worker.cli.doctor.redis import check_redis
from worker.kafka.topics import ensure_topics
from worker.local.stack import Kafka, Redis
from worker.local.stack.launch import isolated_settings, running_dashboard, write_config
from worker.local.stack.process import LOOPBACK
from worker.sections import KafkaSettings
from worker.settings import load_settings

DOCS = Path(__file__).parents[2] / "docs"
LOGIN = {"sasl": "PLAIN", "username": USERNAME, "password": PASSWORD}


@pytest.fixture(scope="module")
def guarded_kafka(service_folder):
    """`broker` is open. On the other door, a user has only the rights that it is granted."""
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        ),
    }
    with Kafka(service_folder / "guarded", listeners=["SASL_PLAINTEXT"], properties=properties) as kafka:
        yield kafka


@pytest.fixture
def guarded_redis(tmp_path, name):
    listed = re.search(r"ACL SETUSER absa on .*?```", (DOCS / "aggregates.md").read_text(), re.DOTALL)[0]
    rights = re.findall(r"\+[\w|]+", listed)
    user = ["--user", USERNAME, "on", f">{PASSWORD}", f"~{name}:*", *rights]
    with Redis(tmp_path / "redis", [*PERSISTENT, *user]) as server:
        server.url = f"redis://{USERNAME}:{PASSWORD}@{LOOPBACK}:{server.port}/0"
        server.rights = rights
        yield server


@pytest.fixture
def site(guarded_kafka, guarded_redis, name, tmp_path):
    values = isolated_settings(
        name, guarded_kafka.addresses["SASL_PLAINTEXT"], guarded_redis.url, kafka=LOGIN
    )
    with ExitStack() as running:
        yield Site(write_config(tmp_path / "absa.toml", values), running, guarded_kafka.broker)


def grant(kafka, *rights):
    def binding(kind, name, operation):
        pattern = ResourcePatternType["PREFIXED" if name.endswith("/") else "LITERAL"]
        allowed = AclOperation[operation], AclPermissionType.ALLOW
        return AclBinding(ResourceType[kind], name, pattern, f"User:{USERNAME}", "*", *allowed)

    admin = AdminClient({"bootstrap.servers": kafka.broker})
    for done in admin.create_acls([binding(*right) for right in rights]).values():
        done.result()


def test_following_its_advice_leads_to_a_worker_that_it_does_not_disturb(doctor, site, guarded_kafka, name):
    topics = [f"{name}-{ending}" for ending in ("posts", "opinions", "dead-letters", "alerts")]
    posts_topic, opinions, letters, alerts = topics

    def is_told(*expected):
        # A new right takes a moment to reach the broker.
        return any(doctor(site.config) == list(expected) for _ in range(10))

    assert doctor(site.config) == [
        f"fault groups: grant Read on these groups: {name}, {name}-aggregate",
        f"fault transactions: grant Write on the transactional ids that start with {name}/",
        f"fault topic {posts_topic}: grant Read on it",
        f"fault topic {opinions}: grant Read and Write on it",
        f"fault topic {letters}: grant Read and Write on it",
        f"fault topic {alerts}: grant Write on it",
        f"warning topic {opinions}-overrides: grant Read on it, or a forgotten post that a feed repeats is "
        "published again for a while",
    ]
    grant(
        guarded_kafka,
        *(("TOPIC", f"{opinions}-overrides", right) for right in ("READ", "CREATE")),
        ("GROUP", name, "READ"),
        ("GROUP", f"{name}-aggregate", "DESCRIBE"),
        ("TRANSACTIONAL_ID", f"{name}/", "DESCRIBE"),
        *(("TOPIC", topic, "READ") for topic in (posts_topic, opinions, letters)),
        *(("TOPIC", topic, "WRITE") for topic in (letters, alerts)),
        *(("TOPIC", topic, "CREATE") for topic in (posts_topic, opinions, letters)),
    )
    assert is_told(
        f"fault groups: grant Read on these groups: {name}-aggregate",
        f"fault transactions: grant Write on the transactional ids that start with {name}/",
        f"fault topic {opinions}: grant Write on it",
        f"fault topic {alerts}: it does not exist: create it as docs/worker.md says, or grant Create on it",
    ), doctor(site.config)
    grant(
        guarded_kafka,
        ("GROUP", f"{name}-aggregate", "READ"),
        ("TRANSACTIONAL_ID", f"{name}/", "WRITE"),
        ("TOPIC", opinions, "WRITE"),
        ("TOPIC", alerts, "CREATE"),
    )
    assert is_told()

    worker = site.start_worker()
    wait_for_log(worker, "Joined the group")
    site.send(posts(0, 5))
    site.wait_for_mentions(5)
    assert doctor(site.config) == []
    site.send(posts(5, 10))
    site.wait_for_mentions(10)
    assert "Out of the group" not in worker.log.read_text()


def test_the_dashboard_says_what_its_rights_let_it_know(site, guarded_kafka, name):
    open_door = {"broker": guarded_kafka.broker, "kafka": KafkaSettings()}
    asyncio.run(ensure_topics(site.settings.model_copy(update=open_door)))
    site.send(posts(0, 5))
    grant(guarded_kafka, ("TOPIC", f"{name}-opinions", "READ"))
    with running_dashboard(site.config) as (server, url):
        archive = {"behind": 0, "problem": None, "complete_since": None}
        [warning] = status_when(server, url, state="unknown", is_new=True, archive=archive)["warnings"]
        assert "grant it Describe" in warning
        grant(guarded_kafka, ("GROUP", name, "DESCRIBE"))
        status_when(server, url, state="no_worker", waiting={"analysis": None, "counting": 0})
        grant(guarded_kafka, ("TOPIC", site.input, "DESCRIBE"))
        status_when(server, url, state="no_worker", behind=5)


def test_each_missing_right_in_redis_is_noticed(make_config, guarded_redis):
    config = make_config(redis_url=guarded_redis.url)
    unused = {"+select", "+command", "+cluster|slots"}  # with database 0, and no cluster
    unnoticed = []
    with redis.Redis(LOOPBACK, guarded_redis.port) as admin:
        for right in sorted(set(guarded_redis.rights) - unused):
            admin.execute_command("ACL", "SETUSER", USERNAME, right.replace("+", "-"))
            if all(finding.status == "ok" for finding in findings_of_redis(config)):
                unnoticed.append(right)
            admin.execute_command("ACL", "SETUSER", USERNAME, right)
    assert unnoticed == []


def findings_of_redis(config):
    async def gather():
        return [finding async for finding in check_redis(load_settings(config))]

    return asyncio.run(gather())
