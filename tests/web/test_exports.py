"""Downloads from the API, and `absa export`."""

import time
import tomllib

import pandas as pd

from tests.services import run_absa
from tests.web.scene import DAY, MARKUP, rows
from worker.local.stack.launch import write_config


def test_pages_of_posts_and_their_csv_hold_each_post_behind_a_number_once(site):
    query, found, cursor = {"entity": "Acme", "aspect": "FOOD", "polarity": "positive"}, [], {}
    while cursor is not None:
        page = site.get("posts", limit=37, **query, **cursor)
        found += [post["id"] for post in page["items"]]
        cursor = page["next"] and {"cursor": page["next"]}
    behind = site.matching("Acme", "FOOD", time.time() - 7 * DAY)
    assert sorted(found) == sorted(post["id"] for post, polarity in behind if polarity == "positive")
    assert [row["id"] for row in rows(site.request("posts.csv", **query))] == found


def test_csv_has_the_same_numbers_and_no_formula(site):
    week = time.time() - 7 * DAY
    entities = {row["entity"]: row for row in rows(site.request("overview.csv"))}
    assert int(entities["Acme"]["negative"]) == site.recount("Acme", start=week)["negative"]
    assert float(entities["'" + MARKUP]["net"]) == -100  # a number keeps its minus
    [aspect] = rows(site.request("aspects.csv", entity=MARKUP))
    [post] = rows(site.request("posts.csv", entity=MARKUP))
    assert {cell[0] for cell in (aspect["aspect"], post["text"], post["author"], post["opinions"])} == {"'"}
    points = rows(site.request("series.csv", entity="Acme", step="1d"))
    assert sum(int(point["total"]) for point in points) == int(entities["Acme"]["total"])


def test_export_gives_the_same_from_a_server_and_from_its_folder(site, tmp_path):
    out = tmp_path / "out.parquet"
    run_absa("export", "--config", site.config, "--out", out, "--entity", "Luigi's", "--text", "RUDE")
    expected = [post for post, _ in site.matching("Luigi's") if "rude" in post["text"]]
    assert len(pd.read_parquet(out)) == sum(len(post["opinions"]) or 1 for post in expected) > 0
    everything = sum(len(post["opinions"]) or 1 for post in site.records)
    assert len(rows(site.request("export.csv"))) == everything

    # With no server on its folder, the command fills the archive from the topic.
    values = tomllib.loads(site.config.read_text()) | {"archive": {}}
    config, out = write_config(tmp_path / "absa.toml", values), tmp_path / "out.jsonl"
    run_absa("export", "--config", config, "--out", out)
    assert sorted(out.read_bytes().splitlines()) == sorted(site.request("export.jsonl").body.splitlines())
