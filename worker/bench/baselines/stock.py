"""A Faust app as its documentation builds one, with the default driver, codec and settings.

As a program, it analyses nothing: it parses each message and sends it on.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import faust

from worker.settings import Settings, load_settings

Post = dict[str, Any]


def run_agent(settings: Settings, folder: Path, handle: Callable[[Post], Awaitable[Post]] | None) -> None:
    """Send each post on, or what `handle` makes of it. Faust parses and writes the JSON, with orjson."""
    asyncio.set_event_loop(asyncio.new_event_loop())
    app = faust.App(settings.group, broker=f"kafka://{settings.broker}", datadir=folder, web_enabled=False)
    output = app.topic(settings.output_topic, key_type=bytes)

    @app.agent(app.topic(settings.inputs[0].topic, key_type=bytes))
    async def agent(stream: faust.StreamT[Post]) -> None:
        async for key, post in stream.items():
            await output.send(key=key, value=await handle(post) if handle else post)

    faust.Worker(app, loglevel="warning", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    config = Path(sys.argv[1])
    run_agent(load_settings(config), config.parent, None)
