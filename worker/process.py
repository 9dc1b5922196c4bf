"""The worker as a process of its own: threads, the log, signals and a bounded exit."""

import asyncio
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from worker.cpus import limit_threads
from worker.kafka.errors import on_stray_error
from worker.logs import start_log
from worker.memory import collect_seldom
from worker.settings import Settings

log = logging.getLogger(__name__)

EXIT_DEADLINE_S = 9


def run_worker(settings: Settings, config: Path | None) -> None:
    start_log(settings.log_format, settings.log_level)
    if (threads := limit_threads(settings.worker.threads)) < settings.worker.threads:
        log.warning("Taking worker.threads as %d, since we may use no more cores", threads)
    # The event loop may wait this long for the inference thread at each of a commit's round trips.
    sys.setswitchinterval(0.001)
    collect_seldom()
    asyncio.run(serve(settings, config))


async def serve(settings: Settings, config: Path | None) -> None:
    stop = asyncio.Event()

    def on_signal() -> None:
        log.info("Stopping")
        stop.set()
        deadline = threading.Timer(EXIT_DEADLINE_S, give_up)
        deadline.daemon = True
        deadline.start()

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(on_stray_error)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)

    from worker.app import run_app  # only now that the thread counts are set

    await run_app(settings, config, stop)


def give_up() -> None:
    log.error(
        "Could not stop in good order within %d s. What is not committed will be done again.", EXIT_DEADLINE_S
    )
    os._exit(1)
