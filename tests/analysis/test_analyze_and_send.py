"""`absa analyze` and `absa send`, the latter on real Kafka."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
from click.testing import CliRunner

from absa_nn.models.folder import BUNDLED, read_folder
from tests.services import ABSA, run_absa
from worker.analysis.file_analysis import POOL_AFTER_BYTES
from worker.analysis.pipeline import Pipeline
from worker.cli import main
from worker.kafka.reader import open_reader
from worker.local.stack.launch import environment
from worker.settings import load_settings

pytestmark = pytest.mark.usefixtures("quick_loading")


def absa(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def batches_in(settings, topic):
    async def collect():
        async with open_reader(settings) as reader:
            return [batch async for batch in reader.read(await reader.topic_bounds(topic))]

    return asyncio.run(collect())


def test_analyze_answers_a_pipe_line_by_line():
    command = [*ABSA, "analyze", "--domain", "restaurants"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment()) as process:
        for number in range(3):
            process.stdin.write(b'{"id": %d, "text": "Great pasta."}\n\n' % number)
            process.stdin.flush()
            record = json.loads(process.stdout.readline())
            assert (record["id"], record["origin"], record["created_at"]) == (str(number), None, None)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 0


def test_analyze_reports_bad_rows_and_keeps_the_order(tmp_path):
    path = tmp_path / "posts.jsonl"
    path.write_text(
        "oops\n" + lines(*({"id": n, "text": "ok"} for n in range(4500)), {"id": 1, "deleted": True}, {})
    )
    done = absa("analyze", path, "--domain", "restaurants")
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == list(map(str, range(4500)))
    assert "line 1: not valid JSON" in done.stderr
    assert "line 4503: the post has no text" in done.stderr
    assert done.exit_code == 1


def padded(numbers):
    """Large rows that are quick to analyse."""
    return lines(*({"id": n, "text": f"Pasta {n} was great.", "padding": "x" * 1000} for n in numbers))


def test_analyze_gives_the_same_output_from_several_processes(tmp_path):
    path = tmp_path / "posts.jsonl"
    path.write_text(padded(range(9000)) + "oops\n" + lines({"id": 1, "deleted": True}) + padded(range(5)))
    alone, shared = absa("analyze", path, "--jobs", 1), run_absa("analyze", path, "--jobs", 3, check=False)
    assert (shared.stdout, shared.stderr, shared.returncode) == (alone.stdout, alone.stderr, 1)
    assert len(shared.stdout.splitlines()) == 9005


@contextmanager
def sharing(tmp_path):
    """An `absa analyze` that has forked, has answered all that it was given, and waits for more."""
    pipe, rows = subprocess.PIPE, 2 * POOL_AFTER_BYTES // 1000
    with subprocess.Popen(
        [*ABSA, "analyze", "--jobs", "2"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=environment(),
        process_group=0,
    ) as process:
        (tmp_path / "posts.jsonl").write_text(padded(range(rows)) + '{"text": "half a li')
        with subprocess.Popen(["cat", tmp_path / "posts.jsonl"], stdout=process.stdin):
            assert [json.loads(process.stdout.readline())["id"] for _ in range(rows)] == list(
                map(str, range(rows))
            )
        jobs = psutil.Process(process.pid).children()
        assert len(jobs) == 2
        yield process, jobs


def test_ctrl_c_ends_all_of_analyzes_processes_quietly(tmp_path):
    with sharing(tmp_path) as (process, jobs):
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == (b"Aborted!", 1)
        assert not any(job.is_running() for job in jobs)


def test_a_closed_pipe_ends_all_of_analyzes_processes_quietly(tmp_path):
    with sharing(tmp_path) as (process, jobs):
        process.stdout.close()
        process.stdin.write(b'ne"}\n')
        process.stdin.flush()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
        assert not any(job.is_running() for job in jobs)


def test_no_process_outlives_a_killed_analyze(tmp_path):
    with sharing(tmp_path) as (process, _):
        process.kill()
        assert process.communicate(timeout=30) == (b"", b"")  # the pipes close when the last has gone


def test_a_killed_process_is_an_error_and_not_a_gap(tmp_path):
    with sharing(tmp_path) as (process, jobs):
        jobs[0].kill()
        _, error = process.communicate(b'ne"}\n' + padded(range(2000)).encode())
        assert (process.returncode, len(error.splitlines())) == (1, 1)
        assert b"was killed" in error


def test_a_model_with_one_domain_needs_no_domain(tmp_path):
    stored = read_folder(BUNDLED, lambda stored: stored)
    aspects = [aspect for domain in stored.config["domains"].values() for aspect in domain["aspects"]]
    stored.config["domains"] = {"courses": {"aspects": aspects}}
    stored.write(tmp_path)
    (tmp_path / "a.txt").write_text("Great lectures.")
    assert json.loads(absa("analyze", tmp_path / "a.txt", "--model", tmp_path).stdout)["domain"] == "courses"
    assert "hotels" in absa("analyze", tmp_path / "a.txt", "--model", tmp_path, "--domain", "hotels").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format", "twitter"], "unknown format 'twitter'"),
        (["--domain", "cars"], "cars"),
        (["--field", "body=x"], "unknown field 'body'"),
        (["--field", "text"], "FIELD=COLUMN"),
        (["--encoding", "klingon"], "unknown encoding"),
        (["--topic", "nowhere"], "no input 'nowhere'"),
        (["--type", "csv", "--format", "yelp"], "for JSON files"),
    ],
)
def test_a_wrong_option_gets_one_line(tmp_path, arguments, cause):
    (tmp_path / "a.jsonl").touch()
    done = absa("analyze", tmp_path / "a.jsonl", *arguments)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert done.exit_code == 1


@pytest.mark.parametrize(
    ("file_name", "content", "source", "options"),
    [
        ("a.jsonl", lines({"text": "Good"}, {"text": "Good"}, {"id": 1, "text": "Acme is bad"}), {}, []),
        (
            "a.csv",
            "Review;Date\nGood;1.2.2024\nGood;1.2.2024\n",
            {},
            ["--entity", "Acme", "--domain", "hotels"],
        ),
        ("a.txt", "Good\nGood\n", {"entity": "luigis"}, []),
        ("a.json", json.dumps([{"a": {"b": "x<br>y"}}] * 2), {}, ["--field", "text=a.b", "--html"]),
        ("a.jsonl", lines({"limit": {}}, {"id_str": "1", "text": "Acme &amp; me"}), {"format": "x_v1"}, []),
        ("a.jsonl", lines({"asin": "B", "text": "Good", "rating": 5.0}), {}, ["--format", "amazon_2023"]),
    ],
    ids=["json", "csv", "text", "mapped", "feed", "converted"],
)
def test_records_through_kafka_equal_those_of_analyze(
    tmp_path, make_config, name, analyzer, file_name, content, source, options
):
    path = tmp_path / file_name
    path.write_text(content)
    config = make_config(inputs=[{"topic": name, "domain": "restaurants"} | source], entities={"acme": {}})
    arguments = [path, "--topic", name, "--config", config, *options]
    expected = [json.loads(line) for line in absa("analyze", *arguments).stdout.splitlines()]
    assert absa("send", *arguments).exit_code == 0

    settings = load_settings(config)
    pipeline = Pipeline(settings, analyzer)
    found = {}
    for batch in batches_in(settings, name):
        for *_, value in pipeline.process(settings.inputs[0], batch[0].partition, batch).records:
            record = json.loads(value)
            found[record["id"]] = record
    assert len(found) == len(expected) > 0
    for record in expected:
        fallback = {} if record["created_at"] else {"created_at": None}
        assert found[record["id"]] | {"origin": None} | fallback == record


def test_send_keeps_the_versions_of_a_post_in_order(tmp_path, make_config, name):
    def versions(number):
        first, second = f"{number}a", f"{number}b"
        return [
            {"data": {"id": first, "text": "one"}},
            {"data": {"id": second, "text": "two", "edit_history_tweet_ids": [first, second]}},
            {"data": {"delete": {"tweet": {"id": second}}}},
        ]

    path = tmp_path / "a.jsonl"
    path.write_text(lines(*(versions(number)[step] for step in range(3) for number in range(20))))
    config = make_config(inputs=[{"topic": name, "format": "x_v2"}])
    assert absa("send", path, "--topic", name, "--config", config).exit_code == 0
    messages = [message for batch in batches_in(load_settings(config), name) for message in batch]
    assert len({message.partition for message in messages}) > 1
    for number in range(20):
        own = [json.loads(message.value) for message in messages if message.key == b"%da" % number]
        assert own == versions(number)


@pytest.mark.parametrize("options", [(), ("--entity", "acme")])
def test_send_deletes_the_copy_that_0_2_0_stored_under_a_rows_key(tmp_path, make_config, name, options):
    path = tmp_path / "a.csv"
    path.write_text("doc_id,text,date,plan\n501,Cold soup.,2024-04-14,pro\n502,Fine fish.,a week ago,\n")
    config = make_config(kafka={"partitions": 1})
    done = absa("send", path, "--topic", name, "--config", config, "--attribute", "plan", *options)
    assert f"sent to {name}: 2" in done.stderr
    first, deletion, second, _ = (
        json.loads(message.value) for batch in batches_in(load_settings(config), name) for message in batch
    )
    assert (first["id"], first["created_at"], first["attributes"]) == ("501", "2024-04-14", {"plan": "pro"})
    assert deletion == {"id": "row-7bcec23d7f6dba1d1938ad37", "deleted": True}
    assert (second["id"], second["undated"]) == ("502", True)


def test_send_reports_what_the_worker_or_the_broker_would_refuse(tmp_path, make_config, name):
    path = tmp_path / "a.jsonl"
    path.write_text(lines({"text": 1}, {"text": "a", "padding": "x" * 1_500_000}, {"text": "fine"}))
    config = make_config()
    done = absa("send", path, "--topic", name, "--config", config)
    assert "line 1: text must be" in done.stderr
    assert "line 2: it is over" in done.stderr
    assert done.exit_code == 1
    assert [[each.value for each in batch] for batch in batches_in(load_settings(config), name)] == [
        [b'{"text": "fine"}']
    ]


def test_send_refuses_a_table_for_a_topic_of_another_format(tmp_path, make_config, name):
    (tmp_path / "a.csv").write_text("text\nGood\n")
    config = make_config(inputs=[{"topic": name, "format": "yelp"}])
    done = absa("send", tmp_path / "a.csv", "--topic", name, "--config", config)
    assert "read in another format" in done.stderr
