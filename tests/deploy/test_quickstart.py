"""The quick start's Kafka and Redis, by their own commands and settings, on the embedded programs."""

import secrets
import shlex
from contextlib import ExitStack

from tests.deploy.manifests import find, program, render
from tests.deploy.node import Node
from worker.local.stack.process import LOOPBACK, free_ports
from worker.local.stack.programs import KAFKA_VERSION, java, kafka_jars
from worker.local.stack.servers import JVM_FLAGS

QUICKSTART = "overlays/quickstart"


def test_it_runs_the_kafka_that_the_fault_suite_does():
    kafka = find(render(QUICKSTART), "StatefulSet", "absa-kafka")
    assert kafka["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{KAFKA_VERSION}")


def test_the_doctor_finds_nothing_to_say_of_its_services(tmp_path):
    program("redis-server")
    jvm = shlex.join([str(java()), *JVM_FLAGS, "-cp", str(kafka_jars() / "*")])
    for name, main in [("storage", "kafka.tools.StorageTool"), ("server-start", "kafka.Kafka")]:
        script = tmp_path / f"kafka-{name}.sh"
        script.write_text(f'#!/bin/sh\nexec {jvm} {main} "$@"\n')
        script.chmod(0o755)
    moved = dict(zip(["9092", "9093", "6379"], map(str, free_ports(3)), strict=True))
    moved |= {
        "absa-kafka.absa.svc": LOOPBACK,
        "//absa-redis": f"//{LOOPBACK}",
        "/opt/kafka/bin": str(tmp_path),
    }
    secret = {"ABSA_REDIS_PASSWORD": secrets.token_hex()}

    with ExitStack() as running:
        node = Node(
            tmp_path, running, render(QUICKSTART) + render("overlays/doctor"), {"absa": secret}, moved
        )
        for service in [node.start("absa-kafka"), node.start("absa-redis")]:
            service.wait_for_probes()
        doctor = node.start("absa-doctor")
        assert doctor.wait(120) == 0
        assert {line.split()[0] for line in doctor.log.read_text().splitlines()} == {"ok"}
