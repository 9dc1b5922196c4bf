"""The data folder: who may use it, and the files that tell absa's commands where its services are."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import tomli_w

from absa_nn import AbsaError
from worker.local.stack.process import STOP_SECONDS
from worker.settings import read_toml

VERSION = 1
CONFIG, SERVICES, SCRATCH = "absa.toml", "services.toml", "tmp"
TEMPLATE = Path(__file__).with_name(CONFIG)
LOGS = ("kafka/kafka.log", "redis/redis.log", "worker.log", "serve.log", "collect.log")
MAX_LOG_BYTES = 10 << 20


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, for its owner alone, and keep any other `absa up` out until we leave or die."""
    with ExitStack() as on_exit:
        on_exit.callback(os.umask, os.umask(0o077))
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        on_exit.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AbsaError(
                f"{folder} is in use by another `absa up`: stop it, or name another folder"
            ) from None
        if folder.stat().st_uid != os.getuid():
            raise AbsaError(f"{folder} belongs to another user: name a folder of your own")
        stamp = folder / "absa.version"
        if not stamp.exists():
            ours = ("kafka", "redis", "archive", SCRATCH, SERVICES, *LOGS)  # whoever writes a log is killed
            if taken := [name for name in ours if (folder / name).exists()]:
                raise AbsaError(f"{folder} already holds {taken[0]!r}: name a new or empty folder")
            write_whole(stamp, f"{VERSION}\n")
        if stamp.read_text().strip() != str(VERSION):
            raise AbsaError(f"{folder} was written by a later release of absa: upgrade to open it")
        folder.chmod(0o700)
        logs = [folder / name for name in LOGS]
        end_orphans(logs)
        for log in logs:
            if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
                log.replace(f"{log}.1")
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        (folder / SCRATCH).mkdir(exist_ok=True)
        yield


def end_orphans(logs: list[Path]) -> None:
    """The parts of a killed run may not have died yet, or their guards were killed too.

    They are known by their standard output, which is their log. Unlike a stored id, that is never stale.
    """
    paths, deadline = {str(log) for log in logs if log.exists()}, time.monotonic() + STOP_SECONDS
    while paths and (orphans := [each for each in psutil.process_iter() if writes_to(each, paths)]):
        if time.monotonic() > deadline:
            raise AbsaError(f"process {orphans[0].pid} of an earlier run does not end")
        for orphan in orphans:
            with suppress(psutil.NoSuchProcess):
                orphan.kill()
        time.sleep(0.1)


def writes_to(process: psutil.Process, paths: set[str]) -> bool:
    with suppress(psutil.Error, OSError):
        is_another = process.pid != os.getpid() and process.uids().real == os.getuid()
        return is_another and any(file.fd == 1 and file.path in paths for file in process.open_files())
    return False


def password(path: Path) -> str:
    """Made on the first run."""
    if not path.exists():
        write_whole(path, secrets.token_hex(24))
    return path.read_text().strip()


def write_services(folder: Path, values: dict[str, Any]) -> None:
    """The user's file only includes ours, so it holds no port and no secret, and is never rewritten."""
    write_whole(
        folder / SERVICES, f"# Written at each start. Put your own in {CONFIG}.\n{tomli_w.dumps(values)}"
    )
    config = folder / CONFIG
    if not config.exists():
        write_whole(config, TEMPLATE.read_text("utf-8"))
    include_services(config)


def include_services(config: Path) -> None:
    if "include" not in read_toml(config):
        line = f'include = "{SERVICES}"  # where `absa up` runs Kafka and Redis\n\n'
        write_whole(config, line + config.read_text("utf-8-sig"))


def write_whole(path: Path, text: str) -> None:
    """A crash leaves the old content or the new."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
