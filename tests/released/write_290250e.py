"""Writes the folder 290250e/ with the code of that release. Its files are never to be written again.

    git worktree add ../release 290250e
    PYTHONPATH=../release python -P tests/released/write_290250e.py

A worker of the release reads made-up posts. What it left in Kafka and Redis is kept, with what the release
read from that. A later release that changes a format gets a script and a folder of its own.
"""

import asyncio
import json
import time
from base64 import b64encode
from contextlib import ExitStack, aclosing
from dataclasses import asdict
from pathlib import Path
from string import ascii_lowercase

import redis
import torch
from absa_nn.folder import Domain, ModelFolder
from absa_nn.network import Network, Sizes
from absa_nn.tokenise import RESERVED, Tokenizer
from tests.stream.site import Site
from worker.alerts.reader import AlertReader
from worker.stack import Kafka, Redis, scratch_folder
from worker.stack.launch import absa_process, isolated_settings, write_config
from worker.stack.process import free_ports
from worker.store.posts import PostReader

from absa_nn import Analyzer
from tests.alerts.scene import webhook
from training.readers import read_corpus
from training.tune import tune
from worker.store.reader import Reader

OUT = Path(__file__).with_name("290250e")
NOW, DAY = int(time.time()), 86_400
ENTITIES = ("Acme", "Café Ñu")
PARTS = {"brakes": "BRAKES", "saddle": "SADDLE"}
WORDS = {"great": "positive", "lovely": "positive", "awful": "negative", "poor": "negative"}


def post(name, text, seconds_ago, **fields):
    return json.dumps({"id": name, "text": text, "created_at": NOW - seconds_ago, **fields}).encode()


FIRST = [
    post("old", "Acme has friendly staff and fair prices.", 20 * DAY, lang="en", author="ana", rating=5),
    post("ancient", "The Acme app was slow that year.", 900 * DAY),  # older than any bucket
    post("both", "I love the coffee at Café Ñu. Acme delivery was awful.", DAY, url="https://example.com/1"),
    post("spanish", "La comida de Café Ñu es deliciosa 😋", 3 * DAY, lang="es", domain="restaurants"),
    post("nobody", "What a lovely morning.", 3600),
    post("edited", "Acme support is excellent.", 7200),
    post("deleted", "Café Ñu is far too expensive.", 7200),
    b'{"id": "broken", "text": ',
    b"\xff\xfe is not UTF-8",
]
LATER = [post("edited", "Acme support is useless.", 7200), b'{"id": "deleted", "deleted": true}']
SPIKE = [post(f"spike{n}", f"Acme service is terrible, {n + 2} hours on hold.", 60) for n in range(12)]


def save(name, value):
    (OUT / name).write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n", "utf-8")


def save_lines(name, rows):
    (OUT / name).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def as_text(data):
    """Bytes that are not UTF-8 are wrapped, so that the rest of a file stays readable."""
    try:
        return data.decode() if isinstance(data, bytes) else data
    except UnicodeDecodeError:
        return {"base64": b64encode(data).decode()}


def commands(server):
    for key in sorted(server.keys()):
        if server.type(key) == b"hash":
            yield ["HSET", key, *(part for pair in sorted(server.hgetall(key).items()) for part in pair)]
        else:
            members = server.zrange(key, 0, -1, withscores=True)
            yield ["ZADD", key, *(part for member, score in members for part in (score, member))]


async def read_back(settings):
    async with aclosing(Reader(settings)) as reader:
        steps = ("minute", "hour", "day")
        return {
            "written_at": NOW,
            "report": asdict(await reader.report()),
            "series": {e: {s: await reader.series(e, s, 0, NOW + DAY) for s in steps} for e in ENTITIES},
            "posts": {e: (await PostReader(reader.store).find(e, limit=100)).items for e in ENTITIES},
            "alerts": (await AlertReader(reader.store).find()).items,
        }


def write_stream(folder):
    with ExitStack() as running:
        kafka, server = (running.enter_context(kind(folder / kind.__name__)) for kind in (Kafka, Redis))
        url, received = running.enter_context(webhook())
        values = isolated_settings(
            "released", kafka.broker, server.url, kafka={"partitions": 2}, store={"shards": 2},
            worker={"port": free_ports(1)[0]}, entities={name: {} for name in ENTITIES},
            alerts={"webhook_url": url, "webhook_format": "slack", "check_every_s": 5},
        )  # fmt: skip
        site = Site(write_config(folder / "absa.toml", values), running)
        site.create_topics()
        start = absa_process("worker", "--config", site.config, log=folder / "log")
        worker, settings = running.enter_context(start), site.settings
        site.workers.append(worker)
        site.send(FIRST, partition=0, headers=[("source", b"fixture")])
        site.wait_for_mentions(7)
        site.send(LATER + SPIKE, partition=0)
        site.wait_for_mentions(18)

        def is_sent():
            alerts = asyncio.run(read_back(settings))["alerts"]
            return alerts and set(alerts[0]["delivery"].values()) == {"sent"}

        worker.wait_until(is_sent, 60)
        topics = {"opinions": settings.output_topic, "dead-letters": settings.dead_letter_topic}
        for name, topic in (topics | {"alerts": settings.alerts.topic}).items():
            fields = ("partition", "offset", "timestamp", "key", "value")
            rows = ({field: as_text(getattr(each, field)) for field in fields} for each in site.read(topic))
            save_lines(f"{name}.jsonl", rows)
        save("slack.json", received[0]["body"])
        save_lines("redis.jsonl", (list(map(as_text, each)) for each in commands(redis.from_url(server.url))))
        save("expected.json", asyncio.run(read_back(settings)))


def write_model(folder):
    rows = [(f"The {part} felt {word}.", PARTS[part], WORDS[word]) for part in PARTS for word in WORDS]
    (folder / "labels.csv").write_text("text,aspect,polarity\n" + "\n".join(map(",".join, rows)))
    words = [f"▁{word}" for word in ("the", "felt", ".", *PARTS, *WORDS, *ascii_lowercase)]
    pieces = [(piece, 0.0) for piece in RESERVED] + [(piece, -5.0) for piece in (*words, *ascii_lowercase)]
    torch.manual_seed(0)
    sizes, domains = Sizes(embedding=16, features=32, keys=13, hidden=16), {"general": Domain(["OVERALL"])}
    base = ModelFolder("tiny", domains, Tokenizer(pieces), torch.randn(len(pieces), 16), Network(sizes, 1))
    documents = read_corpus(folder / "labels.csv", "bikes").documents
    tune(base, documents, "bikes", OUT / "model", 400, torch.device("cpu"), print)
    analyzer, texts = Analyzer.load(OUT / "model", device="cpu"), [text for text, _, _ in rows]
    results = map(asdict, analyzer.analyze(texts, "bikes"))
    save("model.json", {"name": analyzer.name, "results": dict(zip(texts, results, strict=True))})


if __name__ == "__main__":
    OUT.mkdir()
    with scratch_folder() as scratch:
        write_model(scratch)
        write_stream(scratch)
