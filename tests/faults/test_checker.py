"""The checker's every kind of finding, on topics that are written by hand."""

import base64
import json

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.faults.checker import Checker

INPUT = [b'{"id": "a", "text": "old"}', b'{"id": "a", "text": "new"}', b"poison", None]


@pytest.fixture
def judge(broker, name):
    """The kinds of finding, given the offsets of the messages that have a record or a dead letter."""
    topics = source, output, dead_letters = [f"{name}-{role}" for role in ("posts", "opinions", "letters")]
    admin = AdminClient({"bootstrap.servers": broker})
    for created in admin.create_topics([NewTopic(topic, 1) for topic in topics]).values():
        created.result()

    def origin(offset):
        return {"origin": {"topic": source, "partition": 0, "offset": offset}}

    def judge(records=(0, 1), letters=(2,), skipped=1, mentions=1, archived=("new",)):
        producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
        for value in INPUT:
            producer.produce(source, value)
        for offset in records:
            found = {
                "entities": [{"name": "acme", "polarity": "neutral"}],
                "opinions": [],
                "polarity": "neutral",
            }
            producer.produce(
                output, json.dumps(json.loads(INPUT[offset]) | found | origin(offset)), f"{source}/a"
            )
        for offset in letters:
            value = base64.b64encode(INPUT[offset]).decode()
            producer.produce(dead_letters, json.dumps({"value": value} | origin(offset)))
        assert producer.flush(60) == 0
        tally = {"published": 2, "dead_letters": 1, "skipped": {"tombstone": skipped}}
        status = [{"topic": source, "partition": 0} | tally]
        report = [{"entity": "acme", "mentions": {"neutral": mentions}, "aspects": {}}]
        export = "topic,id,entity,aspect,polarity,entities,text\n"
        export += "".join(f"{source},a,acme,,neutral,acme,{text}\n" for text in archived)
        verdict = Checker(broker, [source], output, dead_letters).check(status, report, export)
        return {kind for kind, cases in vars(verdict).items() if cases}

    return judge


@pytest.mark.parametrize(
    ("outcome", "findings"),
    [
        ({}, set()),
        ({"records": [1]}, {"lost"}),
        ({"records": [0, 1, 1]}, {"doubled"}),
        ({"records": [1, 0], "archived": ["old"]}, {"not_last"}),
        ({"letters": []}, {"lost"}),
        ({"letters": [1, 2]}, {"doubled"}),
        ({"skipped": 2}, {"mistallied"}),
        ({"mentions": 2}, {"miscounted"}),
        *(({"archived": texts}, {"misarchived"}) for texts in ([], ["old"], ["new", "new"])),
    ],
    ids=str,
)
def test_the_checker_names_what_is_wrong(judge, outcome, findings):
    assert judge(**outcome) == findings
