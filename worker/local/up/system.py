"""Starts Kafka, Redis and absa's programs on a data folder, and keeps them running."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from absa_nn import AbsaError
from training.domains import stored_aspects
from worker.agents.reload import LIVE
from worker.analysis.watchlist.watchlist import Watchlist
from worker.local.stack import Kafka, Process, Redis
from worker.local.stack.launch import Deployment, is_ready
from worker.local.stack.process import LOOPBACK, free_ports, is_free
from worker.local.stack.servers import USERNAME
from worker.local.up import folder as files
from worker.sections import CENTURY_DAYS
from worker.settings import Settings, load_settings, read_toml

POLL_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30  # before a part that keeps dying is started again
STEADY_SECONDS = 60
# These would lead to the user's other services.
FOREIGN_VARIABLES = re.compile(r"ABSA_(CONFIG|BROKER|REDIS_|KAFKA_|ARCHIVE_(PATH|URL))")
LASTING_KAFKA = {
    "log.flush.interval.messages": 1,  # no other replica has what the disk lacks
    # After weeks switched off, the worker must find its offsets, and read its backlog before that expires.
    "offsets.retention.minutes": CENTURY_DAYS * 1440,
    "log.initial.task.delay.ms": 600_000,
}

Tell = Callable[[str], None]


class System:
    def __init__(
        self,
        folder: Path,
        on_exit: ExitStack,
        environ: Mapping[str, str],
        port: int | None,
        has_dashboard: bool = True,
    ) -> None:
        """Returns once Kafka and Redis answer and the programs are launched. `on_exit` kills them all."""
        folder = folder.resolve()
        self.config, self._has_dashboard = folder / files.CONFIG, has_dashboard
        self.programs: dict[str, Process] = {}
        on_exit.enter_context(files.claimed(folder))

        controller, broker, redis, probes, spare = free_ports(5)
        if (folder / files.SERVICES).exists():  # the same addresses if possible, for the user's own clients
            last = read_toml(folder / files.SERVICES)
            before = urlsplit(f"//{last['broker']}").port, urlsplit(last["redis_url"]).port
            if all(each and is_free(each) and each not in (controller, probes, spare) for each in before):
                broker, redis = (each or 0 for each in before)
        self._addresses = f"{LOOPBACK}:{broker}", f"redis://{LOOPBACK}:{redis}/0"
        passwords = {name: files.password(folder / f"{name}.password") for name in ("kafka", "redis")}
        files.write_services(
            folder,
            {
                "broker": self._addresses[0],
                "redis_url": self._addresses[1],
                "redis_password_file": "redis.password",
                "kafka": {"sasl": "PLAIN", "username": USERNAME, "password_file": "kafka.password"},
                "store": {"day_buckets_days": CENTURY_DAYS},  # an export may be of any age
                "archive": {"path": "archive"},
            },
        )
        self._env = {
            name: value
            for name, value in environ.items()
            if name.startswith("ABSA_") and not FOREIGN_VARIABLES.match(name)
        }
        settings = self._checked_settings()  # a fault should not wait for Kafka to start
        self._env |= {
            "ABSA_SERVE_PORT": str(dashboard_port(port, settings) or spare),
            "ABSA_WORKER_PORT": str(settings.worker.port or probes),
            "TMPDIR": str(folder / files.SCRATCH),
        }

        self.redis = Redis(folder / "redis", ["--appendonly", "yes"], port=redis, password=passwords["redis"])
        on_exit.enter_context(self.redis)
        self.kafka = Kafka(
            folder / "kafka",
            properties=LASTING_KAFKA,
            ports=(controller, broker),
            password=passwords["kafka"],
        )
        on_exit.enter_context(self.kafka)
        on_exit.callback(self._kill_programs)
        self._launch(asyncio.run(Deployment.create(self.config, self._env)))

    @property
    def url(self) -> str:
        host = reachable(self.settings.serve.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.settings.serve.port}/"

    def wait_until_ready(self) -> None:
        def is_up() -> bool:
            for part in self._parts():
                part.check()
            return self._answers()

        self.programs["worker"].wait_until(is_up)

    def stop(self) -> None:
        """In good order, which only makes the next start quicker."""
        stop_all(*self.programs.values())
        stop_all(self.kafka, self.redis)

    async def supervise(self, tell: Tell) -> None:
        """For ever: restarts a part that dies, and the programs when their settings change."""
        restarts: dict[str, Restarts] = {}
        seen = handled = b""
        is_restarting = False
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for part in self._parts():
                restarts.setdefault(part.name, Restarts()).revive(part, tell)
            earlier = seen
            with suppress(OSError):  # an editor may be replacing it
                seen = self.config.read_bytes()
            if seen == earlier != handled:  # while it changes, it may be half written
                handled = seen
                is_restarting |= await self._take_up_edit(tell)
            if is_restarting and await asyncio.to_thread(self._answers):
                is_restarting = False
                tell(
                    f"The worker now runs {self.settings.model or 'the bundled model'} with the new settings"
                )

    async def _take_up_edit(self, tell: Tell) -> bool:
        """Whether that took a restart. The programs follow the watchlist by themselves."""
        try:
            files.include_services(self.config)
            edited = self._checked_settings()
            others = Settings.model_fields.keys() - LIVE
            if all(getattr(edited, name) == getattr(self.settings, name) for name in others):
                return False
            deployment = await Deployment.create(self.config, self._env)
        except (AbsaError, OSError) as error:
            tell(f"Keeping the old settings: {error}")
            return False
        await asyncio.to_thread(stop_all, *self.programs.values())
        self._launch(deployment)
        return True

    def _checked_settings(self) -> Settings:
        settings = load_settings(self.config, self._env)
        if (settings.broker, settings.redis_url) != self._addresses:
            raise AbsaError(f"{self.config}: `absa up` runs its own services: remove broker and redis_url")
        if missing := {source.domain for source in settings.inputs}.difference(
            stored_aspects(settings.model)
        ):
            raise AbsaError(f"{self.config}: the model has no domain {', '.join(sorted(missing))}")
        Watchlist(settings.entities, settings.aspects, settings.limits.max_entity_length)
        return settings

    def _launch(self, deployment: Deployment) -> None:
        self.settings = deployment.settings
        wanted = {"worker": True, "serve": self._has_dashboard, "collect": self.settings.collectors}
        self.programs = {name: deployment.process(name) for name in wanted if wanted[name]}
        for program in self.programs.values():
            program.launch()

    def _kill_programs(self) -> None:
        for program in self.programs.values():
            program.kill()

    def _parts(self) -> list[Process]:
        return [self.kafka, self.redis, *self.programs.values()]

    def _answers(self) -> bool:
        worker, serve = self.settings.worker, self.settings.serve
        is_serving = not self._has_dashboard or is_ready(serve.port, reachable(serve.host))
        return is_serving and is_ready(worker.port or 0, reachable(worker.host))


class Restarts:
    """Of one part. The pause doubles while it keeps dying."""

    def __init__(self) -> None:
        self._pause, self._started = 0.0, time.monotonic()
        self._due: float | None = None

    def revive(self, part: Process, tell: Tell) -> None:
        now = time.monotonic()
        if part.exit_code is None:
            self._due = None
        elif self._due is None:
            self._pause = 0 if now - self._started > STEADY_SECONDS else self._pause
            self._due, self._pause = now + self._pause, min(2 * self._pause + 1, MAX_PAUSE_SECONDS)
            what = f"ended with status {part.exit_code}, and is started again"
            tell(f"{part.name} {what}" if part.exit_code < 0 else str(part.failure(what)))
        elif now >= self._due:
            self._started, self._due = now, None
            try:
                part.launch()
            except OSError as error:  # such as a full disk, which may pass
                tell(f"cannot start {part.name}: {error.strerror}")


def dashboard_port(given: int | None, settings: Settings) -> int:
    """0 for any, which also stands in for the default if that is taken."""
    port = settings.serve.port if given is None else given
    if not port or is_free(port):
        return port
    if given or "port" in settings.serve.model_fields_set:
        raise AbsaError(f"cannot listen on port {port}: it is in use, or reserved. Name another with --port")
    return 0


def reachable(host: str) -> str:
    return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)


def stop_all(*parts: Process) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(Process.stop, parts))
