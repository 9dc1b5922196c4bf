"""The analyse agent on a thread of the test's own process, where its timings can be shortened."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.agents.launcher import FaultyAnalyzer
from worker.agents.analyse import InputConsumer
from worker.kafka.reader import open_reader


async def settle(settings):
    """A commit returns before its markers are written, and only then are its records visible."""
    async with (
        asyncio.timeout(120),
        open_reader(settings, isolation_level="read_uncommitted") as written,
        open_reader(settings) as visible,
    ):
        for topic in (settings.output_topic, settings.dead_letter_topic):
            while await written.topic_bounds(topic) != await visible.topic_bounds(topic):  # noqa: ASYNC110
                await asyncio.sleep(0.02)


@contextmanager
def analysing(settings):
    """Yields the agent, with `wait_until(condition)`, which raises what it dies of, and `frozen()`."""
    agent, stop, channel = InputConsumer(settings), asyncio.Event(), asyncio.Queue()
    agent.analyzer = FaultyAnalyzer()
    agent.use_watchlist(settings)

    async def batches():
        while True:
            for batch in await channel.get():
                yield batch

    async def run():
        working = asyncio.create_task(agent.analyse(batches()))
        await agent.run(channel.put, stop)
        working.cancel()
        await settle(settings)

    def work():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(run())

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert not running.done(), running.result()
            assert time.monotonic() < deadline, (agent.tally, agent.status.paused)
            time.sleep(0.02)

    @contextmanager
    def frozen():
        gate = threading.Barrier(2)
        loop.call_soon_threadsafe(lambda: (gate.wait(), gate.wait()))
        gate.wait()
        try:
            yield
        finally:
            gate.wait()

    agent.wait_until, agent.frozen, loop = wait_until, frozen, asyncio.new_event_loop()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        try:
            yield agent
        finally:
            if not running.done():
                loop.call_soon_threadsafe(stop.set)
        running.result()
