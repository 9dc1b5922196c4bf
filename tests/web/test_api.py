"""The API's figures, its refusals and its description."""

import asyncio
import json
import time
from datetime import datetime, timedelta
from itertools import product
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

import aiohttp
import pytest
import redis
from openapi_spec_validator import validate

from tests.services import call_absa, run_absa
from tests.store.opinions import POLARITIES
from tests.web.scene import DAY, fetch, net, record, rows, run, seconds
from worker.web.timeline import PRESETS_S


def counts(figures):
    return {polarity: figures[polarity] for polarity in POLARITIES}


def edges(period):
    return {"start": seconds(period["start"]), "end": seconds(period["end"])}


def test_entities_is_the_report_and_its_pages_join_up(site):
    report = json.loads(run_absa("report", "--json", "--config", site.config).stdout)
    assert site.get("entities") == report
    url, joined = f"{site.url}api/v1/entities?limit=7", []
    while url:
        reply = fetch(url)
        joined += json.loads(reply.body)
        assert reply.headers["X-Total-Count"] == str(len(report))
        url = reply.headers["Link"] and urljoin(url, reply.headers["Link"][1:].partition(">")[0])
    assert joined == report
    ranked = site.get("overview", range="all", limit=100)["entities"]
    assert [counts(each["mentions"]) for each in ranked] == [each["mentions"] for each in report]


@pytest.mark.parametrize("preset", PRESETS_S)
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Calcutta"])
def test_every_number_is_a_recount_of_the_range_that_it_names(site, preset, zone):
    query = {"range": preset, "tz": zone}
    overview = site.get("overview", limit=100, **query)
    now, before = edges(overview["range"]), edges(overview["range"]["previous"])
    assert now["end"] - now["start"] == PRESETS_S[preset] and not overview["range"]["rounded_to"]
    assert counts(overview["mentions"]) == site.recount(**now)
    for each in overview["entities"][:5]:
        assert counts(each["mentions"]) == site.recount(each["entity"], **now)
        assert counts(each["previous"]) == site.recount(each["entity"], **before)
        assert each["share"] == pytest.approx(
            100 * each["mentions"]["total"] / overview["mentions"]["total"], abs=0.01
        )

    summary = site.get("summary", entity="Initech", **query)
    assert counts(summary["mentions"]) == site.recount("Initech", **edges(summary["range"]))
    for group in summary["aspects"]:
        for each in (group, *group["parts"]):
            assert counts(each["opinions"]) == site.recount(
                "Initech", each["aspect"], **edges(summary["range"])
            )

    for aspect in ({}, {"aspect": "FOOD"}):
        series = site.get("series", entity="Acme", **query, **aspect)
        for point in series["points"]:
            assert counts(point) == site.recount("Acme", **aspect, **edges(point))
        whole = site.recount("Acme", **aspect, **edges(series["range"]))
        assert sum(point["total"] for point in series["points"]) == sum(whole.values())


def test_a_crowd_of_requests_waits_its_turn(site):
    async def ask_all_at_once():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

            async def ask():
                async with http.get(f"{site.url}api/v1/entities?entity=Acme") as reply:
                    return reply.status

            return await asyncio.gather(*(ask() for _ in range(200)))

    assert run(ask_all_at_once()) == [200] * 200


