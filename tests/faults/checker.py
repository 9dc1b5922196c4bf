"""The judge. It shares no code with the worker, not even the Kafka client: it reads with librdkafka.

It knows the topics, `absa status --json`, `absa report --json` and `export.csv`, as the docs describe them.
"""

import base64
import csv
import io
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from operator import itemgetter

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

PATIENCE_S = 240  # for any one thing to happen, on a slow and busy machine
MAX_TEXT_LENGTH = 100_000
TOMBSTONE = None


@dataclass
class Verdict:
    """Each field lists cases."""

    lost: list = field(default_factory=list)  # messages with no outcome
    doubled: list = field(default_factory=list)  # outcomes that no message accounts for
    not_last: list = field(default_factory=list)  # keys whose last record is not the post's last version
    mistallied: list = field(default_factory=list)  # figures of `absa status` that the input contradicts
    miscounted: list = field(default_factory=list)  # counts of `absa report` that the recount contradicts
    misarchived: list = field(default_factory=list)  # rows of the export that are lacking, extra or stale

    @property
    def is_clean(self):
        return not any(vars(self).values())

    def __str__(self):
        found = [(each.name.replace("_", " "), getattr(self, each.name)) for each in fields(self)]
        return ", ".join(f"{len(cases)} {name}{f' {cases[:3]}' if cases else ''}" for name, cases in found)


class Checker:
    """Each check reads on from the one before, and judges all that was ever read."""

    def __init__(self, broker, inputs, output_topic, dead_letter_topic):
        self.broker = broker
        self.inputs = inputs
        self.output_topic = output_topic
        self.dead_letter_topic = dead_letter_topic
        self.positions = {}
        self.messages = Counter()  # by kind
        # For each post, its versions in order: as sent, and as published.
        self.due, self.seen = defaultdict(list), defaultdict(list)
        self.letters_due, self.letters_seen = Counter(), Counter()
        self.tally_due = Counter()
        self.latest = {}  # by Kafka key: the cells that its last record counts in
        self.rows_due = {}  # by Kafka key: hashes of the rows that an export should have
        self.cells = {}  # so that equal ones are stored once

    def check(self, status, report, export=None):
        """Call it when all is idle, with the two commands' parsed output, and the export's text."""
        for topic in self.inputs:
            for message in self.read(topic):
                self.expect(message)
        for message in self.read(self.output_topic):
            self.note_record(message)
        for message in self.read(self.dead_letter_topic):
            letter = json.loads(message.value())
            self.letters_seen[origin_of(letter), hash(base64.b64decode(letter["value"]))] += 1

        verdict = Verdict()
        for post in self.due.keys() | self.seen.keys():
            due, seen = self.due.get(post, []), self.seen.get(post, [])
            if due != seen:
                verdict.lost += [post] * (Counter(due) - Counter(seen)).total()
                verdict.doubled += [post] * (Counter(seen) - Counter(due)).total()
                verdict.not_last += [post] * (due[-1:] != seen[-1:])
        verdict.lost += (self.letters_due - self.letters_seen).elements()
        verdict.doubled += (self.letters_seen - self.letters_due).elements()
        verdict.mistallied = differences(self.tally_due, tally_of(status))
        recount = Counter(cell for cells in self.latest.values() for cell in cells)
        verdict.miscounted = differences(recount, counts_of(report))
        if export is not None:
            due = Counter((key, row) for key, rows in self.rows_due.items() for row in rows)
            verdict.misarchived = differences(due, rows_of(export))
        return verdict

    def expect(self, message):
        origin = message.topic(), message.partition(), message.offset()
        kind, post = classify(message.value())
        if kind == "skip":
            outcome = "skipped"
        elif kind == "poison":
            outcome = "dead_letters"
            self.letters_due[origin, hash(message.value())] += 1
        else:
            outcome = "published"
            # A post with no id is known by its origin.
            versions = self.due[f"{message.topic()}/{post['id']}" if "id" in post else origin]
            if kind == "post":
                kind = "repeat or edit" if versions else "post"
            versions.append(TOMBSTONE if kind == "delete" else hash((origin, post["text"])))
        self.messages[kind] += 1
        self.tally_due[*origin[:2], outcome] += 1

    def note_record(self, message):
        key = message.key().decode()
        if message.value() is None:
            self.seen[key].append(TOMBSTONE)
            self.latest.pop(key, None)
            self.rows_due.pop(key, None)
            return
        record = json.loads(message.value())
        origin = origin_of(record)
        self.seen[origin if origin in self.due else key].append(hash((origin, record["text"])))
        cells = [(each["name"], None, each["polarity"]) for each in record["entities"]]
        cells += [
            (each["entity"], each["aspect"], each["polarity"])
            for each in record["opinions"]
            if each["entity"] is not None
        ]
        self.latest[key] = tuple(self.cells.setdefault(cell, cell) for cell in cells)
        # A row for each opinion, or one for a post with none.
        first = next(iter(record["entities"]), {"name": "", "polarity": record["polarity"]})
        labels = [(each["entity"] or "", each["aspect"], each["polarity"]) for each in record["opinions"]]
        post = record["text"], "; ".join(each["name"] for each in record["entities"])
        self.rows_due[key] = [
            row_hash(*each, *post) for each in labels or [(first["name"], "", first["polarity"])]
        ]

    def read(self, topic):
        """The committed messages, to the very end: a transaction that is left open is an error."""
        ends = end_offsets(self.broker, topic)
        reader = open_reader(self.broker, "read_committed")
        try:
            reader.assign([TopicPartition(topic, n, self.positions.get((topic, n), 0)) for n in ends])
            deadline = time.monotonic() + PATIENCE_S
            while ends:
                assert time.monotonic() < deadline, f"{topic} cannot be read to its ends, {ends}"
                for message in reader.consume(5000, 0.05):
                    deadline = time.monotonic() + PATIENCE_S
                    if not (error := message.error()):
                        self.positions[topic, message.partition()] = message.offset() + 1
                        yield message
                    elif error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    elif message.offset() >= ends.get(message.partition(), 0):
                        ends.pop(message.partition(), None)
        finally:
            reader.close()


