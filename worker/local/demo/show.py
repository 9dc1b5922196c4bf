"""What the demo shows, once its worker runs."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from worker.kafka.producer import Producer, open_producer
from worker.local.demo import SAMPLE_POSTS
from worker.local.demo.generator import CRISIS_BRAND, PostGenerator
from worker.local.demo.monitor import Monitor
from worker.local.stack.backlog import wait_for
from worker.settings import Settings

SAMPLE_TOPICS = ("reviews", "tweets")  # in the order of SAMPLE_POSTS
GENERATED_TOPIC = "tweets"
SECONDS_A_SAMPLE = 0.15  # on a terminal, where someone is reading along
SECONDS_A_LIVE_POST = 3
ALERT_SECONDS = 30


async def send_history(settings: Settings, generator: PostGenerator) -> int:
    async with open_producer(settings) as producer:
        return await publish_generated(producer, list(generator.history(time.time())))


async def publish_generated(producer: Producer, posts: list[bytes]) -> int:
    await producer.publish(GENERATED_TOPIC, [(None, post) for post in posts])
    return len(posts)


async def show_samples_and_alert(settings: Settings, monitor: Monitor, generator: PostGenerator) -> None:
    pause = SECONDS_A_SAMPLE if monitor.console.is_terminal else 0

    async def send(producer: Producer) -> None:
        """A review, then a tweet, and so on. Then the crisis, which the worker must notice by itself."""
        for posts in zip(*(path.read_bytes().splitlines() for path in SAMPLE_POSTS), strict=True):
            for topic, post in zip(SAMPLE_TOPICS, posts, strict=True):
                await producer.publish(topic, [(None, post)])
                await asyncio.sleep(pause)
        await publish_generated(producer, generator.crisis(time.time()))
        try:
            await asyncio.wait_for(wait_for(lambda: monitor.has_jump(CRISIS_BRAND)), ALERT_SECONDS)
        except TimeoutError:
            monitor.console.print("This model found too few complaints for an alert.\n")

    await watch_while(send, settings, monitor)


async def show_live_posts(settings: Settings, monitor: Monitor, generator: PostGenerator) -> None:
    """Without end."""

    async def send(producer: Producer) -> None:
        while True:
            await asyncio.sleep(SECONDS_A_LIVE_POST * random.uniform(0.3, 1.7))
            await publish_generated(producer, [generator.live(time.time())])

    await watch_while(send, settings, monitor)


async def watch_while(
    send: Callable[[Producer], Awaitable[None]], settings: Settings, monitor: Monitor
) -> None:
    async with open_producer(settings) as producer:
        sending = asyncio.ensure_future(send(producer))
        try:
            await monitor.watch(lambda: not sending.done())
            await sending
        finally:
            sending.cancel()


async def show_later_posts(monitor: Monitor) -> None:
    """Without end."""
    while True:
        await wait_for(monitor.has_news)
        await monitor.watch(lambda: False)
