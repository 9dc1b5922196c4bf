import asyncio
import json
import re
import signal
import socket
import stat
import sys
from urllib.request import urlopen

import psutil
import pytest
import redis

from absa_nn import AbsaError
from tests.services import survivors
from worker.ingest.files.sending import send_posts
from worker.kafka.clients import check_broker
from worker.local.stack import Process
from worker.local.up import folder as files
from worker.local.up.system import Restarts, dashboard_port
from worker.settings import Settings, load_settings

SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


def addresses_of(up):
    up.wait_until(lambda: '"url"' in up.log.read_text())
    return json.loads(re.search("{.*}", up.log.read_text())[0])


def send(config, numbers):
    posts = [{"id": number, "text": "Great pasta.", "entity": "luigis"} for number in numbers]
    asyncio.run(send_posts(load_settings(config, {}), posts, "reviews", pytest.fail))


def counts(url):
    """In Redis, and in the archive."""
    with urlopen(f"{url}/api/v1/entities") as totals, urlopen(f"{url}/api/v1/export.jsonl") as rows:
        ids = {json.loads(row)["id"] for row in rows}
        return sum(sum(each["mentions"].values()) for each in json.load(totals)), len(ids)


def test_up_keeps_what_it_accepted_through_kills_of_a_part_and_of_itself(start_absa, tmp_path):
    data = tmp_path / "données, 1"
    up = start_absa("up", "--data", data, "--port", 0, env={"ABSA_BROKER": "127.0.0.1:1"})
    first, config = addresses_of(up), data / "absa.toml"
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    with pytest.raises(AbsaError, match="in use by another"), files.claimed(data):
        pass
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(first["redis_url"]).ping()
    with pytest.raises(AbsaError, match="hung up"):
        asyncio.run(check_broker(Settings(broker=first["broker"])))
    parts = psutil.Process(up.pid).children()
    shown = f"{[part.cmdline() for part in parts]} {up.log.read_text()} {config.read_text()}"
    assert [name for name in ("kafka", "redis") if (data / f"{name}.password").read_text() in shown] == []
    listening = [each for part in parts for each in part.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}

    send(config, range(50))
    next(part for part in parts if part.name().endswith("-server")).kill()
    up.wait_until(lambda: "Redis ended" in up.log.read_text() and counts(first["url"]) == (50, 50))
    send(config, range(50, 100))
    parts = psutil.Process(up.pid).children()
    psutil.Process(up.pid).kill()
    up.wait(30)

    up = start_absa("up", "--data", data, "--port", 0)
    url = addresses_of(up)["url"]
    up.wait_until(lambda: counts(url) == (100, 100))
    parts += psutil.Process(up.pid).children()
    psutil.Process(up.pid).send_signal(signal.SIGINT)
    assert up.wait(90) == 0
    assert survivors(parts, data / files.SCRATCH) == []


def test_a_part_that_outlived_its_run_is_ended_and_no_other_process(tmp_path):
    with files.claimed(tmp_path):
        pass
    with (
        Process("orphan", SLEEPER, tmp_path / "worker.log") as orphan,
        Process("stranger", SLEEPER, tmp_path / "other.log") as stranger,
        files.claimed(tmp_path),
    ):
        orphan_status, stranger_status = orphan.wait(30), stranger.exit_code
    assert (orphan_status, stranger_status) == (-signal.SIGKILL, None)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("tmp", "already holds 'tmp'"), ("worker.log", "already holds"), ("absa.version", "later release")],
)
def test_a_folder_that_is_not_ours_to_change_is_left_alone(tmp_path, name, reason):
    (tmp_path / name).write_text("2")
    with pytest.raises(AbsaError, match=reason), files.claimed(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_every_example_in_the_first_settings_works_and_the_users_keys_stay(tmp_path):
    config = tmp_path / "absa.toml"
    examples = re.sub(r"(?m)^# (?=\[|\S+ = )", "", files.TEMPLATE.read_text()) + "[kafka]\npartitions = 2\n"
    config.write_text(examples)
    for _ in range(2):
        files.write_services(tmp_path, {"broker": "127.0.0.1:7", "kafka": {"partitions": 9, "tls": True}})
    settings = load_settings(config, {})
    assert (settings.broker, settings.kafka.partitions, settings.kafka.tls) == ("127.0.0.1:7", 2, True)
    assert list(settings.entities) == ["Acme", "Zenith"]
    assert config.read_text().split("\n", 2)[2] == examples


def test_a_port_that_was_asked_for_is_never_swapped():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AbsaError, match="--port"):
        dashboard_port(taken.getsockname()[1], Settings())


def test_a_part_that_keeps_dying_is_started_ever_more_slowly(tmp_path, monkeypatch):
    now, starts, told = 0, [], []
    monkeypatch.setattr("worker.local.up.system.time", type("Clock", (), {"monotonic": lambda: now}))
    with Process("part", ["sh", "-c", "echo no luck; exit 3"], tmp_path / "log") as part:
        restarts = Restarts()
        for now in range(100):
            part.wait(30)
            before = part.pid
            restarts.revive(part, told.append)
            starts += [now] * (part.pid != before)
    assert starts == [1, 3, 7, 15, 31, 62, 93]
    assert told[0] == "part ended with status 3, and is started again: no luck"
