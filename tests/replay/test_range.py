"""Which messages a replay reads, and that it ends."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.agents.site import post, posts
from worker.kafka.reader import open_reader
from worker.replay.options import Bounds
from worker.replay.ranges import fix_ranges, read_range
from worker.replay.run import Replay

DAY_MS = 86_400_000


def ids(records):
    return [record["id"] for record in records]


def days_ago(days):
    return int(time.time() * 1000 - days * DAY_MS)


def cut(site, before):
    return lambda admin: admin.delete_records({TopicPartition(site.input, 0): RecordsToDelete(before)})


def test_empty_topic_ends_with_nothing_and_passes_no_gate(site):
    done = site.run("replay", "--against", "published", "--fail-under", "0", status=1)
    assert "0 records" in done.stdout
    assert done.stderr == "Error: there is no agreement to check\n"


def test_transactions_give_only_their_committed_posts_and_an_open_one_holds_nothing_up(site):
    async def write():
        async with AIOKafkaProducer(bootstrap_servers=site.broker, transactional_id=site.input) as producer:
            for number, partition, is_kept in (
                (0, 0, True),
                (1, 0, False),
                (2, 0, True),
                (3, 0, False),
                (4, 1, False),
            ):
                await producer.begin_transaction()
                await producer.send_and_wait(site.input, post(number), partition=partition)
                await (producer.commit_transaction() if is_kept else producer.abort_transaction())
            await producer.begin_transaction()
            await producer.send_and_wait(site.input, post(5), partition=0)
            replayed = await asyncio.to_thread(site.replayed)
            await producer.abort_transaction()
            return replayed

    assert ids(asyncio.run(write())) == ["p0", "p2"]


def test_posts_that_come_after_the_start_are_left_out(site, monkeypatch):
    site.send(posts(0, 3), partition=0)
    analyse = Replay.analyse

    async def late(*arguments):
        await asyncio.to_thread(site.send, posts(3, 6), partition=0)
        await analyse(*arguments)

    monkeypatch.setattr(Replay, "analyse", late)
    assert ids(site.replayed()) == ["p0", "p1", "p2"]


def test_times_and_offsets_choose_exactly_their_messages_even_out_of_order(site):
    for number, age in enumerate((5, 3, 0.5, 4.5, 2, 0.1)):
        site.send([post(number)], partition=0, timestamp_ms=days_ago(age))
    site.send(posts(6, 9), partition=1)
    assert ids(site.replayed("--since", "4d", "--until", "24h")) == ["p1", "p4"]
    assert ids(site.replayed("--offsets", "1:3")) == ["p1", "p2", "p7", "p8"]
    assert ids(site.replayed("--offsets", "0=4:")) == ["p4", "p5"]


def test_retention_is_reported_only_where_it_reaches_into_the_range(site):
    for number, age in enumerate((6, 5, 3, 1)):
        site.send([post(number)], partition=0, timestamp_ms=days_ago(age))
    site.admin(cut(site, 2))
    summary = site.replay()
    assert summary["messages"] == 2
    assert summary["notices"] == [
        f"Retention has removed part of the range: {site.input} has lost partition 0 before offset 2"
    ]

    async def notices(since, *offsets):
        said = []
        async with open_reader(site.settings) as reader:
            await fix_ranges(reader, site.input, Bounds.parse(since, None, offsets), said.append)
        return len(said)

    ranges = ("4d",), ("2d",), (None, "1:"), (None, "2:")
    assert [asyncio.run(notices(*each)) for each in ranges] == [1, 0, 1, 0]


def test_retention_that_overtakes_the_replay_is_reported(site):
    site.send(posts(0, 5), partition=0)
    site.admin(cut(site, 3))
    said = []

    async def read():
        async with open_reader(site.settings, auto_offset_reset="none") as reader:
            batches = read_range(reader, TopicPartition(site.input, 0), range(5), None, said.append)
            return [message.offset async for batch in batches for message in batch]

    assert asyncio.run(read()) == [3, 4]
    assert "offsets 0 to 2 of partition 0" in said[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--since", "lately"], "takes an age"),
        (["--since", "1d", "--until", "2d"], "must be earlier"),
        (["--offsets", "5"], "takes START:END"),
        (["--offsets", "9=1:2"], "has no partition 9"),
        (["--topic", "not a name"], "cannot name a topic"),
        (["--topic", "no-such-topic"], "there is no topic"),
        (["--model", "no-such-folder"], "not a model folder"),
        (["--domain", "bikes"], "unknown domain"),
        (["--fail-under", "f1=3"], "knows no measure"),
        (["--fail-under", "0.8"], "write 80"),
        (["--fail-under", "nan"], "takes a number"),
        (["--fail-under", "agreement=80"], "needs --against"),
        (["--report", "no-such-folder/report.html"], "there is no folder"),
        (["--unsure", "posts.xlsx"], ".csv or .jsonl"),
        (["--out", "a.jsonl", "--labels", "a.jsonl"], "a file of their own"),
        (["--out", "-", "--json"], "both want standard output"),
    ],
)
def test_slip_in_the_command_is_one_line(site, arguments, words):
    [line] = site.run("replay", *arguments, status=1).stderr.splitlines()
    assert words in line


def test_records_never_replace_a_file_of_labels(site, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("text,aspect,polarity\n")
    done = site.run("replay", "--out", labels, status=1)
    assert ("does not hold opinion records" in done.stderr, labels.read_text()) == (
        True,
        "text,aspect,polarity\n",
    )
