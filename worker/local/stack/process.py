"""Child processes and folders that cannot outlive us, even if we are killed.

Each has a guard: a shell that waits on a pipe which only we hold open. However we end, the system closes
that pipe, and the guard cleans up.
"""

import asyncio
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from absa_nn import AbsaError

LOOPBACK = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30


def free_ports(count: int) -> list[int]:
    """Each is left in TIME_WAIT, so for a minute the system gives it only to a server that asks for it."""
    ports = []
    for _ in range(count):
        with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
            server.accept()[0].close()  # the end that closes first is the one that waits
            ports.append(server.getsockname()[1])
    return ports


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((LOOPBACK, port)):
        return True
    return False


def exit_on_signals(code: int | None = None) -> None:
    """Turn a request to stop into SystemExit, so that `with` blocks unwind. The default code is a shell's."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signals.append(signal.SIGHUP)

    def leave(number: int, _frame: object) -> None:
        for each in signals:  # a second Ctrl-C must not cut the clean-up short
            signal.signal(each, lambda *_: None)
        status = 128 + number if code is None else code
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise SystemExit(status) from None
        loop.set_exception_handler(lambda *_: None)  # clients log errors when cancelled, as expected
        loop.call_soon_threadsafe(sys.exit, status)  # between callbacks, not halfway through one

    for each in signals:
        signal.signal(each, leave)


def _guard(clean_up: str, *arguments: str) -> subprocess.Popen[bytes]:
    # In a process group of its own, which a Ctrl-C at the terminal does not reach.
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _; {clean_up}", "absa-guard", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="absa-", dir=parent)
    with _guard('sleep 1; rm -rf -- "$1"', folder) as guard:  # a second for its writers to die first
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            guard.kill()


class Process:
    """A program that writes to a log file, and that can be stopped, killed and started again."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._env = env
        self._cwd = cwd
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def is_ready(self) -> bool:
        """Whether it is fit for use. May raise OSError while it is not."""
        return True

    def start(self) -> None:
        """Return once it is ready."""
        with ExitStack() as on_failure:
            on_failure.callback(self.kill)
            self.launch()
            self.wait_until(self.is_ready)
            on_failure.pop_all()

    def launch(self) -> None:
        """Return at once. Whatever is left of an earlier run is killed first."""
        self.kill()
        with ExitStack() as running, self.log.open("ab") as log:
            guard = running.enter_context(_guard("kill -KILL 0"))  # its whole group, which the child joins
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self._env,
                cwd=self._cwd,
                process_group=guard.pid,
            )
            running.callback(self._child.wait)
            running.callback(self._child.kill)
            self._running = running.pop_all()

    def kill(self) -> None:
        """SIGKILL, as in a crash."""
        self._running.close()

    def stop(self) -> int:
        """SIGTERM, then SIGKILL if it lingers. Returns the exit code."""
        self._child.terminate()
        return self.wait(STOP_SECONDS)

    def restart(self) -> None:
        """Kill it, and start it again with the same ports and files."""
        self.start()

    def wait(self, seconds: float) -> int:
        """Let it end by itself within this time, or else kill it. Returns the exit code."""
        try:
            return self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return -signal.SIGKILL
        finally:
            self.kill()

    def check(self) -> None:
        """Raise AbsaError if it has ended."""
        if self.exit_code is not None:
            raise self.failure(f"ended with status {self.exit_code}")

    def failure(self, what: str) -> AbsaError:
        """An error that quotes the end of the log, since the log may be deleted with its folder."""
        lines = self.log.read_text("utf-8", "replace").splitlines()
        messages = [line for line in lines if line and not line[0].isspace()]  # leave out stack frames
        return AbsaError(f"{self.name} {what}: {' | '.join(messages[-3:]) or 'it wrote nothing'}")

    def wait_until(self, condition: Callable[[], object], seconds: float = START_SECONDS) -> None:
        """Poll for a condition that this process is to bring about."""
        deadline = time.monotonic() + seconds
        while True:
            with suppress(OSError):
                if condition():
                    return
            self.check()
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {seconds:.0f} s")
            time.sleep(0.05)
