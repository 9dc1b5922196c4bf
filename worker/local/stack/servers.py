"""The two servers, on loopback: Apache Kafka as one KRaft node, and Redis or Valkey."""

import base64
import socket
import struct
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from worker.local.stack.process import LOOPBACK, START_SECONDS, Process, free_ports
from worker.local.stack.programs import java, kafka_jars, redis_server

JVM_FLAGS = (
    "-Xms64m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # the optimising compiler would take a core from the worker for minutes
    "-XX:-UsePerfData",  # its file outlives a killed JVM
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)
ONE_SMALL_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 32 * 2**20,
    "num.network.threads": 2,
    "num.io.threads": 4,
    # A node that was killed cannot register again until its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}
# Metadata (API 3, version 4), correlation id 0, no client id, no topics, create none.
METADATA_REQUEST = struct.pack(">ihhihi?", 15, 3, 4, 0, -1, 0, False)
# The broker count, after the size, correlation id and throttle time.
METADATA_RESPONSE = struct.Struct(">12xi")


class Kafka(Process):
    def __init__(
        self,
        folder: Path,
        *,
        listeners: Sequence[str] = (),
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        cluster_id: str = "",
        ports: Sequence[int] = (),
    ) -> None:
        """Lay out a new node in `folder`.

        listeners: security protocols, such as SASL_SSL, to serve beside PLAINTEXT; see `addresses`.
        properties: the broker's settings, over ours.
        format_options: more arguments to Kafka's storage tool, such as --add-scram.
        cluster_id, ports: chosen beforehand for one node of several. The controller's port comes first.
        """
        folder.mkdir(parents=True)
        names = ("CONTROLLER", "PLAINTEXT", *listeners)
        self._ports = dict(zip(names, ports or free_ports(len(names)), strict=True))
        self.addresses = {name: f"{LOOPBACK}:{port}" for name, port in self._ports.items()}
        self.broker = self.addresses["PLAINTEXT"]
        settings = {
            **ONE_SMALL_NODE,
            "log.dirs": folder / "data",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in names[1:])]
            ),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            **(properties or {}),
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

        jvm = [str(java()), *JVM_FLAGS, f"-Djava.io.tmpdir={folder}", "-cp", str(kafka_jars() / "*")]
        log = folder / "kafka.log"
        cluster_id = cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        storage_tool = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
        with Process("Kafka's storage tool", [*storage_tool, "-c", config, *format_options], log) as tool:
            if tool.wait(START_SECONDS) != 0:
                raise tool.failure("failed")
        super().__init__("Kafka", [*jvm, "kafka.Kafka", config], log)

    def is_ready(self) -> bool:
        # The port opens early. Clients can work only once the metadata lists a broker.
        with socket.create_connection((LOOPBACK, self._ports["PLAINTEXT"]), timeout=2) as connection:
            connection.sendall(METADATA_REQUEST)
            response = connection.recv(METADATA_RESPONSE.size)
        return len(response) == METADATA_RESPONSE.size and METADATA_RESPONSE.unpack(response)[0] > 0


class Redis(Process):
    def __init__(self, folder: Path, options: Sequence[str | Path] = ()) -> None:
        """It saves nothing to disk, unless `options` (the server's own, such as --appendonly yes) say so."""
        folder.mkdir(parents=True)
        [self.port] = free_ports(1)
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        ours: list[str | Path] = ["--bind", LOOPBACK, "--port", str(self.port), "--dir", folder, "--save", ""]
        super().__init__("Redis", [redis_server(), *ours, *options], folder / "redis.log")

    def is_ready(self) -> bool:
        with socket.create_connection((LOOPBACK, self.port), timeout=2) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
