"""Requests to a source: bounded in size and time, and no sooner than it allows."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import responses
from importlib.metadata import version
from typing import NamedTuple

import aiohttp

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.times import read_time
from worker.store.collectors import State

MAX_REPLY_BYTES = 8 * 2**20  # once decompressed
REPLY_SECONDS = 30
MAX_WAIT_S = 86_400
MAX_REDIRECTS = 5
VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class SourceFault(AbsaError):
    """Its words hold no address, which may be a secret, and none of the source's own."""


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str
    conditions: dict[str, str]  # the headers that ask whether it has changed since

    def require_success(self) -> "Reply":
        if self.status not in (HTTPStatus.OK, HTTPStatus.NOT_MODIFIED):
            raise refusal(self.status)
        return self


def refusal(status: int) -> SourceFault:
    return SourceFault(f"the source answered {status} {responses.get(status, '')}".rstrip())


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": f"absa/{version('absa')}"},
        timeout=aiohttp.ClientTimeout(total=REPLY_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=True,  # for HTTPS_PROXY
    )


class Client:
    def __init__(self, session: aiohttp.ClientSession, state: State) -> None:
        self.session, self._state = session, state

    @property
    def must_wait(self) -> bool:
        return time.time() < self._state.not_before

    async def get(
        self, url: str, query: Sequence[tuple[str, str]] = (), conditions: Mapping[str, str] | None = None
    ) -> Reply:
        with self.explained():
            request = self.session.get(
                url, params=query or None, headers=conditions, max_redirects=MAX_REDIRECTS
            )
            async with request as response:
                self._heed(headers := response.headers)
                if response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500:
                    raise refusal(response.status)
                body = bytearray()
                async for chunk in response.content.iter_chunked(1 << 16):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise SourceFault(f"the source's reply is over {MAX_REPLY_BYTES >> 20} MiB")
        again = {
            ask: headers[name] for name, ask in VALIDATORS.items() if headers.get(name, "\0").isprintable()
        }
        return Reply(response.status, bytes(body), headers.get("Content-Type", ""), again)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.WSServerHandshakeError as error:
            self._heed(error.headers or {})
            raise refusal(error.status) from None
        except TimeoutError:
            raise SourceFault(f"the source did not answer within {REPLY_SECONDS} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise SourceFault(f"cannot reach the source ({type(error).__name__})") from None

    def _heed(self, headers: Mapping[str, str]) -> None:
        """Either header may give seconds to wait, or a time."""
        asked, now = headers.get("Retry-After", ""), time.time()
        if not asked and headers.get("X-RateLimit-Remaining") == "0":
            asked = headers.get("X-RateLimit-Reset", "")
        if asked.isdecimal() and len(asked) < 10:
            self._state.not_before = now + min(int(asked), MAX_WAIT_S)
            return
        with suppress(InvalidMessage):
            if until := read_time(asked):
                self._state.not_before = min(until.timestamp(), now + MAX_WAIT_S)
