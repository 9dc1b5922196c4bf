"""The rendered pods, run against `absa stack` and watched by a real Prometheus."""

import json
import re
import secrets
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest
import yaml

from tests.deploy.manifests import find, program, render
from tests.deploy.node import POD_IP, Node
from tests.services import run_absa
from worker.local.stack import Process
from worker.local.stack.launch import absa_process
from worker.local.stack.process import LOOPBACK, free_ports

TOKEN = secrets.token_hex()
WATCHED = "overlays/prometheus"


@pytest.fixture(scope="module")
def running():
    with ExitStack() as running:
        yield running


@pytest.fixture(scope="module")
def stack(tmp_path_factory, running):
    process = running.enter_context(absa_process("stack", log=tmp_path_factory.mktemp("stack") / "log"))
    process.wait_until(lambda: process.log.read_text().endswith("}\n"))
    return json.loads(process.log.read_text().splitlines()[-1])


@pytest.fixture(scope="module")
def start(tmp_path_factory, running, stack):
    def start(variant, name, secret=None):
        resources = render(variant)
        if variant in ("overlays/doctor", "overlays/replay"):
            resources = render("base") + resources
        given = find(resources, "ConfigMap", "absa-env")["data"]
        moved = {given["ABSA_BROKER"]: stack["broker"], given["ABSA_REDIS_URL"]: stack["redis_url"]}
        secret = {"ABSA_SERVE_TOKEN": TOKEN} if secret is None else secret
        return Node(tmp_path_factory.mktemp("node"), running, resources, {"absa": secret}, moved).start(name)

    return start


@pytest.fixture(scope="module")
def pods(start, stack):
    """With a post analysed and counted."""
    pods = {"worker": start(WATCHED, "absa-worker"), "dashboard": start(WATCHED, "absa-dashboard")}
    for pod in pods.values():
        pod.wait_for_probes()
    send(stack, {"id": "1", "text": "Acme has great food, but the waiter was rude.", "domain": "restaurants"})
    pods["worker"].wait_until(lambda: "acme" in entities(pods))
    return pods


def send(stack, *posts):
    lines = "\n".join(map(json.dumps, posts))
    run_absa("send", "-", "--topic", "reviews", input=lines, env={"ABSA_BROKER": stack["broker"]})


def entities(pods):
    _, body = pods["dashboard"].get("http", "/api/v1/entities", Authorization=f"Bearer {TOKEN}")
    return {entity["entity"]: entity for entity in json.loads(body)}


def test_opinions_come_out_and_only_the_token_shows_them(pods):
    assert entities(pods)["acme"]["aspects"]
    assert pods["dashboard"].get("http", "/api/v1/entities")[0] == 401


def test_the_post_is_archived_on_the_dashboards_volume(pods):
    dashboard = pods["dashboard"]

    def status():
        return json.loads(dashboard.get("http", "/archive/status", Authorization=f"Bearer {TOKEN}")[1])

    dashboard.wait_until(lambda: status()["posts"] == 1 and not status()["notes"])
    assert str(dashboard.folder / "archive") in status()["name"]
    assert dashboard.get("http", "/archive/backup")[0] == 401


@pytest.mark.parametrize("name", ["doctor", "replay"])
def test_the_job_completes(pods, start, name):
    assert start(f"overlays/{name}", f"absa-{name}").wait(120) == 0


def test_an_edit_of_the_config_map_reaches_the_running_worker(pods, stack):
    worker = pods["worker"]
    edited = worker.config_map("absa-settings")["absa.toml"] + '[entities.globex]\naliases = ["Globex"]\n'
    worker.project("settings", {"absa.toml": edited})
    worker.wait_until(lambda: "absa_watchlist_entities 2.0" in worker.get("metrics", "/metrics")[1])
    send(stack, *[{"text": "Globex is wonderful."}] * 20)
    worker.wait_until(lambda: "globex" in entities(pods))


def test_a_replay_that_differs_fails_and_logs_no_text(pods, start):
    """It has the watchlist from before the edit above."""
    job = start("overlays/replay", "absa-replay")
    assert job.wait(120) == 1
    assert "agreement is" in job.log.read_text() and "wonderful" not in job.log.read_text()


