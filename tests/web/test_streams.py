"""An export that fails or is abandoned midway, over a real connection."""

import asyncio
import io
import itertools
import socket
import threading
from contextlib import asynccontextmanager
from http.client import IncompleteRead

import aiohttp
import pandas as pd
import pytest
import uvicorn
from click.testing import CliRunner
from fastapi import FastAPI

from absa_nn import AbsaError
from tests.web.scene import fetch
from worker.cli import main
from worker.store.archive.export import Sheet
from worker.web.errors import explain_errors
from worker.web.exports import Stream


def serving(blocks, kind, use):
    @asynccontextmanager
    async def lifespan(_):
        yield {"stream_limit": asyncio.Semaphore(1)}

    async def run():
        app = FastAPI(lifespan=lifespan)
        app.get("/")(lambda: Stream("out", kind, lambda: Sheet({"text": "string"}, blocks()), []))
        explain_errors(app)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            running = asyncio.create_task(server.serve([listener]))
            try:
                return await use(f"http://127.0.0.1:{listener.getsockname()[1]}/")
            finally:
                server.should_exit = True
                await running

    return asyncio.run(run())


def failing_after(count):
    def blocks():
        yield from [[["a post"]]] * count
        raise AbsaError("the archive went away")

    return blocks


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_failure_midway_is_no_complete_answer_and_no_valid_file(kind):
    with pytest.raises(IncompleteRead) as broken:
        serving(failing_after(2), kind, lambda url: asyncio.to_thread(fetch, url))
    received = io.BytesIO(broken.value.partial)
    with pytest.raises(ValueError):
        pd.read_json(received, lines=True) if kind == "jsonl" else getattr(pd, f"read_{kind}")(received)
    assert serving(failing_after(0), kind, lambda url: asyncio.to_thread(fetch, url)).status == 503


def test_a_reader_who_leaves_ends_the_query_and_frees_its_place():
    closed = threading.Event()

    def endless():
        try:
            yield from itertools.repeat([["x" * 1000]] * 100)
        finally:
            closed.set()

    async def use(url):
        async with aiohttp.ClientSession() as http:
            async with http.get(url) as first, http.get(url) as second:
                assert (first.status, second.status) == (200, 429)
            assert await asyncio.to_thread(closed.wait, 60)
            async with http.get(url) as third:
                assert third.status == 200

    serving(endless, "csv", use)


def test_the_command_leaves_an_earlier_file_whole_when_it_fails(tmp_path, monkeypatch):
    def read(*_):
        yield b"half"
        raise AbsaError("it broke off")

    monkeypatch.setattr("worker.cli.commands.export.read", read)
    (out := tmp_path / "out.csv").write_text("earlier")
    result = CliRunner().invoke(main, ["export", "--out", str(out)])
    assert result.exit_code == 1 and "it broke off" in result.output
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]
