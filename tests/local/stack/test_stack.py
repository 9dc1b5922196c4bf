import asyncio
import json
import signal
import socket
import sys

import psutil
import pytest
import redis
from aiokafka import AIOKafkaProducer

from absa_nn import AbsaError
from tests.services import PERSISTENT, survivors
from worker import extras
from worker.kafka.topics import ensure_topics
from worker.local.stack import Process, Redis, programs
from worker.local.stack.process import LOOPBACK, free_ports
from worker.settings import Settings


async def commit_one_record(broker):
    await ensure_topics(Settings(broker=broker), ["check"])
    async with (
        AIOKafkaProducer(bootstrap_servers=broker, transactional_id="check") as producer,
        producer.transaction(),
    ):
        return await producer.send_and_wait("check", b"hello")


@pytest.mark.parametrize(
    ("stop_signal", "exit_code", "env"),
    [
        pytest.param(signal.SIGINT, 0, {"PATH": ""}, id="interrupted, on the Java and Redis of the wheels"),
        pytest.param(signal.SIGKILL, -signal.SIGKILL, {}, id="killed"),
    ],
)
def test_stack_serves_and_leaves_nothing_behind(start_absa, tmp_path, stop_signal, exit_code, env):
    scratch = tmp_path / "scratch with a space"
    scratch.mkdir()
    stack = start_absa("stack", env=env | {"TMPDIR": scratch})
    stack.wait_until(lambda: stack.log.read_text().endswith("}\n"))
    addresses = json.loads(stack.log.read_text().splitlines()[-1])

    assert set(addresses) == {"broker", "redis_url"}
    assert asyncio.run(commit_one_record(addresses["broker"])).topic == "check"
    with redis.from_url(addresses["redis_url"]) as client:
        assert client.ping()
    children = psutil.Process(stack.pid).children(recursive=True)
    listening = {
        connection.laddr.ip
        for child in children
        for connection in child.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}

    psutil.Process(stack.pid).send_signal(stop_signal)
    assert stack.wait(30) == exit_code
    assert survivors(children, scratch) == []


def test_killed_redis_comes_back_on_its_port_with_its_data(tmp_path):
    with Redis(tmp_path / "redis", PERSISTENT) as server:
        with redis.from_url(server.url) as client:
            client.set("kept", "yes")
        server.restart()
        with redis.from_url(server.url) as client:
            assert client.get("kept") == b"yes"


def test_free_port_is_not_given_again_before_its_server_binds_it():
    ports = free_ports(500)  # by chance alone, about 17 would be repeats
    assert len(set(ports)) == 500
    socket.create_server((LOOPBACK, ports[0])).close()


def test_server_that_cannot_start_is_reported_in_its_own_words(tmp_path):
    with pytest.raises(AbsaError, match=r"Redis ended with status 1: .*no-such-option"):
        Redis(tmp_path / "redis", ["--no-such-option", "1"]).start()


def test_process_that_never_gets_there_is_given_up_on(tmp_path):
    with (
        Process(
            "sleeper", [sys.executable, "-c", "import time; time.sleep(60)"], tmp_path / "log"
        ) as sleeper,
        pytest.raises(AbsaError, match="sleeper was not ready"),
    ):
        sleeper.wait_until(lambda: False, seconds=0.1)
    assert sleeper.exit_code == -signal.SIGKILL


@pytest.mark.parametrize(("version", "used"), [("1.8.0_392", False), ("11.0.2", False), ("21", True)])
def test_java_on_the_path_is_used_only_if_kafka_can_run_on_it(tmp_path, monkeypatch, version, used):
    java = tmp_path / "java"
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (programs.java() == java) is used


def test_missing_extra_is_named_by_path(monkeypatch):
    monkeypatch.setitem(sys.modules, "jgo", None)  # how Python marks a module as absent
    with pytest.raises(AbsaError, match=r'pip install "\.\[demo\]"'):
        extras.require_extra("demo")
