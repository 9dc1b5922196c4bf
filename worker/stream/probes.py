"""The worker's port: its probes and metrics."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from absa_nn import AbsaError
from worker import metrics


@contextlib.asynccontextmanager
async def serving_probes(
    host: str, port: int, checks: Mapping[str, Callable[[], bool]], details: Callable[[], dict[str, Any]]
) -> AsyncIterator[None]:
    """Answer each path in `checks` with 200 or 503, and /metrics."""

    async def answer(check: Callable[[], bool], request: web.Request) -> web.Response:
        ok = check()
        return web.json_response({"ok": ok, **details()}, status=200 if ok else 503)

    app = web.Application()
    app.add_routes([web.get(path, partial(answer, check)) for path, check in checks.items()])
    app.add_routes([web.get("/metrics", make_aiohttp_handler(metrics.WORKER))])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise AbsaError(f"cannot open worker.port, {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
