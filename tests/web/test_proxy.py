"""Signing in through a real TLS proxy that serves other things too."""

import os
import shutil
import socket
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from tests.web.scene import TOKEN
from worker.local.stack.process import LOOPBACK, Process, free_ports

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen {address} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
        proxy_set_header X-Forwarded-Proto $scheme;
        proxy_set_header Authorization "Bearer the-proxys-own";
        location /brands/ {{ proxy_pass {dashboard}; }}
        location /teams/b/ {{ proxy_pass {dashboard}; }}
        location / {{ default_type text/plain; return 200 "cookies: [$http_cookie]"; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def proxy(guarded, certificates, tmp_path_factory):
    if not (program := shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")):
        pytest.skip("needs nginx, such as Debian's package of that name")
    folder, [port] = tmp_path_factory.mktemp("nginx"), free_ports(1)
    config = CONFIG.format(address=f"{LOOPBACK}:{port}", pem=certificates.server, dashboard=guarded)
    (folder / "nginx.conf").write_text(config)

    def listens():
        with suppress(OSError), socket.create_connection((LOOPBACK, port)):
            return True

    command = [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    with Process("nginx", command, folder / "log", dict(os.environ)) as nginx:
        nginx.wait_until(listens)
        yield f"https://{LOOPBACK}:{port}/"


def sign_in(page):
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return page


def tab(page, url):
    other = page.context.new_page()
    other.goto(url)
    return other


def test_a_session_stays_under_its_path_and_ends_at_the_form(proxy, open_page):
    page = sign_in(open_page(proxy, "brands/#/alerts", ignore_https_errors=True))
    assert page.url.startswith(f"{proxy}brands/#/alerts")
    [cookie] = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/brands", True, True)
    for neighbour in ("", "wiki/", "brands-old/"):
        assert tab(page, proxy + neighbour).inner_text("body") == "cookies: []"

    second = sign_in(tab(page, f"{proxy}teams/b/"))
    second.get_by_role("button", name="Sign out").click()
    expect(second.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == [cookie]

    page.route("**/api/**", lambda route: route.abort())  # or it would learn that its session is over
    page.context.clear_cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.url == f"{proxy}brands/"
    assert tab(page, f"{proxy}brands/api/v1/overview.csv").url == f"{proxy}brands/"
