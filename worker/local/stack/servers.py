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
USERNAME = "absa"
# Kafka's requests, as an API's key and version and the body.
METADATA = (3, 4, struct.pack(">i?", 0, False))  # of no topics, and create none
SASL_HANDSHAKE = (17, 1, struct.pack(">h5s", 5, b"PLAIN"))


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
        password: str = "",
    ) -> None:
        """The node in `folder`, which is laid out if it is new.

        listeners: security protocols, such as SASL_SSL, to serve beside PLAINTEXT; see `addresses`.
        properties: the broker's settings, over ours.
        format_options: more arguments to Kafka's storage tool, such as --add-scram.
        cluster_id, ports: chosen beforehand for one node of several. The controller's port comes first.
        password: what USERNAME must give, by SASL PLAIN, at `broker` and at the controller.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self._password = password
        names = ("CONTROLLER", "PLAINTEXT", *listeners)
        self._ports = dict(zip(names, ports or free_ports(len(names)), strict=True))
        self.addresses = {name: f"{LOOPBACK}:{port}" for name, port in self._ports.items()}
        self.broker = self.addresses["PLAINTEXT"]
        settings = {
            **ONE_SMALL_NODE,
            "log.dirs": "data",  # a comma, a backslash or an accent in a whole path would be misread
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                [f"{name}:{'SASL_PLAINTEXT' if password else 'PLAINTEXT'}" for name in names[:2]]
                + [f"{name}:{name}" for name in listeners]
            ),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            **(login_properties(password) if password else {}),
            **(properties or {}),
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

        jvm = [str(java()), *JVM_FLAGS, "-Djava.io.tmpdir=.", "-cp", str(kafka_jars() / "*")]
        log = folder / "kafka.log"
        if not (folder / "data" / "meta.properties").exists():  # the last file that the tool writes
            cluster_id = cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            command = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
            command += ["-c", config.name, *format_options]
            with Process("Kafka's storage tool", command, log, cwd=folder) as tool:
                if tool.wait(START_SECONDS) != 0:
                    raise tool.failure("failed")
        super().__init__("Kafka", [*jvm, "kafka.Kafka", config.name], log, cwd=folder)

    def is_ready(self) -> bool:
        # The port opens early. Clients can work only once the metadata lists a broker.
        login = [SASL_HANDSHAKE, (36, 0, sized(f"\0{USERNAME}\0{self._password}".encode()))]
        with (
            socket.create_connection((LOOPBACK, self._ports["PLAINTEXT"]), timeout=2) as connection,
            connection.makefile("rb") as replies,
        ):
            for key, version, body in [*(login if self._password else []), METADATA]:
                connection.sendall(sized(struct.pack(">hhih", key, version, 0, -1) + body))  # no client id
                reply = replies.read(int.from_bytes(replies.read(4)))
        return int.from_bytes(reply[8:12]) > 0  # the brokers, after the correlation id and throttle time


def sized(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content


def login_properties(password: str) -> dict[str, str]:
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="{USERNAME}" password="{password}" user_{USERNAME}="{password}";'
    )
    return {
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.plaintext.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
    }


class Redis(Process):
    def __init__(
        self, folder: Path, options: Sequence[str | Path] = (), *, port: int = 0, password: str = ""
    ) -> None:
        """It saves nothing to disk, unless `options` (the server's own, such as --appendonly yes) say so."""
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self._password = port or free_ports(1)[0], password
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        config = folder / "redis.conf"  # since every user can read a command line
        login = f"requirepass {password}\n" if password else ""
        config.write_text(f'bind {LOOPBACK}\nport {self.port}\nsave ""\n{login}')
        super().__init__("Redis", [redis_server(), config.name, *options], folder / "redis.log", cwd=folder)

    def is_ready(self) -> bool:
        """Not while it loads its data."""
        commands = [f"AUTH {self._password}", "PING"] if self._password else ["PING"]
        with (
            socket.create_connection((LOOPBACK, self.port), timeout=2) as connection,
            connection.makefile("rb") as replies,
        ):
            connection.sendall("".join(f"{command}\r\n" for command in commands).encode())
            return [replies.readline() for _ in commands][-1].startswith((b"+PONG", b"-NOAUTH"))