def test_the_gpu_variant_fails_loudly_with_no_gpu(start, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    worker = start("overlays/gpu", "absa-worker")
    assert worker.wait(120) == 1
    assert "GPU" in worker.log.read_text().splitlines()[-1]


def test_the_dashboard_does_not_start_with_no_token(start):
    dashboard = start("base", "absa-dashboard", secret={})
    assert dashboard.wait(120) == 1
    assert "ABSA_SERVE_TOKEN" in dashboard.log.read_text()


@pytest.fixture(scope="module")
def prometheus(pods, running, tmp_path_factory):
    """Set up as the operator would, from the PodMonitor and the PrometheusRule. Gives ask(path, **query)."""
    folder, [port] = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    [endpoint] = find(render(WATCHED), "PodMonitor", "absa")["spec"]["podMetricsEndpoints"]
    targets = [
        {
            "targets": [f"{POD_IP}:{pod.port(endpoint['port'])}"],
            "labels": {"namespace": "absa", "__meta_kubernetes_pod_label_app_kubernetes_io_component": name},
        }
        for name, pod in pods.items()
    ]
    relabelings = [
        {key.replace("Label", "_label"): value for key, value in each.items()}
        for each in endpoint["relabelings"]
    ]
    job = {"job_name": "pods", "metrics_path": endpoint["path"], "relabel_configs": relabelings}
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [job | {"static_configs": targets}],
    }
    (folder / "config.yaml").write_text(yaml.dump(config))
    (folder / "rules.yaml").write_text(yaml.dump(find(render(WATCHED), "PrometheusRule", "absa")["spec"]))
    command = [
        *(program("prometheus"), f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"),
        f"--web.listen-address={LOOPBACK}:{port}",
    ]

    def ask(path, **query):
        url = f"http://{LOOPBACK}:{port}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    server = running.enter_context(Process("Prometheus", command, folder / "log"))
    scraped = 'count_over_time(up{job=~"absa-(worker|dashboard)"}[1m]) > 2 and up == 1'
    server.wait_until(lambda: len(ask("query", query=scraped)["result"]) == len(pods))
    return ask


def panel_queries():
    board = json.loads(find(render(WATCHED), "ConfigMap", "absa-grafana")["data"]["absa.json"])
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    return [query.replace("$namespace", "absa").replace("$__rate_interval", "1m") for query in queries]


def test_prometheus_runs_every_rule_and_none_holds_for_a_sound_deployment(prometheus):
    [group] = prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert [
        rule["name"] for rule in group["rules"] if prometheus("query", query=rule["query"])["result"]
    ] == []


def test_every_series_and_label_that_a_rule_or_panel_names_is_scraped(prometheus):
    [group] = prometheus("rules")["groups"]
    for query in [rule["query"] for rule in group["rules"]] + panel_queries():
        selectors = re.findall(r"\b(?:absa_\w+|process_\w+|up\b)(?:\{.*?\})?", query)
        found = {selector: prometheus("query", query=selector)["result"] for selector in selectors}
        assert found and all(found.values()), query
        labels = {label for result in found.values() for series in result for label in series["metric"]}
        assert set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))) <= labels, query


def test_every_panel_has_data(prometheus):
    assert [query for query in panel_queries() if not prometheus("query", query=query)["result"]] == []


def test_promtool_finds_no_fault_in_the_metrics(pods):
    for pod in pods.values():
        metrics = pod.get("metrics", "/metrics")[1]
        done = subprocess.run(
            [program("promtool"), "check", "metrics"], input=metrics.encode(), capture_output=True
        )
        assert done.returncode == 0, done.stderr


def test_sigterm_ends_the_pods_in_good_order_and_their_logs_are_json_with_no_text(pods):
    for pod in pods.values():
        assert pod.stop() == 0
        lines = [json.loads(line) for line in pod.log.read_text().splitlines()]
        assert lines and "waiter" not in str(lines) and TOKEN not in str(lines)
