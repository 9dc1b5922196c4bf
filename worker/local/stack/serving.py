"""Running `absa serve` beside the embedded services."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from worker.local.stack.launch import absa_process
from worker.local.stack.process import LOOPBACK, Process, free_ports


@contextmanager
def running_dashboard(config: Path) -> Iterator[tuple[Process, str]]:
    """Gives the process, which is ready, and its address. Its log goes beside the settings."""
    [port] = free_ports(1)
    with absa_process(
        "serve", "--config", config, "--port", port, log=config.with_name("serve.log")
    ) as server:
        server.wait_until(lambda: is_ready(port))
        yield server, f"http://{LOOPBACK}:{port}/"


def is_ready(port: int) -> bool:
    """Of a worker or a dashboard."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == HTTPStatus.OK