def open_reader(broker, isolation, group="checker"):
    """It joins no group and commits nothing."""
    return Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": group,
            "isolation.level": isolation,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 50,
            "log_level": 0,
        }
    )


def end_offsets(broker, topic):
    """By partition, with open transactions' records."""
    reader = open_reader(broker, "read_uncommitted")
    try:
        partitions = reader.list_topics(topic, PATIENCE_S).topics[topic].partitions
        return {n: reader.get_watermark_offsets(TopicPartition(topic, n), PATIENCE_S)[1] for n in partitions}
    finally:
        reader.close()


def classify(value):
    """What the `json` format makes of a message, as far as the suite's traffic goes."""
    if not value:
        return "skip", None
    try:
        post = json.loads(value.decode())
    except (ValueError, RecursionError):
        return "poison", None
    if not isinstance(post, dict):
        return "poison", None
    if post.get("deleted") and "id" in post:
        return "delete", post
    if isinstance(post.get("text"), str) and len(post["text"]) <= MAX_TEXT_LENGTH:
        return "post", post
    return "poison", None


def origin_of(document):
    origin = document["origin"]
    return origin["topic"], origin["partition"], origin["offset"]


def tally_of(status):
    tally = Counter()
    for row in status:
        place = row["topic"], row["partition"]
        tally[*place, "published"] = row["published"]
        tally[*place, "dead_letters"] = row["dead_letters"]
        tally[*place, "skipped"] = sum(row["skipped"].values())
    return tally


def counts_of(report):
    counts = Counter()
    for row in report:
        for aspect, by_polarity in [(None, row["mentions"]), *row["aspects"].items()]:
            for polarity, count in by_polarity.items():
                counts[row["entity"], aspect, polarity] += count
    return counts


def row_hash(*cells):
    return hash(tuple(cell.lstrip("'") for cell in cells))  # the export guards cells against spreadsheets


def rows_of(export):
    csv.field_size_limit(4 * MAX_TEXT_LENGTH)
    compared = itemgetter("entity", "aspect", "polarity", "text", "entities")
    rows = csv.DictReader(io.StringIO(export, newline=""))
    return Counter((f"{row['topic']}/{row['id']}", row_hash(*compared(row))) for row in rows)


def differences(due, given):
    return [(name, due[name], given[name]) for name in due.keys() | given.keys() if due[name] != given[name]]