def test_a_date_is_the_viewers_and_milliseconds_are_read_as_grafana_sends_them(site):
    day = datetime.fromtimestamp(time.time() - 5 * DAY).date().isoformat()
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Asia/Tokyo")).timestamp()
    by_date = site.get("summary", entity="Acme", start=day, tz="Asia/Tokyo")
    by_number = site.get(
        "summary", entity="Acme", start=int(midnight * 1000), end=int(time.time() * 1000) + 60_000
    )
    assert (
        counts(by_date["mentions"]) == counts(by_number["mentions"]) == site.recount("Acme", start=midnight)
    )


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Australia/Lord_Howe"])
def test_the_days_on_which_the_clocks_change_hold_their_own_posts_from_every_shard(site, name):
    def midnight(day):
        return int(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp())

    zone, one_day = ZoneInfo(name), timedelta(1)
    past_year = [datetime.now(zone).date() - back * one_day for back in range(3, 380)]
    changes = [day for day in past_year if midnight(day + one_day) - midnight(day) != DAY][:2]
    times = [at for day in changes for at in range(midnight(day) - 3600, midnight(day + one_day) + 3600, 900)]
    messages = [record(f"clock-{at}", "Clock", "TIME", POLARITIES[at % 7 % 3], at) for at in times]
    site.send(messages)
    try:
        site.settle()
        site.worker.wait_until(lambda: site.get("status")["archive"]["behind"] == 0)
        with redis.from_url(site.settings.redis_url) as server:
            for shard in range(site.settings.store.shards):
                lifetime = server.keys(f"{site.settings.store.prefix}:v1:{{{shard}}}:*")
                assert any(
                    server.type(key) == b"hash" and b"Clock" in b"".join(server.hkeys(key))
                    for key in lifetime
                )
        for day, where in product(changes, ([], ["absent:"])):
            start, end = midnight(day), midnight(day + one_day)
            expected = site.recount("Clock", start=start, end=end)
            assert sum(expected.values()) == (end - start) // 900 != 96
            asked = {"entity": "Clock", "tz": name, "where": where}
            that_day = asked | {"start": day, "end": day + one_day}
            assert counts(site.get("summary", **that_day)["mentions"]) == expected
            assert len(rows(site.request("posts.csv", **that_day))) == sum(expected.values())
            days = site.get("series", **asked, start=day - one_day, end=day + 2 * one_day, step="1d")[
                "points"
            ]
            assert [each["total"] for each in days] == [4, sum(expected.values()), 4]
            [saved] = rows(site.request("series.csv", **that_day, step="1d"))
            assert [saved["start"], saved["end"]] == [
                datetime.fromtimestamp(edge, zone).isoformat() for edge in (start, end)
            ]
            hours = site.get("series", **that_day, step="1h")["points"]
            bounds = [start, *(seconds(each["end"]) for each in hours)]
            assert [seconds(each["start"]) for each in hours] == bounds[:-1] and bounds[-1] == end
            assert [counts(each) for each in hours] == [
                site.recount("Clock", **edges(each)) for each in hours
            ]
    finally:
        site.send((key, None) for key, _ in messages)
        site.settle()
    assert len(changes) == 2


def test_volume_is_not_compared_with_a_period_that_was_covered_only_in_part(site):
    now = time.time()
    days = {"Begun": [1.5, 2.5, 3.5, 8.2, 8.4, 8.6, 8.8, 400], "Steady": [1.5, 2.5, 8.2, 8.4, 8.6, 8.8, 16]}
    messages = [
        record(f"{name}-{day}", f"Covered {name}", "FOOD#QUALITY", "negative", now - day * DAY)
        for name in days
        for day in days[name]
    ]
    site.send(messages)
    try:
        site.settle()
        for more in ({}, {"where": "absent:"}):
            rows = site.get("overview", q="covered", sort="volume_change", **more)["entities"]
            assert {row["entity"]: row["change"]["volume"] for row in rows} == {
                "Covered Begun": None,
                "Covered Steady": -50,
            }
            for route in ("summary", "search"):
                found = site.get(route, entity="Covered Begun", **more)
                assert (found["previous"]["total"], found["change"]["volume"]) == (4, None)
    finally:
        site.send((key, None) for key, _ in messages)
        site.settle()


def test_spellings_of_one_entity_are_one_in_every_view_and_ids_stay_apart(site):
    names = ["Zen Air", "Zen Air", "ZEN AIR", "zen  air", "b0abc123x", "B0ABC123X"]
    at = time.time() - 3 * DAY
    messages = [record(f"spelt-{n}", name, "FOOD#QUALITY", "negative", at) for n, name in enumerate(names)]

    def ranked(q, **more):
        return [
            (each["entity"], each["mentions"]["total"])
            for each in site.get("overview", q=q, **more)["entities"]
        ]

    site.send(messages)
    try:
        site.settle()
        site.worker.wait_until(lambda: ranked("zen") == [("Zen Air", 4)])
        reported = json.loads(call_absa("report", "--json", "--config", site.config).stdout)
        assert reported == site.get("entities")
        assert len(ranked("b0abc")) == 2 and ranked("zen", where="absent:") == [("Zen Air", 4)]
        for asked in ({"entity": "Zen Air"}, {"entity": "ZEN AIR", "where": "absent:"}):
            [column] = site.get("compare", **asked)["entities"]
            rows = map(json.loads, site.request("export.jsonl", **asked).body.splitlines())
            assert [
                site.get("summary", **asked)["opinions"]["negative"],
                column["complaints"]["aspects"]["FOOD#QUALITY"]["posts"],
                sum(point["total"] for point in site.get("series", **asked)["points"]),
                site.get("breakdown", by="topic", **asked)["rows"][0]["mentions"]["total"],
                len(site.get("posts", aspect="FOOD", **asked)["items"]),
                sum(row["aspect"] == "FOOD#QUALITY" for row in rows),
            ] == [4] * 6
    finally:
        site.send((key, None) for key, _ in messages)
        site.settle()


