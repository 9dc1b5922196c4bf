"""The dashboard's health probes, and its metrics, which have a port of their own. Neither needs the token."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import start_http_server
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from absa_nn import AbsaError
from worker import metrics
from worker.sections import ServeSettings
from worker.web.api import QueriesDep
from worker.web.queries import Queries

UNROUTED = "other"  # refused by the guard, or not found
CHECK_REDIS_EVERY_S = 5

probes = APIRouter(include_in_schema=False)


class RequestMetrics:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        metrics.REQUEST_TIME.labels(UNROUTED)
        metrics.REQUESTS.labels(UNROUTED, 500)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            if scope["type"] == "http":
                route = scope["route"].path if "route" in scope else UNROUTED
                metrics.REQUESTS.labels(route, status).inc()
                metrics.REQUEST_TIME.labels(route).observe(time.perf_counter() - began)


async def is_redis_up(queries: Queries) -> bool:
    try:
        await queries.reader.health()
    except AbsaError:
        return False
    return True


@probes.get("/startupz")
@probes.get("/healthz")
async def alive() -> dict[str, bool]:
    return {"ok": True}


@probes.get("/readyz")
async def ready(queries: QueriesDep, response: Response) -> dict[str, bool]:
    """Anyone may ask, so it does not say why not."""
    if not await is_redis_up(queries):
        response.status_code = 503
        return {"ok": False}
    return {"ok": True}


async def watch_redis(queries: Queries) -> None:
    while True:
        metrics.DASHBOARD_REDIS_UP.set(await is_redis_up(queries))
        await asyncio.sleep(CHECK_REDIS_EVERY_S)


@contextlib.contextmanager
def serving_metrics(settings: ServeSettings) -> Iterator[None]:
    with contextlib.ExitStack() as on_exit:
        if port := settings.metrics_port:
            try:
                server, _ = start_http_server(port, settings.host, metrics.DASHBOARD)
            except OSError as error:
                raise AbsaError(
                    f"cannot open serve.metrics_port, {settings.host}:{port}: {error.strerror}"
                ) from None
            on_exit.enter_context(server)
            on_exit.callback(server.shutdown)
        yield
