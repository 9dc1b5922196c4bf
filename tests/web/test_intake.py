"""Posts that come in by `POST /posts` and by the page's upload, as Kafka then has them."""

import asyncio
import http.client
import json
import threading
import time
import uuid
from contextlib import ExitStack, aclosing, closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from tests.agents.site import Site
from tests.web.page import axe_faults, card
from tests.web.scene import TOKEN, fetch, run
from worker.kafka.errors import Unreachable
from worker.local.stack.launch import isolated_settings, running_dashboard, write_config
from worker.sections import ServeSettings
from worker.web.intake import ImportOptions, resume_imports, start_import
from worker.web.producers import Producers
from worker.web.uploads import Uploads

EDITOR = "an-editors-token-0123456789"
JSON = {"Content-Type": "application/json"}
AS_EDITOR = JSON | {"Authorization": f"Bearer {EDITOR}"}
EXPORT = """Marke,Lob,Kritik,Datum,Land,E-Mail
Acme,Das Essen war heute sehr gut,<img src=x onerror=alert(1)//> Die Wartezeit war zu lang,01/02/2024,DE,a@example.com
Acme,Der Kellner war wirklich nett,Die Suppe war völlig kalt,03/02/2024,AT,b@example.com
Acme,Der Wein war ganz vorzüglich,Zu teuer für diese Portion,04/02/2024,{},c@example.com
""".format("x" * 300)  # noqa: E501


@pytest.fixture(scope="module")
def door(broker, redis_url, tmp_path_factory):
    """A server with both tokens and no worker. Its second input takes the uploads."""
    name, folder = f"test-{uuid.uuid4().hex[:12]}", tmp_path_factory.mktemp("door")
    inputs = [{"topic": f"{name}-{kind}"} for kind in ("posts", "files")] + [{"topic": "x", "format": "x_v2"}]
    values = isolated_settings(name, broker, redis_url, inputs=inputs, kafka={"partitions": 1})
    config = write_config(folder / "absa.toml", values | {"serve": {"token": TOKEN, "editor_token": EDITOR}})
    with running_dashboard(config) as (server, url):
        site = Site(config, ExitStack())
        site.url = url
        yield site
        assert "Traceback" not in server.log.read_text()


def post(url, topic, posts, headers=AS_EDITOR):
    body = posts if isinstance(posts, bytes) else json.dumps(posts).encode()
    reply = fetch(f"{url}api/v1/posts?topic={topic}", body=body, headers=headers)
    return reply.status, json.loads(reply.body)


def test_posts_are_in_kafka_when_accepted_and_one_bad_post_keeps_all_out(door):
    good = [{"id": "r1", "text": "x" * 100_000}, {"text": "<b> stays"}, {"id": "r1", "deleted": True}] * 3
    bad = [*good, {"text": 5}, None, {"text": "a", "domain": "nope"}, {"text": "a", "created_at": "soon"}]
    status, answer = post(door.url, door.input, bad)
    assert (status, [fault["index"] for fault in answer["faults"]]) == (422, [9, 10, 11, 12])
    assert post(door.url, door.input, good) == (202, {"accepted": 9})
    messages = run(asyncio.to_thread(door.read, door.input))
    assert [json.loads(message.value) for message in messages] == good
    assert [message.key for message in messages] == [b"r1", None, b"r1"] * 3


