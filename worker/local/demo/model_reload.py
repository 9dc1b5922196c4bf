"""Restarts the demo's worker when its settings name another model, as a deployment would."""

import asyncio
import time
from pathlib import Path

from rich.text import Text

from absa_nn import AbsaError
from training.domains import stored_aspects
from worker.local.demo.monitor import Monitor
from worker.local.stack.launch import is_ready
from worker.settings import Settings, read_toml

POLL_SECONDS = 0.5


async def follow_model(config: Path, settings: Settings, port: int, monitor: Monitor) -> None:
    """Polls the settings file for ever."""
    worker = monitor.processes[0]
    serving = seen = read_toml(config).get("model")
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            values = read_toml(config)
        except AbsaError:
            continue  # half written
        if not values or values.get("model") == seen:
            continue
        seen = values.get("model")
        if seen == serving:
            continue
        try:
            _check_domains(seen, config, settings)
        except (AbsaError, OSError) as error:
            monitor.console.print(Text(f"Keeping the worker as it is: {error}\n", "yellow"))
            continue
        worker.stop()  # with no await until it runs again, so no other task sees it as dead
        worker.start()
        while worker.exit_code is None and not await asyncio.to_thread(is_ready, port):
            monitor.moved_at = time.monotonic()  # starting up does not count as a stall
            await asyncio.sleep(POLL_SECONDS)
        serving = seen
        monitor.console.print(
            Text(f"The worker now runs {seen or 'the bundled model'}\n", "bold"), soft_wrap=True
        )


def _check_domains(model: object, config: Path, settings: Settings) -> None:
    """A worker that cannot start would end the demo."""
    folder = config.parent / Path(str(model)).expanduser() if model else None
    if missing := {source.domain for source in settings.inputs}.difference(stored_aspects(folder)):
        raise AbsaError(f"that model has no domain {', '.join(sorted(missing))}")
