"""Which counts raise an alert, and what is stored of it."""

import asyncio
import json
import re
from pathlib import Path

import pytest
import redis

from tests.alerts.scene import scene_at
from tests.store.opinions import opinion_record
from tests.store.test_counts import any_redis, on_a_loop  # noqa: F401
from worker.agents.alerts import Alerter
from worker.alerts.message import details, headline, rfc3339
from worker.alerts.store import AlertStore
from worker.bench.alerts import show, simulate
from worker.sections import AlertSettings


@on_a_loop
async def test_jump_is_raised_once_by_many_replicas_and_a_steady_rival_is_not(any_redis, broker):  # noqa: F811
    async with scene_at(any_redis, broker, {"shards": 2}) as scene:
        await scene.calm("acme")
        await scene.calm("busy", each=12)
        assert await scene.check() == []
        await scene.spike("acme")
        await scene.spike("busy", polarity="positive")
        replicas = [Alerter(scene.settings, scene.store).raiser for _ in range(4)]
        await asyncio.gather(*(each.check(scene.now + late / 4) for late, each in enumerate(replicas, 1)))

        [alert] = await scene.check()
        assert (alert["version"], alert["entity"], alert["aspect"], alert["negative"]) == (
            1,
            "acme",
            None,
            50,
        )
        assert alert["expected"] == pytest.approx(10, abs=0.3)
        assert [each["aspect"] for each in alert["aspects"]] == ["SERVICE"]
        assert len(set(alert["examples"])) == 3
        assert alert["delivery"] == {"kafka": "pending"}