@pytest.mark.parametrize(
    ("topic", "body", "headers", "status", "says"),
    [
        ("opinions", [], {}, 422, "no input"),
        ("x", [], {}, 422, "plain json"),
        (None, {"text": "a"}, {}, 422, "JSON array"),
        (None, b"[{", {}, 422, "not valid JSON"),
        (None, [{}] * 10_001, {}, 413, "10,000"),
        (None, [], {"Content-Type": "text/plain"}, 415, "application/json"),
        (None, [], {"Authorization": f"Bearer {TOKEN}"}, 403, "editor_token"),
        (None, [], {"Authorization": "Bearer wrong"}, 401, "token"),
        (None, [], {"Sec-Fetch-Site": "same-site"}, 403, "another site"),
        (None, [], {"Origin": "http://127.0.0.1"}, 403, "another site"),
        (None, [], {"Origin": "null"}, 403, "another site"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_refused_is_told_why(door, topic, body, headers, status, says):
    answered, answer = post(door.url, topic or door.input, body, AS_EDITOR | headers)
    assert answered == status and says in answer["error"]


def test_writing_is_open_only_with_no_token_and_never_to_a_mere_reader(site, guarded, door):
    topic, reader = site.settings.inputs[0].topic, JSON | {"Authorization": f"Bearer {TOKEN}"}
    assert post(site.url, topic, [], JSON | {"Origin": site.url.rstrip("/")})[0] == 202
    assert post(site.url, topic, [], JSON | {"Origin": "https://other.example"})[0] == 403
    assert post(guarded, topic, [], reader)[0] == 403
    routes = [
        ("POST", "?name=a"),
        ("POST", "/a/preview"),
        ("POST", "/a/import"),
        ("GET", "/a"),
        ("DELETE", "/a"),
    ]
    for method, path in routes:
        assert fetch(f"{door.url}api/v1/uploads{path}", headers=reader, method=method).status == 403
    with pytest.raises(ValidationError, match="must differ"):
        ServeSettings(token=TOKEN, editor_token=TOKEN)


@pytest.mark.parametrize(
    ("path", "kind", "status"),
    [
        ("posts?topic={}", "json", 413),
        ("uploads?name=a", "octet-stream", 413),
        ("uploads?name=../a", "", 422),
    ],
)
def test_a_large_body_or_a_path_for_a_name_is_refused_at_once(door, path, kind, status):
    headers = AS_EDITOR | {"Content-Length": str(2**31), "Content-Type": f"application/{kind}"}
    with closing(http.client.HTTPConnection(urlsplit(door.url).netloc, timeout=60)) as connection:
        connection.request("POST", f"/api/v1/{path.format(door.input)}", headers=headers)
        assert connection.getresponse().status == status


def test_a_producer_is_kept_until_a_request_fails_or_it_is_old(door, monkeypatch):
    async def lent(producers, seconds=0):
        async with producers.lend(door.input) as (producer, _):
            await asyncio.sleep(seconds)
            return producer

    async def check():
        async with aclosing(Producers(door.settings)) as producers:
            first = await lent(producers)
            assert await lent(producers) is first
            with monkeypatch.context() as patch, pytest.raises(Unreachable, match="no answer in time"):
                patch.setattr("worker.web.producers.SEND_TIMEOUT_S", 0)
                await lent(producers, 60)
            monkeypatch.setattr("worker.web.producers.KEPT_S", 0)
            assert len({first, await lent(producers), await lent(producers)}) == 3

    run(check())


def test_an_import_that_a_restart_cuts_short_goes_on_and_no_file_stays(make_config, tmp_path, monkeypatch):
    site, began = Site(make_config(), ExitStack()), threading.Event()

    async def rows():
        yield b"id,text\n1,The soup was cold\n2,The wine was good\n"

    async def hang(*_):
        began.set()
        await asyncio.sleep(3600)

    with closing(Uploads(site.settings, tmp_path)) as first, monkeypatch.context() as patch:
        patch.setattr("worker.web.uploads.send_file", hang)
        key, _ = (run(first.receive(name, rows())) for name in ("job.json.csv", "only-previewed.csv"))
        start_import(key, ImportOptions(topic=site.input, entity="Acme"), first)
        assert began.wait(60)
    (tmp_path / "uploads/left-by-a-kill").mkdir()

    with closing(Uploads(site.settings, tmp_path)) as second:
        resume_imports(second)
        while second.find(key).is_busy:
            time.sleep(0.05)
        assert (second.find(key).state, list((tmp_path / "uploads").iterdir())) == ("done", [])
    posts = [json.loads(message.value) for message in run(asyncio.to_thread(site.read, site.input))]
    assert sorted((each["id"], each["entity"]) for each in posts) == [("1", "Acme"), ("2", "Acme")]


def test_a_file_is_mended_and_imported_from_an_empty_dashboard(door, open_page):
    def choose(label, value):
        page.get_by_label(label, exact=True).select_option(value)

    page, topic = open_page(door.url), door.settings.inputs[1].topic
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Import a file").click()
    page.get_by_label("Editor's token").fill(EDITOR)
    page.keyboard.press("Enter")
    file = {"name": "export.csv", "mimeType": "text/csv", "buffer": EXPORT.encode("cp1252")}
    page.locator("input[type=file]").set_input_files(file)

    view = page.locator("#import")
    expect(view).to_contain_text("export.csv is not UTF-8")
    choose("Encoding", "cp1252")
    expect(page.get_by_label("Text", exact=True)).to_be_visible()
    choose("Text", "Kritik")
    expect(view).to_contain_text("Choose the order of dates")
    expect(page.get_by_role("button", name="Import")).to_be_disabled()
    choose("Order of dates", "true")
    expect(card(page, "export.csv")).to_contain_text("Feb 3, 2024")
    page.get_by_label("Land").check()
    choose("Topic", topic)
    expect(page.get_by_role("button", name="Import")).to_be_enabled()
    assert axe_faults(page) == []
    page.get_by_role("button", name="Import").click()

    expect(view).to_contain_text("2 posts imported")
    expect(card(page, "1 bad row, left out").locator("td").first).to_have_text("4")
    page.get_by_role("link", name="See the results").hover()
    assert axe_faults(page) == []
    posts = [json.loads(message.value) for message in run(asyncio.to_thread(door.read, topic))]
    assert [(each["entity"], each["created_at"], each["attributes"]) for each in posts] == [
        ("Acme", "2024-02-01", {"Land": "DE"}),
        ("Acme", "2024-02-03", {"Land": "AT"}),
    ]
    assert posts[1]["text"] == "Die Suppe war völlig kalt" and "example.com" not in str(posts)
