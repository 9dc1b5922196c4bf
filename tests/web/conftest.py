import shutil
import time
import uuid
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
import redis
from playwright.sync_api import expect, sync_playwright

from tests.web import scene
from tests.web.brand import Brand
from worker.local.stack.launch import absa_process, isolated_settings, running_dashboard, write_config
from worker.settings import load_settings

PATIENCE_MS = 90_000
CHROMIUMS = "chromium-headless-shell", "chromium", "chromium-browser"  # the first draws no window: quicker
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def site(broker, redis_url, tmp_path_factory):
    """A worker and a server that the tests share. A test that adds posts deletes them again."""
    folder = tmp_path_factory.mktemp("site")
    values = isolated_settings(
        f"test-{uuid.uuid4().hex[:12]}",
        broker,
        redis_url,
        store={"shards": 2},
        kafka={"partitions": 2},
        alerts={"check_every_s": 0.5},
        entities={"Acme": {"aliases": ["Acme"]}},
    )
    config = write_config(folder / "absa.toml", values)
    with (
        absa_process("worker", "--config", config, log=folder / "worker.log") as worker,
        running_dashboard(config) as (server, url),
    ):
        site = scene.Site(config, load_settings(config), worker, url)
        worker.wait_until(lambda: "Joined the group" in worker.log.read_text(), 200)
        site.send(scene.history(time.time()))
        site.send(scene.posts(time.time()), site.settings.inputs[0].topic)
        worker.wait_until(
            lambda: (
                [sum(each["mentions"].values()) for each in site.get("entities", entity="Luigi's")] == [30]
            )
        )
        site.settle()
        yield site
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def brand(site):
    yield (brand := Brand(site))
    brand.send(*brand.ids, deleted=True)
    brand.has({})


@pytest.fixture(scope="module")
def visit(site, request):
    """A view's address, for `open_page`. The site holds the module's `reviews()` while its tests run."""
    messages = list(request.module.reviews())
    site.send(messages)
    site.settle()
    yield lambda view, **query: (site.url, f"#/{view}?{urlencode({'range': 'all'} | query, doseq=True)}")
    site.send((key, None) for key, _ in messages)
    site.settle()


@pytest.fixture
def serve(make_config):
    """The address of a server of this test's own: serve(store={...})."""
    with ExitStack() as running:
        yield lambda **overrides: running.enter_context(running_dashboard(make_config(**overrides)))[1]


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, CHROMIUMS)), None)):
        pytest.skip("needs Chromium on PATH, such as Debian's chromium-headless-shell")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser):
    """A script's error, a breach of the security policy or a request to another server fails the test."""
    contexts, faults = [], []

    def open_page(url, address="", **options):
        contexts.append(
            browser.new_context(**{"locale": "en-US", "timezone_id": "America/New_York"} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url + address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def doubt(site):
    """For as long as the test runs, the site's totals are marked as a worker marks them after a loss."""
    reason, base = "the topic dropped records", f"{site.settings.store.prefix}:v1:{{0}}"
    with redis.from_url(site.settings.redis_url, decode_responses=True) as server:
        state = f"{base}:{server.hget(f'{base}:root', 'live')}:state"
        server.hset(state, "problem:lost", reason)
        yield reason
        server.hdel(state, "problem:lost")


@pytest.fixture(scope="package")
def guarded(broker, redis_url, tmp_path_factory):
    """The address of a server with a token, no post store, no alerts, and nothing counted."""
    values = isolated_settings(
        f"test-{uuid.uuid4().hex[:12]}",
        broker,
        redis_url,
        store={"max_posts": 0},
        alerts={"enabled": False},
        serve={"token": scene.TOKEN, "allowed_hosts": ["Brands.Example"]},
    )
    with running_dashboard(write_config(tmp_path_factory.mktemp("guarded") / "absa.toml", values)) as (
        _,
        url,
    ):
        yield url
