import io
import json
import re
import select
import shlex
import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
from rich.console import Console

from tests.services import run_absa, survivors
from worker.kafka.progress import Tally
from worker.local.demo import SAMPLE_POSTS
from worker.local.demo.generator import CRISIS_BRAND
from worker.local.demo.view import BAR_WIDTH, bar, post_view, totals_view
from worker.settings import load_settings
from worker.store.reader import read_report


def test_demo_shows_every_sample_and_one_alert_and_ends_without_touching_the_users_services(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        address = f"127.0.0.1:{theirs.getsockname()[1]}"
        env = {"TMPDIR": tmp_path, "ABSA_BROKER": address, "ABSA_REDIS_URL": f"redis://{address}"}
        done = run_absa("demo", env=env)
        assert select.select([theirs], [], [], 0) == ([], [], [])  # nobody has connected

    posts = [json.loads(line) for file in SAMPLE_POSTS for line in file.read_bytes().splitlines()]
    shown = "".join(done.stdout.split())
    assert [post["id"] for post in posts if "".join(post["text"].split()) not in shown] == []
    assert "made up" in done.stdout
    assert re.search(r"Osteria Velmonte +[\d,]+ +[\d,]+ +[\d,]+", done.stdout)
    jumps = re.findall(r"(\w+)\S*(?: \S+)?: \d+ negative mentions", done.stdout)
    # Velmonte's complaints have trebled this week, and at some times of day enough fall in the last hours.
    assert [brand for brand in jumps if brand not in ("Osteria", "Velmonte")] == [CRISIS_BRAND]
    assert re.search(r"What is new.*\n.*Zelvano, “[^”]*[Ff]ingerprint.*, and 0 the week before", done.stdout)
    assert "\x1b" not in done.stdout
    assert done.stderr == ""
    assert list(tmp_path.glob("absa-*")) == []


def test_kept_demo_serves_the_users_posts_alone_takes_more_posts_and_leaves_nothing_behind(
    start_absa, tmp_path
):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (export := tmp_path / "luigis.csv").write_text(
        "text,date\nGreat pasta.,2015-02-20\nRude waiter.,2015-02-21\n"
    )
    demo = start_absa("demo", export, "--domain", "restaurants", "--keep", env={"TMPDIR": scratch})
    demo.wait_until(lambda: "The dashboard is at" in demo.log.read_text())
    config = re.search(r"absa report --config (.*)", demo.log.read_text())[1]

    with closing(HTTPConnection(re.search(r"http://([\d.:]+)/", demo.log.read_text())[1])) as dashboard:
        dashboard.request("GET", "/api/v1/entities")
        [totals] = json.load(dashboard.getresponse())
        dashboard.request("GET", "/api/v1" + re.search(r"#(/overview\S+)", demo.log.read_text())[1])
        assert b"luigis" in dashboard.getresponse().read()  # the link leads to the posts' own dates
    assert (totals["entity"], sum(totals["mentions"].values())) == ("luigis", 2)
    export.write_text(export.read_text() + "A late post.,2015-02-22\n")
    run_absa("send", export, *shlex.split(re.search(r"absa send FILE (.*)", demo.log.read_text())[1]))
    demo.wait_until(lambda: "Posts analysed: 5 " in demo.log.read_text())
    assert "A late post." in demo.log.read_text()

    def counted():
        totals = read_report(load_settings(Path(config), {})).entities
        return [(each["entity"], sum(each["mentions"].values())) for each in totals]

    demo.wait_until(lambda: counted() == [("luigis", 3)])  # the first two count once

    children, before = psutil.Process(demo.pid).children(recursive=True), demo.log.read_text()
    assert demo.stop() == 128 + signal.SIGTERM
    assert survivors(children, scratch) == []
    assert demo.log.read_text().removeprefix(before).strip() == ""


def test_missing_file_is_one_line(tmp_path):
    done = run_absa("demo", tmp_path / "nope.csv", check=False)
    assert (done.returncode, done.stderr) == (1, f"Error: {tmp_path}/nope.csv: No such file or directory\n")


def test_markup_and_escapes_in_a_post_stay_text():
    odd = "[/bold]:pizza:\x1b[2J"
    counts = {"positive": 1, "neutral": 0, "negative": 0}
    opinion = {"entity": odd, "aspect": odd, "polarity": "positive", "confidence": 0.5, "evidence": [0, 900]}
    console = Console(file=io.StringIO(), width=200)
    console.print(post_view({"text": odd, "entities": [], "opinions": [opinion]}))
    console.print(totals_view([{"entity": odd, "mentions": counts, "aspects": {odd: counts}}], Tally()))
    assert console.file.getvalue().count("[/bold]:pizza:") == 5
    assert "\x1b" not in console.file.getvalue()


def test_bar_is_always_full():
    mixes = [(1, 1, 1), (0, 0, 5), (999, 0, 1), (1, 2, 4)]
    bars = [bar(dict(zip(("positive", "neutral", "negative"), mix, strict=True))) for mix in mixes]
    assert {len(each) for each in bars} == {BAR_WIDTH}
