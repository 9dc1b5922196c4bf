import json
import logging
import sys
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from absa_nn import AbsaError
from tests.agents.site import post, posts, probe, wait_for_log
from tests.services import run_absa
from worker.cpus import usable_cores
from worker.local.stack.launch import absa_process
from worker.local.stack.process import LOOPBACK, free_ports
from worker.logs import JsonFormatter, TextFormatter

PRIVATE = "my-private-words"


def scrape(port):
    with urllib.request.urlopen(f"http://{LOOPBACK}:{port}/metrics", timeout=60) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def total(port, name, **labels):
    values = [s.value for s in scrape(port) if s.name == name and labels.items() <= s.labels.items()]
    return sum(values) if values else None


def wait_for_metric(worker, name, value, **labels):
    worker.wait_until(lambda: total(worker.port, name, **labels) == value, 60)


def test_the_metrics_follow_posts_an_outage_of_redis_and_a_broken_edit(make_site, private_redis):
    site = make_site(redis_url=private_redis.url)
    worker = site.start_worker()
    worker.wait_until(lambda: probe(worker, "/startupz")["ok"])
    assert total(worker.port, "absa_posts_total", outcome="dead_letter") == 0
    site.send([*posts(0, 5), b"junk"])
    wait_for_metric(worker, "absa_aggregated_records_total", 5)
    for name, labels, value in [
        ("absa_posts_total", {"topic": site.input, "outcome": "published"}, 5),
        ("absa_posts_total", {"outcome": "dead_letter"}, 1),
        ("absa_records_total", {}, 5),
        ("absa_records_without_opinion_total", {}, 5),
        ("absa_batch_size_sum", {}, 6),
        ("absa_model_info", {"model": "faulty@0", "device": "cpu"}, 1),
        ("absa_in_group", {}, 1),
        ("absa_redis_up", {}, 1),
        ("absa_input_lag_messages", {"partition": "0"}, 0),
        ("absa_aggregator_lag_records", {}, 0),
    ]:
        wait_for_metric(worker, name, value, **labels)
    assert total(worker.port, "absa_delay_seconds_count") >= 1

    private_redis.kill()
    original = site.config.read_text()
    site.config.write_text(original + "[[[")
    wait_for_metric(worker, "absa_redis_up", 0)
    site.send(posts(5, 105))
    worker.wait_until(lambda: (total(worker.port, "absa_aggregator_lag_records") or 0) >= 100, 60)
    wait_for_metric(worker, "absa_watchlist_edit_broken", 1)
    site.config.write_text(original)
    wait_for_metric(worker, "absa_watchlist_edit_broken", 0)


def test_a_paused_partition_shows_in_the_metrics_and_a_json_log_quotes_no_post(make_site, tmp_path):
    site = make_site()
    nowhere = tmp_path / "no-home"
    worker = site.start_worker(env={"ABSA_LOG_FORMAT": "json", "ABSA_COLOUR": "red", "HOME": nowhere})
    site.send([post(0, f"BOOM {PRIVATE}")])
    wait_for_log(worker, "the analysis failed")
    site.send([post(number, created_at=PRIVATE, domain=PRIVATE) for number in range(200)])
    wait_for_metric(worker, "absa_partition_paused", 1)
    worker.wait_until(lambda: (total(worker.port, "absa_input_lag_messages") or 0) > 100, 60)
    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert {"info", "warning", "error"} == {line["level"] for line in lines}
    assert PRIVATE not in worker.log.read_text()
    assert not nowhere.exists()


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
@pytest.mark.parametrize(
    ("logger", "message", "arguments"),
    [
        ("faust", "Crashed reason=%s", (PRIVATE,)),
        ("asyncio", f"Exception in callback send({PRIVATE.encode()!r})", ()),
        ("asyncio", f"Task exception was never retrieved\nfuture: {PRIVATE}", ()),
        ("uvicorn.error", ValueError(PRIVATE), ()),
        ("worker.app", "It failed", ()),
    ],
)
def test_a_library_or_a_traceback_puts_no_text_in_the_log(formatter, logger, message, arguments):
    try:
        try:
            int(PRIVATE)
        except ValueError as fault:
            raise AbsaError("our own words") from fault
    except AbsaError:
        record = logging.LogRecord(logger, logging.ERROR, "x.py", 1, message, arguments, sys.exc_info())
    line = formatter.format(record)
    assert PRIVATE not in line
    assert all(part in line for part in ("ValueError", "AbsaError: our own words", "int(PRIVATE)"))


def test_a_worker_set_to_a_missing_gpu_stops_with_one_line_of_json(make_config):
    env = {"ABSA_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": "", "ABSA_LOG_FORMAT": "json"}
    done = run_absa("worker", "--config", make_config(), env=env, check=False)
    assert done.returncode == 1
    assert "no such GPU" in json.loads(done.stderr)["message"]


def test_the_dashboard_counts_requests_by_route_on_a_port_of_its_own(make_config, tmp_path):
    port, metrics_port = free_ports(2)
    config = make_config(log_format="json", serve={"port": port, "metrics_port": metrics_port})
    with absa_process("serve", "--config", config, log=tmp_path / "serve.log") as server:
        server.port = port
        server.wait_until(lambda: probe(server, "/startupz")["ok"])
        for path in ("/static/a.js", "/static/b.js", "/metrics", "/api/v1/overview?range=never"):
            assert probe(server, path)["status"] >= 400
        # A request is counted after its answer has gone.
        server.wait_until(lambda: total(metrics_port, "absa_http_requests_total", status="422"))
        assert total(metrics_port, "absa_http_requests_total", route="/static/{name:path}", status="404") == 2
        assert total(metrics_port, "absa_http_requests_total", route="/api/v1/overview", status="422") == 1
        assert total(metrics_port, "absa_http_requests_total", route="other") == 1
        server.wait_until(lambda: total(metrics_port, "absa_redis_up") == 1)
        assert total(metrics_port, "absa_in_group") is None
        messages = [json.loads(line)["message"] for line in server.log.read_text().splitlines()]
        assert any("The dashboard is at" in message for message in messages)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu,cpuacct:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_cores_follow_affinity_and_the_cpu_limit(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
