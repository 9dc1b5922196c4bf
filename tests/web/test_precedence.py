import asyncio
import sys

import pytest

from worker.web import precedence


@pytest.mark.parametrize(("method", "order"), [("GET", ["request", "batch"]), ("POST", ["batch", "request"])])
def test_archiving_waits_for_a_quick_read_but_not_for_ever(monkeypatch, method, order):
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)
    ended = []

    async def app(scope, *_):
        for _ in range(20):
            await asyncio.sleep(scope["pause"])
        ended.append("request")

    async def play(pause):
        turns = precedence.Precedence()
        request = asyncio.create_task(turns.middleware(app)({"method": method, "pause": pause}, None, None))
        await turns.give_way()
        ended.append("batch")
        if not pause:
            await request

    asyncio.run(play(3600))
    monkeypatch.setattr(precedence, "LONGEST_WAIT_S", 3600)
    asyncio.run(play(0))
    assert ended == ["batch", *order]
