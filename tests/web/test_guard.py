import asyncio
import gzip
import http.client
import json
import re
import time
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from fastapi import Request

from tests.services import run_absa
from tests.web.scene import TOKEN, fetch
from worker.kafka.topics import ensure_topics
from worker.local.stack.launch import running_dashboard
from worker.settings import load_settings
from worker.web.guard import Sessions

BEARER = {"Authorization": f"Bearer {TOKEN}"}


def sign_in(url):
    return fetch(url, body=f"token={TOKEN}".encode()).headers["Set-Cookie"].partition(";")[0]


def test_it_listens_on_loopback_alone_with_no_model_and_stops_cleanly(make_config):
    asyncio.run(ensure_topics(load_settings(config := make_config())))
    with running_dashboard(config) as (server, url):
        process = psutil.Process(server.pid)
        listening = [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        assert process.memory_info().rss < 475 * 2**20  # with ClickHouse
        assert not any("libtorch" in mapped.path for mapped in process.memory_maps())
        taken = run_absa("serve", "--port", urlsplit(url).port, "--config", make_config(), check=False)
        assert taken.returncode == 1 and "cannot listen" in taken.stderr
        assert server.stop() == 0
        assert server.log.read_text() == f"The dashboard is at {url}\n"


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"host": "0.0.0.0"}, "set serve.token"),
        ({"allowed_hosts": ["brands.example"]}, "set serve.token"),
        ({"token": "hunter2"}, "16"),
    ],
)
def test_it_refuses_to_be_reachable_without_a_good_token(make_config, settings, says):
    done = run_absa("serve", "--port", 0, "--config", make_config(serve=settings), check=False, timeout=60)
    assert done.returncode == 1 and says in done.stderr
    assert len(done.stderr.splitlines()) == 1 and "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("host", "without_token", "with_token"),
    [
        ("localhost:8000", 200, 200),
        ("[::1]:8000", 200, 200),
        ("192.0.2.1:8000", 400, 200),
        ("brands.example", 400, 200),
        ("other.example", 400, 400),
        ("localhost.other.example", 400, 400),
        ("127.0.0.1.other.example", 400, 400),
        ("other.example/@localhost", 400, 400),
        ("", 400, 400),
    ],
)
def test_only_its_own_names_are_answered(site, guarded, host, without_token, with_token):
    headers = BEARER | {"Host": host}
    assert [fetch(url, headers=headers).status for url in (site.url, guarded)] == [without_token, with_token]
    assert fetch(f"{guarded}healthz", headers={"Host": host}).status == 200


def test_only_the_probes_are_exempt_from_the_token(guarded):
    routes = json.loads(fetch(f"{guarded}api/v1/openapi.json", headers=BEARER).body)["paths"]
    name = sign_in(guarded).partition("=")[0]
    for path in [*routes, "/", "/api/v1/openapi.json", "/static/main.js", "/healthz/", "/nothing"]:
        for headers in ({}, {"Authorization": "Bearer wröng"}, {"Cookie": f"{name}=é.é"}):
            assert fetch(guarded + path[1:], headers=headers).status == 401, path
    assert fetch(f"{guarded}api/v1/analyze", body=b"{}").status == 401
    assert [fetch(guarded + probe).status for probe in ("healthz", "readyz")] == [200, 200]


def test_the_cookie_holds_no_token_and_cannot_be_prolonged(guarded):
    def status(cookie):
        return fetch(f"{guarded}api/v1/status", headers={"Cookie": cookie}).status

    assert fetch(guarded, body=b"token=wrong").headers["Set-Cookie"] is None
    given = fetch(guarded, body=f"token={TOKEN}".encode(), headers={"X-Forwarded-Proto": "https"})
    cookie, *attributes = given.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(attributes) and TOKEN not in cookie
    assert status(cookie) == 200
    assert status(cookie.replace("=", "=1")) == 401


def test_a_session_ends_with_its_time_and_is_no_other_dashboards():
    def request(sessions, seconds):
        cookie = f"{own._cookie}={sessions._sign(str(int(time.time()) + seconds))}"
        return Request({"type": "http", "headers": [(b"cookie", cookie.encode())]})

    own, *others = Sessions(TOKEN, "one"), Sessions("another", "one"), Sessions(TOKEN, "two")
    assert own.admits(request(own, 99)) and not own.admits(request(own, -1))
    for other in others:
        assert other._cookie != own._cookie and not own.admits(request(other, 99))


@pytest.mark.parametrize("header", ["Bearer the-proxys-own", "Basic dXNlcjp3b3Jk"])
def test_a_proxys_authorization_neither_admits_nor_defeats_the_cookie(guarded, header):
    url, headers = f"{guarded}api/v1/status", {"Authorization": header}
    assert fetch(url, headers=headers).status == 401
    assert fetch(url, headers=headers | {"Cookie": sign_in(guarded)}).status == 200


def test_signing_out_needs_no_session(site, guarded):
    for url in (site.url, guarded):
        reply = fetch(f"{url}sign-out", body=b"")
        assert (reply.status, reply.headers["Location"]) == (303, "./")


def test_another_sites_page_cannot_post(site):
    headers = {"Content-Type": "application/json", "Sec-Fetch-Site": "cross-site"}
    assert fetch(f"{site.url}api/v1/analyze", body=b'{"text": ""}', headers=headers).status == 403


@pytest.mark.parametrize("path", ["/", "/api/v1/analyze"])
def test_a_large_body_is_refused_before_it_is_sent(guarded, path):
    with closing(http.client.HTTPConnection(urlsplit(guarded).netloc, timeout=60)) as connection:
        connection.request("POST", path, headers=BEARER | {"Content-Length": str(10**9)})
        assert connection.getresponse().status == 413


def test_every_answer_has_the_strict_policy_and_only_the_pages_files_are_served(site):
    for path in ("", "static/main.js", "api/v1/status", "nothing"):
        policy = fetch(site.url + path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    assert fetch(f"{site.url}static/..%2Fsettings.py").status == 404
    tag = fetch(f"{site.url}static/main.js").headers["ETag"]
    assert fetch(f"{site.url}static/main.js", headers={"If-None-Match": tag}).status == 304


def test_a_browser_keeps_the_files_of_this_version_alone_and_gets_long_answers_packed(site):
    [main] = re.findall(r'<script type="module" src="(.+?)"', fetch(site.url).body.decode())
    assert "immutable" in fetch(site.url + main).headers["Cache-Control"]
    assert "no-cache" in fetch(f"{site.url}static/{'0' * 16}/main.js").headers["Cache-Control"]
    packed = fetch(f"{site.url}api/v1/overview", headers={"Accept-Encoding": "gzip"})
    assert json.loads(gzip.decompress(packed.body))["entities"]
