"""Posts that went through Kafka and a real worker, and a recount of their records."""

import asyncio
import csv
import io
import json
import random
import time
import urllib.error
import urllib.request
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.store.opinions import POLARITIES
from worker.kafka.producer import open_producer
from worker.kafka.reader import open_reader

HOUR, DAY = 3600, 86_400
ARABIC = "فندق النخيل"
MARKUP = '=1+1 <img src=x onerror="alert(1)"> #&?/'
TOKEN = "a-token-for-these-tests"
PLAIN = ("Acme", "Globex", "Initech")
ASPECTS = ("FOOD#QUALITY", "FOOD#PRICES", "SERVICE#GENERAL", "DELIVERY#GENERAL")
SENTENCES = ("Great pasta, rude waiter.", "The food was terrible.", "Lovely place, friendly staff.")

Reply = namedtuple("Reply", "status headers body")


def stamp(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def opinion(entity, aspect, polarity, span):
    found = {"confidence": 0.9, "sentence": span, "evidence": span}
    return {"entity": entity, "aspect": aspect, "polarity": polarity} | found


def record(number, entity, aspect, polarity, at, before="😀 About it: ", evidence="the evidence", **more):
    """A record as a worker would publish it, whose labels depend on no model."""
    span = [len(before), len(before + evidence)]
    value = {
        "version": 1,
        "id": str(number),
        "created_at": stamp(at),
        "polarity": polarity,
        "text": f"{before}{evidence} ({number}).",
        "entities": [{"name": entity, "polarity": polarity}],
        "opinions": [opinion(entity, aspect, polarity, span)],
    }
    return f"made-up/{number}".encode(), json.dumps(value | more).encode()


def history(now):
    """No post is within three hours of a whole number of days ago, so no range's edge passes one."""
    draw = random.Random(1)
    for number in range(2400):
        entity, aspect = draw.choices(PLAIN, (5, 3, 1))[0], draw.choice(ASPECTS)
        days = draw.choice([draw.randrange(14), draw.randrange(14), draw.randrange(50)])
        turned = entity == "Acme" and aspect == "DELIVERY#GENERAL" and days < 7
        polarity = draw.choices(POLARITIES, (1, 1, 18) if turned else (6, 2, 2))[0]
        yield record(number, entity, aspect, polarity, now - days * DAY - draw.uniform(3, 21) * HOUR)
    at = now - 4 * HOUR
    yield record("ancient", "Dormant", ASPECTS[0], "positive", now - 3000 * DAY)
    yield record("old", "Dormant", ASPECTS[0], "neutral", now - 200 * DAY)
    yield record("rtl", ARABIC, ASPECTS[2], "negative", at, "@hotel الغرفة نظيفة لكن ", "الخدمة سيئة")
    yield record(
        "markup",
        MARKUP,
        MARKUP,
        "negative",
        at,
        "@x <script>alert(1)</script>",
        "<b>y</b>",
        author=MARKUP,
        url="javascript:alert(1)",
    )
    yield record(
        "linked", "Globex", ASPECTS[0], "positive", now - 2 * HOUR, url="https://example.com/posts/1"
    )
    for number in range(30):
        yield record(f"few-{number}", f"Shop {number:02}", ASPECTS[0], "positive", at)
    for number in range(40):  # enough for an alert
        yield record(f"jump-{number}", "Initech", ASPECTS[2], "negative", now)


def posts(now):
    for number in range(30):
        post = {"id": number, "text": SENTENCES[number % 3], "entity": "Luigi's", "domain": "restaurants"}
        yield None, json.dumps(post | {"created_at": stamp(now - (4 + number % 12) * HOUR)}).encode()


def run(coroutine):
    """On another thread, since Playwright keeps an event loop running on this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def fetch(url, *, body=None, headers=None, method=None):
    class Stay(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *_):
            return None

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), Stay)
    try:
        reply = opener.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=200)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return Reply(reply.status, reply.headers, reply.read())


def rows(reply):
    assert reply.status == 200 and reply.headers["Content-Type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"), newline="")))


class Site:
    def __init__(self, config, settings, worker, url):
        self.config, self.settings, self.worker, self.url = config, settings, worker, url
        self.records = []

    def request(self, path, **query):
        return fetch(f"{self.url}api/v1/{path}?{urlencode(query, doseq=True)}")

    def get(self, path, **query):
        reply = self.request(path, **query)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def send(self, messages, topic=None):
        async def send():
            async with open_producer(self.settings) as producer:
                await producer.publish(topic or self.settings.output_topic, list(messages))

        run(send())

    def settle(self):
        """Read the opinions topic into `records`, and wait until both stores have as many mentions."""

        async def latest():
            async with open_reader(self.settings) as consumer:
                places = await consumer.topic_bounds(self.settings.output_topic)
                return {each.key: each.value async for batch in consumer.read(places) for each in batch}

        self.records = [json.loads(value) for value in run(latest()).values() if value]
        expected = sum(len(each["entities"]) for each in self.records)
        self.worker.wait_until(
            lambda: all(
                self.get("overview", range="all", **query)["mentions"]["total"] == expected
                for query in ({}, {"where": "absent:"})
            )
        )

    def matching(self, entity=None, aspect=None, start=0, end=None):
        """(record, polarity) for each mention, or for each opinion on the aspect."""
        for each in self.records:
            if start <= seconds(each["created_at"]) < (end or time.time() + 60):
                if aspect is None:
                    found = [m for m in each["entities"] if entity in (None, m["name"])]
                else:
                    own = [o for o in each["opinions"] if o["entity"] == entity]
                    found = [o for o in own if aspect in (o["aspect"], o["aspect"].split("#")[0])]
                yield from ((each, item["polarity"]) for item in found)

    def recount(self, *filters, **more):
        counts = Counter(polarity for _, polarity in self.matching(*filters, **more))
        return {polarity: counts[polarity] for polarity in POLARITIES}


def net(counts):
    return 100 * (counts["positive"] - counts["negative"]) / sum(counts.values())


def status_when(server, url, **expected):
    seen = {}

    def holds():
        seen.clear()
        seen.update(json.loads(fetch(f"{url}api/v1/status").body))
        return expected.items() <= seen.items()

    try:
        server.wait_until(holds, 60)
    finally:
        print(seen)  # shown on a failure
    return seen
