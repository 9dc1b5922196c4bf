"""Made-up opinion records, and a recount of them that shares no code with the store."""

import json
import random
from collections import namedtuple
from datetime import UTC, datetime

POLARITIES = ("positive", "neutral", "negative")

Record = namedtuple("Record", "key value timestamp offset headers", defaults=[0, ()])


def opinion_record(mentions=(), opinions=(), at=None, **fields):
    """mentions: (entity, polarity); opinions: (entity, aspect, polarity); at: epoch seconds."""
    created_at = None if at is None else datetime.fromtimestamp(at, UTC).isoformat()
    record = {
        "version": 1,
        "id": "1",
        "created_at": created_at,
        "text": "Made up.",
        "entities": [{"name": name, "polarity": polarity} for name, polarity in mentions],
        "opinions": [dict(zip(("entity", "aspect", "polarity"), each, strict=True)) for each in opinions],
    }
    return json.dumps(record | fields).encode()


def traffic(seed, count, *, posts=None):
    """(key, value) pairs. With fewer posts than records, some are edits; a tenth are deletions."""
    draw = random.Random(seed)
    now = datetime.now(UTC).timestamp()
    for _ in range(count):
        key = f"posts/{draw.randrange(posts or count)}".encode()
        entities = draw.sample(["acme", "globex", "initech", "hooli"], draw.randrange(3))
        mentions = [(entity, draw.choice(POLARITIES)) for entity in entities]
        opinions = [
            (draw.choice([*entities, None]), draw.choice(["PRICE", "SERVICE"]), draw.choice(POLARITIES))
            for _ in range(draw.randrange(3))
        ]
        at = now - draw.randrange(600)
        yield key, None if draw.random() < 0.1 else opinion_record(mentions, opinions, at)


def surviving(records):
    """The latest record under each key, less the deleted ones."""
    return [json.loads(value) for value in dict(records).values() if value is not None]


def tally(posts):
    totals = {}

    def of(entity):
        empty = {"entity": entity, "mentions": dict.fromkeys(POLARITIES, 0), "aspects": {}}
        return totals.setdefault(entity, empty)

    for post in posts:
        for mention in post["entities"]:
            of(mention["name"])["mentions"][mention["polarity"]] += 1
        for opinion in post["opinions"]:
            if opinion["entity"] is not None:
                aspects = of(opinion["entity"])["aspects"]
                aspects.setdefault(opinion["aspect"], dict.fromkeys(POLARITIES, 0))[opinion["polarity"]] += 1
    return totals


def recount(records):
    return tally(surviving(records))


def by_entity(report):
    return {each["entity"]: each for each in report.entities}
