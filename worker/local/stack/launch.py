"""Running absa's own programs against the embedded services."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import tomli_w

from worker.local.stack.process import LOOPBACK, Process, free_ports

# -P: a worker.py in the user's current folder must not stand in for our package.
PYTHON_MODULE = (sys.executable, "-P", "-m")


def environment(extra: Mapping[str, object] | None = None) -> dict[str, str]:
    """Without the user's ABSA_* variables, which could point the program at their real services."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ABSA_")}
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


def absa_process(*arguments: object, log: Path, env: Mapping[str, object] | None = None) -> Process:
    command = [*PYTHON_MODULE, "worker", *map(str, arguments)]
    return Process(f"absa {arguments[0]}", command, log, environment(env))


def isolated_settings(name: str, broker: str, redis_url: str, **overrides: Any) -> dict[str, Any]:
    """Settings whose topics, group and Redis keys all start with `name`. A table in `overrides` is merged."""
    settings: dict[str, Any] = {
        "broker": broker,
        "redis_url": redis_url,
        "group": name,
        "output_topic": f"{name}-opinions",
        "dead_letter_topic": f"{name}-dead-letters",
        "inputs": [{"topic": f"{name}-posts"}],
        "store": {"prefix": name},
        "alerts": {"topic": f"{name}-alerts"},
    }
    for key, value in overrides.items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    return settings


def write_config(path: Path, settings: Mapping[str, Any]) -> Path:
    """Unless the settings say otherwise, the archive is a folder beside the file."""
    archive = {"path": f"{settings.get('output_topic', 'opinions')}.archive"} | settings.get("archive", {})
    path.write_text(tomli_w.dumps({**settings, "archive": archive}), "utf-8")
    return path


@contextmanager
def running_dashboard(config: Path) -> Iterator[tuple[Process, str]]:
    """Yields the process, which is ready, and its address. Its log goes beside the settings."""
    [port] = free_ports(1)
    with absa_process(
        "serve", "--config", config, "--port", port, log=config.with_name("serve.log")
    ) as server:
        server.wait_until(lambda: is_ready(port))
        yield server, f"http://{LOOPBACK}:{port}/"


def is_ready(port: int) -> bool:
    """The readiness probe of a worker or a dashboard."""
    with suppress(OSError), closing(HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == HTTPStatus.OK
    return False  # not listening yet
