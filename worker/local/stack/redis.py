"""A Redis or Valkey server on loopback."""

import socket
from collections.abc import Sequence
from pathlib import Path

from worker.local.stack.process import LOOPBACK, Process, free_ports
from worker.local.stack.programs import redis_server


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
