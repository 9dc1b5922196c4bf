"""The demo from start to end."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from rich.console import Console

from absa_nn import AbsaError
from worker.demo import SAMPLE_POSTS, SAMPLE_WATCHLIST
from worker.demo.audience import watching
from worker.feeds.settings import InputSettings
from worker.files.options import FileOptions
from worker.files.sending import send_file
from worker.settings import Settings, load_settings
from worker.stack import Process, running_stack
from worker.stack.backlog import wait_for
from worker.stack.launch import absa_process, write_config
from worker.stack.process import LOOPBACK, free_ports
from worker.stack.programs import kafka_jars
from worker.stream.publish import open_producer, publish
from worker.stream.topics import ensure_topics

SAMPLE_TOPICS = ("reviews", "tweets")  # in the order of SAMPLE_POSTS
SECONDS_A_SAMPLE = 0.4  # on a terminal, where someone is reading along
PLAIN_WIDTH = 110


def run_demo(files: Sequence[FileOptions], config: Path | None, model: Path | None, keep: bool) -> None:
    own = load_settings(config or (None if files else SAMPLE_WATCHLIST))
    # With no watchlist, posts that name no entity would leave the totals empty.
    files = [file if own.entities or file.entity else replace(file, entity=stem(file)) for file in files]
    uploads = {f"file-{number}": file for number, file in enumerate(files, 1)}
    values = borrowed(own, model, uploads)

    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PLAIN_WIDTH
    kafka_jars()  # before the spinner, since a first run shows a progress bar
    with ExitStack() as on_exit:
        with console.status("Starting Apache Kafka and Redis"):
            stack = on_exit.enter_context(running_stack())
        [port] = free_ports(1)
        values |= {"broker": stack.kafka.broker, "redis_url": stack.redis.url, "worker": {"port": port}}
        settings, path = Settings.model_validate(values), write_config(stack.folder / "absa.toml", values)
        asyncio.run(ensure_topics(settings))
        worker = on_exit.enter_context(
            absa_process("worker", "--config", path, log=stack.folder / "worker.log")
        )
        bad_rows = sum(asyncio.run(send_file(settings, file, topic))[1] for topic, file in uploads.items())
        with console.status("Starting a worker"):
            worker.wait_until(lambda: is_ready(port))

        console.rule("[bold]absa[/]: posts → Kafka → worker → opinions topic → Redis", style="blue")
        if not files:
            console.print("These posts are made up, and so are their brands. The opinions are the model's.\n")
        refused = asyncio.run(show(settings, console, worker, not files, path if keep else None))
    if bad_rows or refused:
        raise AbsaError(f"bad rows, left out: {bad_rows + refused:,}; `absa analyze FILE` explains each")
    if not files:
        console.print("Now try your own: [bold]absa demo reviews.csv --domain restaurants")


def stem(file: FileOptions) -> str:
    assert file.file is not None
    return file.file.name.lstrip(".").partition(".")[0]


def borrowed(own: Settings, model: Path | None, uploads: dict[str, FileOptions]) -> dict[str, Any]:
    """The demo's settings. Of the user's, it takes only those of the analysis: never a service's address."""
    analysis = {"entities", "aspects", "limits", "device"}
    values = own.model_dump(mode="json", include=analysis, exclude_unset=True)
    if model := model or own.model:
        values["model"] = str(model.resolve())
    inputs = [InputSettings(topic=topic) for topic in SAMPLE_TOPICS]
    inputs += [file.apply_to(InputSettings(topic=topic)) for topic, file in uploads.items()]
    values["inputs"] = [source.model_dump(mode="json", exclude_defaults=True) for source in inputs]
    return values | {"kafka": {"partitions": 1}}  # so that posts are shown in their file's order


def is_ready(port: int) -> bool:
    with closing(HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == HTTPStatus.OK


async def show(
    settings: Settings, console: Console, worker: Process, samples: bool, kept: Path | None
) -> int:
    """Gives the number of messages that the worker refused."""
    async with watching(settings, console, worker) as audience:
        pause = SECONDS_A_SAMPLE if console.is_terminal else 0
        sending = asyncio.create_task(send_samples(settings, pause) if samples else asyncio.sleep(0))
        await audience.watch(lambda: not sending.done())
        await sending
        if kept:
            console.print(
                "The services stay up until Ctrl-C. In another terminal:\n"
                f"  absa send FILE --topic reviews --config {kept}\n"
                f"  absa report --config {kept}\n",
                markup=False,
                soft_wrap=True,
            )
            while True:
                await wait_for(audience.has_news, worker)
                await audience.watch(lambda: False)
        return audience.tally.dead_letters


async def send_samples(settings: Settings, pause: float) -> None:
    """A review, then a tweet, and so on."""
    lines = [path.read_bytes().splitlines() for path in SAMPLE_POSTS]
    async with open_producer(settings) as producer:
        for posts in zip(*lines, strict=True):
            for topic, post in zip(SAMPLE_TOPICS, posts, strict=True):
                await publish(producer, topic, [(None, post)])
                await asyncio.sleep(pause)
