"""The page's files, arranged so that a slow link needs few round trips for them."""

import gzip
import json
import re
from functools import cache
from hashlib import blake2b
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from worker.spreadsheets import FORMULA
from worker.web.bundle import bundle

STATIC = Path(__file__).with_name("static")
# Not the system's table, which on Windows may call a script text/plain.
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
STYLE_SHEET = re.compile(r' *<link rel="stylesheet" href="static/(.+?)">\n')


def gather() -> tuple[dict[str, str], str]:
    """The files by name, and a version that differs once any does. The page has that in their addresses."""
    paths = sorted(path for kind in TYPES for path in STATIC.rglob(f"*.{kind}"))
    files = {path.relative_to(STATIC).as_posix(): path.read_text("utf-8") for path in paths}
    files["formula.js"] = f"export const FORMULA = new RegExp({json.dumps(FORMULA.pattern)});"
    version = blake2b(json.dumps(files).encode(), digest_size=8).hexdigest()

    files["styles.css"] = "".join(map(files.__getitem__, STYLE_SHEET.findall(files["index.html"])))
    script = bundle(files, "main.js")
    files = {name: text for name, text in files.items() if not name.endswith(".js")} | {"main.js": script}
    link = '<link rel="stylesheet" href="static/styles.css">'
    page = STYLE_SHEET.sub("", files["index.html"]).replace("</title>", f"</title>\n  {link}")
    files["index.html"] = page.replace('"static/', f'"static/{version}/')
    return files, version


FILES, VERSION = gather()

router = APIRouter(include_in_schema=False)


@cache
def packed(name: str) -> bytes:
    return gzip.compress(FILES[name].encode())


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await static("index.html", request)


@router.get("/static/{name:path}")
async def static(name: str, request: Request) -> Response:
    """During an upgrade, a replica may be asked for another's version. The browser must not keep that."""
    lasting = "max-age=31536000, immutable" if name.startswith(f"{VERSION}/") else "no-cache"
    if (name := re.sub(r"^[0-9a-f]{16}/", "", name)) not in FILES:
        raise HTTPException(404)
    headers = {"ETag": f'W/"{VERSION}"', "Cache-Control": f"private, {lasting}", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    if is_packed := "gzip" in request.headers.get("accept-encoding", ""):
        headers["Content-Encoding"] = "gzip"
    return Response(packed(name) if is_packed else FILES[name], 200, headers, TYPES[name.rpartition(".")[2]])
