"""What every request must pass before any route sees it, and the headers that every answer carries."""

import re
from contextlib import suppress
from ipaddress import ip_address

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worker.sections import ServeSettings, is_loopback
from worker.web.errors import refusal
from worker.web.session import CHALLENGE, Sessions, sign_in_form

PROBES = ("/startupz", "/healthz", "/readyz")
HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")

# The hashes are of the two <style> elements that plotly.js adds: an empty one, and a fixed one.
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' "
    "'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: ServeSettings) -> None:
        self._app = app
        self._names = {*settings.allowed_hosts, settings.host.lower()}
        self._sessions = Sessions(settings.token.get_secret_value()) if settings.token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = None
        if scope["type"] == "http" and scope["path"] not in PROBES:
            answer = await self._intercept(Request(scope, receive), scope["path"])
        await (answer or self._app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request, path: str) -> Response | None:
        if not self._knows(request.headers.get("host", "")):
            return refusal(400, "this server is not known by that name: add it to serve.allowed_hosts")
        if request.method == "POST" and request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return refusal(403, "another site's page may not post here")
        if self._sessions is None:
            return None
        if path == "/" and request.method == "POST":
            return await self._sessions.sign_in(request)
        if self._sessions.admits(request):
            return None
        if path == "/":
            return sign_in_form()
        return refusal(401, "send the token, as Authorization: Bearer TOKEN", CHALLENGE)

    def _knows(self, host: str) -> bool:
        """A page elsewhere can point a name of its own at our address, and then read us as its own site."""
        if not (match := HOST.fullmatch(host.lower())):
            return False
        name = match[1] or match[2]
        with suppress(ValueError):
            ip_address(name)  # no name, so nobody's to point; and only with a token do we listen on others
            return self._sessions is not None or is_loopback(name)
        return name == "localhost" or name in self._names