@on_a_loop
async def test_jump_in_one_aspect_of_a_busy_entity_names_it(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        await scene.calm("acme", each=15)
        assert await scene.check() == []
        keys = await scene.spike("acme", aspects=["BAGGAGE#GENERAL"])
        [alert] = await scene.check()
        assert (alert["aspect"], alert["negative"]) == ("BAGGAGE#GENERAL", 40)
        assert set(alert["examples"]) < set(keys) == await scene.posts_of(alert)
        assert headline(alert).startswith("acme, Baggage: 40 negative mentions in 5 minutes")


@on_a_loop
async def test_quiet_entity_needs_the_minimum_volume_in_all_its_spellings(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        await scene.known("Acme")
        keys = await scene.post("Acme", [1], 5) + await scene.post("ACME", [1], 4)
        assert await scene.check() == []
        keys += await scene.post(" acme", [0], 1)
        [alert] = await scene.check()
        assert (alert["entity"], alert["negative"], await scene.posts_of(alert)) == ("Acme", 10, set(keys))
        await scene.post("ACME", [-1], 10)
        assert len(await scene.check(2)) == 1


@on_a_loop
async def test_one_angry_review_or_its_copies_are_one_complaint_and_silence_nothing(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        await scene.known("acme")
        keys = await scene.post("acme", [2], 1, aspects=["SERVICE"] * 12)
        text = "They lost my bag and nobody answers the phone"
        keys += await scene.post("acme", [2], 1, text=text)
        await scene.post("acme", [1], 30, text=f"RT @ann: {text}")
        await scene.post("acme", [1], 30, text=f"{text.upper()}! https://example.com/1")
        assert await scene.check() == []
        keys += await scene.post("acme", range(-3, 0), 20)
        [alert] = await scene.check(3)
        assert (alert["negative"], alert["aspects"][0]["negative"]) == (62, 62)
        await scene.post("acme", [-3], 5)
        assert await scene.posts_of(alert) == await scene.posts_of(alert, "aspect:SERVICE") == set(keys)


@on_a_loop
async def test_much_worse_jump_breaks_a_cool_down_and_another_like_the_first_does_not(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        await scene.known("acme")
        await scene.post("acme", range(1, 5), 3)
        assert len(await scene.check()) == 1
        await scene.post("acme", range(-9, -5), 4)
        assert len(await scene.check(10)) == 1
        await scene.post("acme", range(-19, -15), 15)
        worse, _ = await scene.check(20)
        assert worse["negative"] == 60 and "much worse" in headline(worse)


@on_a_loop
async def test_slow_rise_of_a_quiet_entity_is_one_alert_however_long_it_lasts(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        scene.now -= 1440 * 60
        await scene.post("acme", range(1440, 20 * 1440, 288), 1)  # five a day
        await scene.post("acme", range(0, 1440, 57), 1)
        [alert] = await scene.check()
        assert "25 negative mentions in 24 hours" in headline(alert) and 4 < alert["expected"] < 6
        for hours in range(4, 24, 4):
            await scene.post("acme", range(-60 * hours, -60 * (hours - 4), 60), 1)
            assert len(await scene.check(60 * hours)) == 1


@on_a_loop
async def test_reviews_with_no_time_of_day_are_judged_by_the_day(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        scene.now = (scene.now // 86_400 - 1) * 86_400
        for entity in ("usual", "risen"):
            await scene.post(entity, range(0, 12 * 1440, 1440), 12, date_only=True)
        await scene.post("risen", [0], 40, date_only=True)
        [alert] = await scene.check(1440 + 300)  # yesterday's are sent this morning
        assert headline(alert).startswith(f"risen: 52 negative mentions on {rfc3339(scene.now)[:10]}")


@on_a_loop
async def test_cool_down_holds_across_a_rebuild_and_a_later_event_is_news(redis_url, broker):
    async with scene_at(redis_url, broker, alerts={"cooldown_minutes": 30}) as scene:
        scene.now -= 4 * 3600
        await scene.calm("acme")
        await scene.spike("acme")
        assert len(await scene.check()) == 1
        await scene.store.promote(await scene.store.begin(0))
        await scene.store.sweep(0, scene.now)
        await scene.calm("acme")
        await scene.post("acme", range(-90, 1), 2)
        await scene.post("acme", range(-20, -15), 8)
        assert len(await scene.check(21)) == len(await scene.check(60)) == 1
        await scene.post("acme", range(-90, -85), 8)
        latest, _ = await scene.check(90)
        assert "follows" not in latest


@pytest.mark.parametrize("order", [1, -1])
@on_a_loop
async def test_catching_up_in_either_order_raises_none(redis_url, broker, order):
    async with scene_at(redis_url, broker) as scene:
        for first in range(120, -1, -5)[::order]:
            await scene.post("acme", range(first, first + 5), 200 if first == 80 else 6)  # an old spike too
            assert await scene.check(0.99) == []


@on_a_loop
async def test_new_entity_has_no_baseline_until_it_has_been_heard_for_a_while(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        for entity, minutes in (("new", 12), ("known", 25)):
            await scene.post(entity, range(1, minutes), 2)
            await scene.spike(entity)
        await scene.post("steady", range(1, 22), 20)
        assert [alert["entity"] for alert in await scene.check()] == ["known"]


@pytest.mark.parametrize("trickle", [range(200, 500, 60), [4 * 1440, 3 * 1440]])
@on_a_loop
async def test_feed_that_starts_after_a_trickle_is_no_jump_but_complaints_alone_are(
    redis_url, broker, trickle
):
    async with scene_at(redis_url, broker) as scene:
        for entity, praise in (("started", 4), ("troubled", 0)):
            await scene.post(entity, trickle, 1)
            await scene.spike(entity)
            await scene.post(entity, range(1, 6), praise, polarity="positive")
        await scene.post("old", range(1440, 6 * 1440, 300), 1)  # its feed is known, so more of all is news
        await scene.spike("old")
        await scene.post("old", range(1, 6), 4, polarity="positive")
        assert {alert["entity"] for alert in await scene.check()} == {"troubled", "old"}


@on_a_loop
async def test_rush_that_comes_every_day_is_no_jump_but_one_past_crisis_hides_none(redis_url, broker):
    async with scene_at(redis_url, broker) as scene:
        for day in range(1, 5):
            await scene.post("daily", [day * 1440], 400)
            await scene.post("once", [day * 1440], 900 if day == 1 else 30)
        for entity in ("daily", "once"):
            await scene.spike(entity)
        assert [alert["entity"] for alert in await scene.check()] == ["once"]


@on_a_loop
async def test_examples_are_complaints_that_differ_and_still_stand_and_redis_holds_no_text(
    private_redis, broker
):
    async with scene_at(private_redis.url, broker) as scene:
        await scene.calm("acme")
        *_, praised, deleted = await scene.post("acme", [1], 30)
        await scene.post("acme", [0], 20, text="The same again")
        await scene.post("acme", [0], 5, polarity="positive")
        await scene.post("globex", [0], 3)
        praise = opinion_record([("acme", "positive")], at=scene.now)
        await scene.apply([(praised.encode(), praise), (deleted.encode(), None)])
        [alert] = await scene.check()
        assert {praised, deleted}.isdisjoint(await scene.posts_of(alert))
        first, second, third = (await scene.read(alert))["examples"]
        assert (
            first["text"] == "The same again" and len({each["text"] for each in (first, second, third)}) == 3
        )

        reworded = opinion_record([("acme", "negative")], at=scene.now, text="Something else entirely")
        await scene.apply([(first["key"].encode(), praise), (second["key"].encode(), reworded)])
        later = (await scene.read(alert))["examples"]
        assert later[0] == third and len(later) == 3
        assert {each["key"] for each in later}.isdisjoint([first["key"], second["key"]])
    with redis.from_url(private_redis.url) as server:
        assert not any(b"same again" in server.dump(key) for key in server.scan_iter())


def usual_complaints(count):
    things = "coffee seat waiter music parking menu delivery packaging website lighting".split()
    faults = "cold dirty rude noisy expensive slow broken tiny".split()
    return [f"The {things[n % 10]} was far too {faults[n // 10 % 8]} on visit {n}" for n in range(count)]


def screenshots(count):
    ways = "The app blocks screenshots now", "I can no longer take screenshots", "Why are screenshots blocked"
    return [f"{ways[n % 3]}, says customer {n}" for n in range(count)]


@on_a_loop
async def test_jump_names_its_themes_until_their_posts_are_deleted(redis_url, broker):
    async with scene_at(redis_url, broker, alerts={"new_themes": True}) as scene:
        await scene.say("acme", usual_complaints(60), 3000, 60)
        keys = await scene.say("acme", screenshots(15), 4, 1)
        [alert] = await scene.check()
        assert "screenshots" in details(await scene.read(alert))[0]
        assert await scene.posts_of(alert, "theme:0") == set(keys)
        await scene.say("acme", screenshots(18)[15:], -10, -60)
        assert await scene.check(70) == await scene.check(70) == [alert]  # that theme is no longer news
        await scene.apply([(key.encode(), None) for key in keys])
        assert "screenshots" not in json.dumps([alert, await scene.read(alert)])


@pytest.mark.parametrize(
    ("new_themes", "author", "is_wanted"),
    [(True, "Anonymous", True), (True, "ann", False), (False, None, False)],
)
@on_a_loop
async def test_new_theme_of_several_people_is_raised_once(redis_url, broker, new_themes, author, is_wanted):
    async with scene_at(redis_url, broker, alerts={"new_themes": new_themes}) as scene:
        await scene.say("acme", usual_complaints(400), 10 * 1440, 200, author="Anonymous")
        assert await scene.check(-200) == []
        keys = await scene.say("acme", screenshots(12), 1200, 1, author=author)
        assert await scene.check() == []  # it may yet prove to be a jump
        alerts = await scene.check()
        assert len(alerts) == is_wanted
        for alert in alerts:
            assert re.match(
                "acme: a new theme, “.*screenshots.*”, with 12", headline(await scene.read(alert))
            )
            assert await scene.posts_of(alert) == set(keys)
        await scene.say("acme", screenshots(20)[12:], -1, -300, author=author)
        assert await scene.check(300) == await scene.check(300) == alerts


@on_a_loop
async def test_burst_that_is_seen_halfway_is_one_jump_and_no_theme(redis_url, broker):
    async with scene_at(redis_url, broker, alerts={"new_themes": True}) as scene:
        await scene.say("acme", usual_complaints(400), 10 * 1440, 200)
        await scene.say("acme", screenshots(9), 2, 1)
        await scene.check()
        await scene.say("acme", screenshots(60)[9:], 1, 0)
        [alert] = await scene.check(0.2)
        assert (alert["kind"], alert["negative"]) == ("jump", 60)
        assert await scene.check(0.4) == [alert]


@pytest.mark.parametrize(("more", "is_news"), [(6, False), (60, True)])
@on_a_loop
async def test_theme_that_grows_is_told_again_only_if_much_worse(redis_url, broker, more, is_news):
    async with scene_at(redis_url, broker, alerts={"new_themes": True}) as scene:
        await scene.say("acme", usual_complaints(400), 10 * 1440, 200)
        await scene.say("acme", screenshots(9), 2, 1)
        await scene.check()
        [theme] = await scene.check(0.2)
        await scene.say("acme", screenshots(9 + more)[9:], 0, -1)
        *later, first = await scene.check(1)
        assert first == theme and theme["kind"] == "theme"
        assert [each["follows"] for each in later] == [True] * is_news
        assert await scene.check(70) == [*later, theme]  # nor by a longer window, after the cool-down


@on_a_loop
async def test_jump_of_other_posts_is_told_soon_after_a_theme(redis_url, broker):
    async with scene_at(redis_url, broker, alerts={"new_themes": True}) as scene:
        await scene.say("acme", usual_complaints(400), 10 * 1440, 200)
        await scene.say("acme", screenshots(12), 1200, 60)
        await scene.check()
        await scene.check()
        await scene.post("acme", [0], 15)
        jump, theme = await scene.check(0.5)
        assert (jump["kind"], theme["kind"]) == ("jump", "theme") and "follows" not in jump


@on_a_loop
async def test_with_no_text_kept_alerts_quote_none(redis_url, broker):
    async with scene_at(redis_url, broker, {"max_posts": 0}) as scene:
        await scene.calm("acme")
        await scene.spike("acme")
        assert [alert["examples"] for alert in await scene.check()] == [[]]


@on_a_loop
async def test_alerts_are_paged_filtered_and_bounded(private_redis, broker, monkeypatch):
    entities = ["a", "{b}", "*", "é\0-", "4:acme"]
    async with scene_at(private_redis.url, broker) as scene:
        for entity in entities:
            await scene.post(entity, [200], 1)
            await scene.spike(entity)
        await scene.check()
        reader = AlertStore(scene.store)
        first = await reader.find(limit=3)
        second = await reader.find(limit=3, cursor=first.next)
        assert sorted(alert["entity"] for alert in first.items + second.items) == sorted(entities)
        assert second.next is None
        assert [alert["entity"] for alert in (await reader.find("*")).items] == ["*"]
        assert (
            (await reader.find(end=scene.now)).items == (await reader.find(start=scene.now + 1)).items == []
        )

        monkeypatch.setattr("worker.alerts.store.KEPT_ALERTS", 2)
        assert len(await scene.check()) == 2
        assert await scene.check(91 * 1440) == []
    with redis.from_url(private_redis.url) as server:
        assert [key.rpartition(b":")[2] for key in server.keys("*{alerts}*")] == [b"complaints"]


@on_a_loop
async def test_check_of_10000_entities_takes_few_commands_and_next_to_none_with_no_news(
    private_redis, broker
):
    names = [f"brand{n}" for n in range(10_000)]
    with redis.from_url(private_redis.url) as server:

        async def commands(scene):
            before = server.info("stats")["total_commands_processed"]
            await scene.raiser.check(scene.now)
            return server.info("stats")["total_commands_processed"] - before

        async with scene_at(private_redis.url, broker, alerts={"min_negative": 1}) as scene:
            said = [opinion_record([(name, "negative")], at=scene.now - 60) for name in names]
            await scene.apply([(name.encode(), record) for name, record in zip(names, said, strict=True)])
            assert await commands(scene) < 200
            assert await commands(scene) < 20
            assert await scene.alerts() == []


def test_simulated_rises_are_caught_with_few_false_alerts():
    result = simulate(0.1, AlertSettings(), months=1, seed=0)
    assert show({"months": 1, "rises": 25, "rates": json.loads(json.dumps([result]))}).row_count == 1
    assert result["caught_percent"]["3 hours"] >= 75 and result["false_alerts_a_month"] <= 1


@on_a_loop
async def test_rights_in_the_docs_are_enough(private_redis, broker):
    docs = (Path(__file__).parents[2] / "docs" / "aggregates.md").read_text("utf-8")
    with redis.from_url(private_redis.url) as server:
        server.execute_command(*re.search(r"ACL SETUSER[^`]+", docs)[0].split())
    url = private_redis.url.replace("//", "//absa:PASSWORD@")
    async with scene_at(url, broker, store={"prefix": "absa"}) as scene:
        await (await scene.store.live(0)).upkeep.check_server()
        await scene.calm("acme")
        await scene.spike("acme")
        [alert], book = await scene.check(), AlertStore(scene.store)
        assert await book.lease("a", 1) and await book.claim("kafka", scene.now) == alert["id"]
        await book.settle("kafka", alert["id"], "sent")
        await scene.store.sweep(0, scene.now + 91 * 86_400)
        assert await scene.check(91 * 1440) == []
