"""The status through a deployment's life, in the API and on the page, with real workers and Redis."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.agents.site import Site, post, posts
from tests.web.page import tile
from tests.web.scene import fetch, status_when
from worker.kafka.workers import Workload
from worker.local.stack.launch import environment, is_ready, running_dashboard
from worker.local.stack.process import LOOPBACK, Process, free_ports
from worker.web.errors import for_viewers
from worker.web.status import STALLED_AFTER_S, Backlog, warnings_of

# `absa serve`, to which a backlog is a stall only once it is signalled, and then at once.
SERVE = """
import signal
from worker.cli import main
from worker.web import status
status.STALLED_AFTER_S = 10**6
signal.signal(signal.SIGUSR1, lambda *_: setattr(status, "STALLED_AFTER_S", 0.1))
main()
"""


def test_it_tells_of_a_new_install_a_dead_worker_an_emptied_redis_a_backlog_and_a_stall(
    make_config, private_redis, open_page
):
    with ExitStack() as running, ThreadPoolExecutor(1) as thread:
        site, [port] = Site(make_config(redis_url=private_redis.url), running), free_ports(1)
        command = [sys.executable, "-P", "-c", SERVE, "serve", "--config", site.config, "--port", str(port)]
        server = running.enter_context(Process("serve", command, site.config.with_name("log"), environment()))
        server.wait_until(lambda: is_ready(port))
        page = open_page(url := f"http://{LOOPBACK}:{port}/")
        freshness, notices = page.locator(".freshness"), page.locator("#notices")

        def when(**expected):
            return status_when(server, url, **expected)

        def send(values):
            thread.submit(site.send, values).result()  # Playwright runs an event loop on this thread

        assert when(state="no_worker", is_new=True, workers=0)["updated"] is None
        expect(freshness).to_have_text("No workerno posts yet")
        worker = site.start_worker()
        when(state="new", is_new=True, workers=1, warnings=[], updated=None)
        send(posts(0, 30))
        expect(tile(page, "Mentions")).to_have_text("30")
        assert when(state="ok", is_new=False, behind=0, warnings=[])["updated"]

        worker.kill()
        send(posts(30, 1230))
        when(state="no_worker", waiting={"analysis": 1200, "counting": 0}, behind=1200)
        expect(notices).to_contain_text(
            "No worker is running, so nothing new is counted.About 1,200 posts are not counted yet."
        )

        os.kill(private_redis.pid, signal.SIGSTOP)
        hung = fetch(f"{url}api/v1/status")
        assert hung.status == 503 and b"Redis hangs" in hung.body
        expect(notices).to_contain_text("Not updating")
        private_redis.kill()
        gone = fetch(f"{url}api/v1/overview")
        assert gone.status == 503 and b"Redis, which holds the counts, is unavailable" in gone.body
        private_redis.start()
        assert when(state="lost", is_new=False)["waiting"]["counting"] >= 30
        expect(freshness).to_contain_text("Recounting")
        expect(notices).to_contain_text("Redis has lost counts")

        site.start_worker()
        expect(tile(page, "Mentions")).to_have_text("1,230")
        when(state="ok", behind=0, warnings=[])

        send([post("last", "HANG")])
        when(state="catching_up", workers=1, behind=1)
        expect(freshness).to_contain_text("Behind")
        expect(notices).to_contain_text("About 1 post is not counted yet.")
        os.kill(server.pid, signal.SIGUSR1)
        expect(freshness).to_contain_text("Stalled")
        expect(notices).to_contain_text("The workers have made no progress")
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
