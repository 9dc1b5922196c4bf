"""The application, and the process that serves it."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import click
import uvicorn
from fastapi import FastAPI
from msgspec.json import schema_components
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from absa_nn import AbsaError
from worker.agents.archive import archiving
from worker.agents.archive_folder import find_folder
from worker.kafka.errors import on_stray_error
from worker.logs import is_json, start_log
from worker.records import Record
from worker.revisions.corrector import Corrector
from worker.sections import ServeSettings, is_loopback
from worker.settings import Settings
from worker.store.archive.database import Archive
from worker.store.connection import Unavailable, cancel_all
from worker.store.reader import Reader
from worker.web import alerts, api, corrections, intake, monitoring, pages, review, themes, upkeep
from worker.web.digest import routes as digest
from worker.web.digest.weekly import Weekly
from worker.web.errors import explain_errors
from worker.web.exports import MEDIA_TYPES, STREAMS_AT_ONCE
from worker.web.guard import Guard
from worker.web.inference import Inference
from worker.web.parameters import OverviewQuery
from worker.web.precedence import Precedence
from worker.web.producers import Producers
from worker.web.queries import Queries
from worker.web.status import StatusMonitor
from worker.web.timeline import PRESETS_S
from worker.web.uploads import Uploads

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 1024  # the longest text, with every character escaped
MAX_CONNECTIONS = 1000
QUERIES_AT_ONCE = 48  # the rest wait: each takes two of Redis's connections, which fail past 100
WARM_EVERY_S = 60


class App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the opinion record, whose schema is msgspec's and so unknown to FastAPI."""
        document = super().openapi()
        document["components"]["schemas"] |= schema_components([Record], ref_template=api.SCHEMA_REF)[1]
        return document


class SettingsFile(NamedTuple):
    path: Path
    settings: Settings  # as read from it, without the command's options


def make_app(settings: Settings, archive: Archive, file: SettingsFile | None = None) -> FastAPI:
    precedence = Precedence()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        asyncio.get_running_loop().set_exception_handler(on_stray_error)
        async with (
            archiving(archive, give_way=precedence.give_way),
            aclosing(Queries(settings, archive)) as queries,
            aclosing(Producers(settings)) as producers,
        ):
            uploads, corrector = Uploads(settings, archive.lasting_folder), Corrector(archive)
            with closing(Inference(settings, corrector.overrides)) as inference, closing(uploads):
                intake.resume_imports(uploads)
                status = StatusMonitor(queries)
                loops = [keep_warm(queries), monitoring.watch_redis(queries)]
                loops += [status.watch_kafka(), status.watch_counts(), uploads.expire()]
                loops += [corrector.overrides.follow(), corrector.keep_applied()]
                loops += [inference.follow_watchlist(*file)] if file else []
                tasks = set(map(asyncio.create_task, loops))
                state = {
                    "status": status,
                    "archive": archive,
                    "queries": queries,
                    "corrector": corrector,
                    "inference": inference,
                    "uploads": uploads,
                    "producers": producers,
                    "query_limit": asyncio.Semaphore(QUERIES_AT_ONCE),
                    "stream_limit": asyncio.Semaphore(STREAMS_AT_ONCE),
                }
                async with Weekly(queries, inference.watched, status.backlog).running():
                    yield state
            await cancel_all(tasks)

    app = App(
        title="absa",
        summary="Mentions, aspects and sentiment by entity",
        version=version("absa"),
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # these pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.include_router(api.router)
    app.include_router(digest.router)
    app.include_router(intake.router)
    app.include_router(themes.router)
    app.include_router(alerts.router)
    app.include_router(corrections.router)
    app.include_router(review.router)
    app.include_router(pages.router)
    app.include_router(monitoring.probes)
    app.include_router(upkeep.router)
    explain_errors(app)
    streamed = ("application/gzip", *MEDIA_TYPES.values())  # packing these would slow them
    app.add_middleware(GZipMiddleware, minimum_size=1400, compresslevel=1, exclude_content_types=streamed)
    app.add_middleware(Guard, settings)
    app.add_middleware(limit_bodies)  # around the guard, which reads a form
    app.add_middleware(monitoring.RequestMetrics)
    app.add_middleware(precedence.middleware)
    return app


def limit_bodies(app: ASGIApp) -> ASGIApp:
    limited = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope.get("path") in intake.OWN_BODY_LIMIT else limited)(scope, receive, send)

    return call


async def keep_warm(queries: Queries) -> None:
    """Read the buckets of the range picker's choices before a viewer has to wait for them."""
    while True:
        with suppress(AbsaError):  # as from a full Redis, or a reader's rights. The views do without them
            await queries.reader.store.take_snapshots()
        try:
            for preset in PRESETS_S:
                await queries.overview(OverviewQuery(range=preset), limit=0)
        except AbsaError as error:
            log.warning("%s", error)
        await asyncio.sleep(WARM_EVERY_S)


def serve(settings: Settings, file: SettingsFile | None = None) -> None:
    start_log(settings.log_format, settings.log_level)
    with (
        listen(settings.serve) as listener,
        monitoring.serving_metrics(settings.serve),
        closing(Archive.for_serving(settings, address_of(listener), find_folder)) as archive,
    ):
        asyncio.run(check_redis(settings))
        config = uvicorn.Config(
            make_app(settings, archive, file),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=3,
        )
        tell = log.info if is_json() else click.echo
        tell(f"The dashboard is at {address_of(listener)}/")
        gc.freeze()
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)  # uvicorn raises it again, once it has stopped
        server.run([listener])


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def listen(settings: ServeSettings) -> socket.socket:
    outside = [host for host in (settings.host, *settings.allowed_hosts) if not is_loopback(host)]
    if outside and not settings.token:
        raise AbsaError(
            f"anyone who can reach {outside[0]} could read the posts: set serve.token (ABSA_SERVE_TOKEN) "
            "to a secret of 16 characters or more, such as `openssl rand -hex 32` gives"
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0]
        raise AbsaError(f"cannot listen on {settings.host}:{settings.port}: {reason}") from None
    # Its connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


async def check_redis(settings: Settings) -> None:
    """A wrong password or certificate stops us at once. An outage may pass, and the page will tell of it."""
    async with aclosing(Reader(settings)) as reader:
        with suppress(Unavailable):
            await reader.health()