def test_small_samples_rank_last_by_net_and_search_finds_the_quiet(site):
    for order, sign in (("desc", -1), ("asc", 1)):
        ranked = [
            each["mentions"] for each in site.get("overview", sort="net", order=order, limit=99)["entities"]
        ]
        assert ranked == sorted(ranked, key=lambda each: (each["total"] < 30, sign * each["net"]))
    names = [each["entity"] for each in site.get("overview", sort="name", order="asc", limit=99)["entities"]]
    assert names == sorted(names) and "Dormant" not in names
    assert [each["entity"] for each in site.get("overview", q="ORMAN")["entities"]] == ["Dormant"]
    assert site.get("overview", sort="net_change", order="asc")["entities"][0]["entity"] in (
        "Acme",
        "Initech",
    )


def test_what_changed_names_the_aspect_that_turned(site):
    summary = site.get("summary", entity="Acme")
    worst = min(summary["aspects"], key=lambda each: each["contribution"])
    assert (worst["aspect"], worst["explains"], summary["change"]["uncertain"]) == ("DELIVERY", True, False)
    before = site.recount("Acme", **edges(summary["range"]["previous"]))
    move = net(site.recount("Acme", **edges(summary["range"]))) - net(before)
    assert summary["change"]["net"] == pytest.approx(move, abs=0.02)


def test_a_late_post_and_its_deletion_reach_a_ranking_that_was_already_read(site):
    def total():
        return site.get("overview", range="90d", q="Globex")["entities"][0]["mentions"]["total"]

    before = total()
    key, value = record("late", "Globex", "FOOD#QUALITY", "negative", time.time() - 60 * DAY)
    site.send([(key, value)])
    site.worker.wait_until(lambda: total() == before + 1)
    site.send([(key, None)])
    site.worker.wait_until(lambda: total() == before)


def test_doubtful_totals_are_marked_or_withheld(site, doubt):
    assert site.get("status")["problems"] == [doubt]
    for path in ("overview", "summary", "compare", "series"):
        assert site.get(path, **({} if path == "overview" else {"entity": "Acme"}))["problems"] == [doubt]
    for path in ("entities", "overview.csv"):
        refused = site.request(path)
        assert refused.status == 409 and doubt in refused.body.decode()
        assert site.request(path, anyway="true").status == 200


@pytest.mark.parametrize(
    ("address", "status", "says"),
    [
        ("summary", 422, "entity: none was given"),
        ("summary?entity=", 422, "entity: is empty"),
        ("summary?entity=Nobody", 404, "no post has mentioned"),
        ("overview?rnage=7d", 422, "unknown parameter 'rnage'"),
        ("overview?range=8d", 422, "'7d'"),
        ("overview?range=7d&start=2027-01-01", 422, "not both"),
        ("overview?end=2027-01-01", 422, "end needs start"),
        ("overview?start=yesterday", 422, "start"),
        ("overview?start=0001-01-01&tz=Asia/Tokyo", 422, "1970"),
        ("overview?start=9000-01-01", 422, "future"),
        ("overview?start=2020-01-02&end=2020-01-01", 422, "ends before"),
        ("overview?tz=Mars/Olympus", 422, "IANA"),
        ("overview?tz=America", 422, "IANA"),
        ("overview?tz=%00", 422, "IANA"),
        ("overview?limit=1001", 422, "limit"),
        ("entities?offset=-1", 422, "offset"),
        ("series?entity=Acme&range=90d&step=1h", 422, "1,500 points"),
        ("overview?where=lang", 422, "NAME:VALUE"),
        ("overview?where=rating:five", 422, "a number"),
        ("overview?" + "&".join(f"where={n}:x" for n in range(11)), 422, "10 different"),
        ("export.csv?text=lost+%22bag", 422, "never closed, at character 6"),
        ("breakdown?entity=Acme", 422, "by"),
        ("compare?" + "&".join(f"entity={n}" for n in range(9)), 422, "8"),
        ("posts?entity=Acme&polarity=angry", 422, "'negative'"),
        ("posts?entity=Acme&cursor=%C3%A9", 422, "cursor"),
        ("alerts?cursor=nonsense", 422, "cursor"),
        ("nothing", 404, "Not Found"),
        ("analyze", 405, "Not Allowed"),
    ],
)
def test_a_bad_request_gets_a_clear_4xx(site, address, status, says):
    reply = fetch(f"{site.url}api/v1/{address}")
    assert reply.status == status
    assert says in json.loads(reply.body)["error"]


def test_the_description_is_valid_and_has_every_route(site):
    description = site.get("openapi.json")
    validate(description)
    names = "entities overview summary compare series posts alerts status model analyze".split()
    names += ["search", "breakdown", "filters", "posts/count", "export.parquet", "export.jsonl"]
    names += [f"{name}.csv" for name in ("overview", "aspects", "series", "posts", "breakdown", "export")]
    names += ["themes", "themes/risen", "themes/saved", "alerts/{id}"]
    names += ["digest", "digest.html", "review", "review/accuracy"]
    names += ["corrections", "corrections/preview", "corrections/{topic}/{id}"]
    assert set(description["paths"]) == {f"/api/v1/{name}" for name in names}
