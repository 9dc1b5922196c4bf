"""Lets a quick request go before the archiving, which shares the event loop and the GIL with it.

A request is some 20 round trips to Redis, and each would wait for a batch, or for another thread's turn.
"""

import asyncio
import contextlib
import sys
import time

from starlette.types import ASGIApp, Receive, Scope, Send

QUICK_S = 0.25  # an older request has no precedence
SHORT_SWITCH_S, USUAL_SWITCH_S = 0.0001, 0.001  # two busy threads lose much time to the short one
LEAST_TURN_S, LONGEST_WAIT_S = 0.005, 0.04  # of the archiving, so that no flood of requests can stop it


class Precedence:
    def __init__(self) -> None:
        self._quick: set[object] = set()
        self._none_left = asyncio.Event()
        self._resumed_at = 0.0

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def noting(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("method") != "GET":
                return await app(scope, receive, send)
            self._quick.add(request := object())
            self._none_left.clear()
            sys.setswitchinterval(SHORT_SWITCH_S)
            timer = asyncio.get_running_loop().call_later(QUICK_S, self._end, request)
            try:
                return await app(scope, receive, send)
            finally:
                timer.cancel()
                self._end(request)

        return noting

    async def give_way(self) -> None:
        """Between two pieces of other work."""
        await asyncio.sleep(0)
        if self._quick and time.monotonic() - self._resumed_at > LEAST_TURN_S:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._none_left.wait(), LONGEST_WAIT_S)
            self._resumed_at = time.monotonic()

    def _end(self, request: object) -> None:
        self._quick.discard(request)
        if not self._quick:
            self._none_left.set()
            sys.setswitchinterval(USUAL_SWITCH_S)
