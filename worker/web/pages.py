"""The page's files."""

import asyncio
import gzip
import json
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path

import plotly
from fastapi import APIRouter, HTTPException, Request, Response

from worker.spreadsheets import FORMULA

STATIC = Path(__file__).with_name("static")
FILES: dict[str, Callable[[], bytes]] = {
    **{path.relative_to(STATIC).as_posix(): path.read_bytes for path in STATIC.rglob("*.*")},
    "plotly.min.js": (files(plotly) / "package_data" / "plotly.min.js").read_bytes,
    "formula.js": f"export const FORMULA = new RegExp({json.dumps(FORMULA.pattern)});".encode,
}
# Not the system's table, which on Windows may call a script text/plain.
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


@cache
def packed(name: str) -> tuple[bytes, str]:
    """Compressed once: the chart library is 4.7 MB."""
    content = FILES[name]()
    return gzip.compress(content, 5), f'W/"{blake2b(content, digest_size=8).hexdigest()}"'


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await static("index.html", request)


@router.get("/static/{name:path}")
async def static(name: str, request: Request) -> Response:
    if name not in FILES:
        raise HTTPException(404)
    content, tag = await asyncio.to_thread(packed, name)
    headers = {"ETag": tag, "Cache-Control": "private, no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["Content-Encoding"] = "gzip"
    else:
        content = gzip.decompress(content)
    return Response(content, 200, headers, TYPES[name.rpartition(".")[2]])
