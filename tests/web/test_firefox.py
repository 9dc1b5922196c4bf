"""Every view in real Firefox, over WebDriver BiDi: Playwright drives only a build of its own."""

import json
import os
import shutil
from itertools import count

import aiohttp
import pytest

from tests.web.conftest import PATIENCE_MS
from tests.web.page import days_ago, total
from tests.web.scene import run
from worker.local.stack.process import LOOPBACK, Process, free_ports

# Goes to an address, and gives the text of an element once the view has it.
READ = """async (address, selector) => {
  location.hash = address;
  await new Promise((resume) => addEventListener("hashchange", resume, { once: true }));
  while (!document.querySelector(selector)) await new Promise((resume) => setTimeout(resume, 50));
  return document.querySelector(selector).textContent;
}"""


@pytest.fixture
def firefox(tmp_path):
    """The address of its socket."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH, such as Debian's firefox-esr")
    [port] = free_ports(1)
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')  # so it calls nobody
    command = [program, "--headless", "--profile", tmp_path, "--remote-debugging-port", str(port)]
    with Process("firefox", command, tmp_path / "log", os.environ | {"HOME": str(tmp_path)}) as process:
        process.wait_until(lambda: "BiDi listening" in process.log.read_text())
        yield f"ws://{LOOPBACK}:{port}/session"


async def read_views(firefox, url, views):
    """The text of each (address, selector), and the errors that scripts raised."""
    numbers, errors = count(), []
    async with aiohttp.ClientSession() as client, client.ws_connect(firefox) as socket:

        async def call(method, **params):
            await socket.send_json({"id": next(numbers), "method": method, "params": params})
            while (reply := await socket.receive_json(timeout=PATIENCE_MS / 1000))["type"] == "event":
                if reply["params"]["level"] == "error":
                    errors.append(reply["params"]["text"])
            assert reply["type"] == "success", reply
            return reply["result"]

        await call("session.new", capabilities={})
        tab = {"context": (await call("browsingContext.create", type="tab"))["context"]}
        await call("session.subscribe", events=["log.entryAdded"], contexts=[tab["context"]])
        await call("browsingContext.navigate", url=f"{url}#/alerts", wait="complete", **tab)
        texts = []
        for view in views:
            script = f"({READ})(...{json.dumps(view)})"
            answer = await call("script.evaluate", expression=script, target=tab, awaitPromise=True)
            texts.append(answer["result"]["value"])
        return texts, errors


@pytest.mark.slow
def test_every_view_shows_its_figures_with_no_error(site, firefox):
    acme, everyone = (f"{total(site.recount(entity, start=days_ago(7))):,}" for entity in ("Acme", None))
    expected = {
        ("#/overview", "#view:has(.trace) .figure"): everyone,
        ("#/entity?entity=Acme", "#view:has(.movers):has(.trace) .figure"): acme,
        ("#/compare?entity=Acme", "#view:has(.heat):has(.trace) [data-key=side] td"): acme,
        ("#/posts?entity=Dormant&range=all", ".post mark"): "the evidence",
        ("#/alerts?entity=Nobody", ".empty h2"): "No alerts in this range",
        ("#/try?text=The waiter was rude", ".specimen"): "The waiter was rude",
    }
    assert run(read_views(firefox, site.url, expected)) == (list(expected.values()), [])
