"""The status through a deployment's life, with real workers and a Redis that is killed."""

import os
import signal
from contextlib import ExitStack

import pytest

from tests.agents.site import Site, posts
from tests.web.scene import fetch, status_when
from worker.kafka.workers import Workload
from worker.local.stack.launch import running_dashboard
from worker.local.stack.process import LOOPBACK, free_ports
from worker.web.errors import for_viewers
from worker.web.status import STALLED_AFTER_S, Backlog, warnings_of


def test_it_tells_of_a_new_install_a_dead_worker_a_backlog_and_an_emptied_redis(make_config, private_redis):
    with ExitStack() as running:
        site = Site(make_config(redis_url=private_redis.url), running)
        server, url = running.enter_context(running_dashboard(site.config))

        def when(**expected):
            return status_when(server, url, **expected)

        assert when(state="no_worker", is_new=True, workers=0)["updated"] is None
        worker = site.start_worker()
        when(state="new", is_new=True, workers=1, warnings=[], updated=None)
        site.send(posts(0, 30))
        site.wait_for_mentions(30)
        assert when(state="ok", is_new=False, behind=0, warnings=[])["updated"]

        worker.kill()
        site.send(posts(30, 1230))
        assert when(state="no_worker", waiting={"analysis": 1200, "counting": 0}, behind=1200)[
            "warnings"
        ] == [
            "No worker is running, so nothing new is counted.",
            "About 1,200 posts are not counted yet.",
        ]

        os.kill(private_redis.pid, signal.SIGSTOP)
        hung = fetch(f"{url}api/v1/status")
        private_redis.kill()
        gone = fetch(f"{url}api/v1/overview")
        assert hung.status == 503 and b"Redis hangs" in hung.body
        assert gone.status == 503 and b"Redis, which holds the counts, is unavailable" in gone.body
        private_redis.start()
        assert when(state="lost", is_new=False)["waiting"]["counting"] >= 30

        site.start_worker()
        site.wait_for_mentions(1230)
        when(state="ok", behind=0, warnings=[])
        assert "Traceback" not in server.log.read_text()


def test_with_kafka_away_and_no_model_it_answers_and_names_no_address(make_config):
    [port] = free_ports(1)
    config = make_config(broker=f"{LOOPBACK}:{port}", model="no-such-folder")
    with running_dashboard(config) as (server, url):
        server.wait_until(lambda: str(port) in server.log.read_text())
        status = status_when(server, url, state="unknown", workers=None, is_new=False)
        assert status["archive"]["problem"].startswith("Kafka is unavailable")
        replies = [fetch(f"{url}api/v1/{path}") for path in ("status", "overview", "posts", "model")]
        assert [reply.status for reply in replies] == [200, 200, 200, 503]
        assert not any(word in reply.body.decode() for reply in replies for word in (LOOPBACK, "no-such"))
        assert "no-such-folder" in server.log.read_text()


def test_steady_traffic_is_no_backlog_and_one_that_does_not_move_is_a_stall():
    def warnings(waiting, earlier, now):
        backlog.update({0: waiting}, {0: earlier}, now)
        return list(warnings_of(Workload(now, 1, {}, "", {}), False, backlog.size, backlog.stalled_s))

    backlog = Backlog()
    assert warnings(range(500, 900), range(100, 500), 0) == []
    assert warnings(range(600, 2000), range(500, 900), 100) == ["catching_up"]
    assert warnings(range(700, 2000), range(600, 2000), 200) == ["catching_up"]
    assert warnings(range(700, 3000), range(700, 2000), 200 + STALLED_AFTER_S) == ["stalled", "catching_up"]
    assert backlog.size == 2300


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("cannot reach Redis at 10.1.2.3:6379: Error 111 connecting", "Redis, which"),
        ("Kafka at 10.1.2.3:9092 refused the username or password of 'archive'", "Kafka is"),
        ("cannot use the archive in /srv/10.1.2.3: No space left on device", "the archive of posts"),
        ("[Errno 5] 10.1.2.3", "something"),
    ],
)
def test_a_fault_goes_to_the_log_once_and_viewers_learn_where_it_lies(fault, told, caplog):
    assert for_viewers(fault).startswith(told) and "10.1.2.3" not in for_viewers(fault)
    assert caplog.messages == [fault]
