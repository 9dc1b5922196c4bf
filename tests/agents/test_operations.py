"""What operators do to a running deployment, none of which may leave a wrong total or a deleted text."""

import asyncio
import json

import pytest
import redis
from aiokafka.admin import NewPartitions

from absa_nn import AbsaError
from tests.agents.site import post, posts
from tests.services import call_absa
from worker.kafka.sharing import check_group_is_ours
from worker.local.stack import Redis
from worker.store.reader import read_report


def absa(site, *arguments):
    return call_absa(*arguments, "--config", site.config, check=False)


def grow(site, topic):
    site.admin(lambda admin: admin.create_partitions({topic: NewPartitions(2)}))

    def has_grown():
        [found] = site.admin(lambda admin: admin.describe_topics([topic]))
        return [each["leader"] >= 0 for each in found["partitions"]] == [True, True]

    site.workers[-1].wait_until(has_grown, 60)  # the broker learns of it after the controller has answered


def compacted(site):
    """The texts that compaction would leave, by id."""
    last = {(each.partition, each.key): each.value for each in site.read(site.settings.output_topic)}
    return {(record["id"], record["text"]) for record in map(json.loads, filter(None, last.values()))}


def test_added_partitions_leave_only_the_last_versions_in_the_counts_and_on_the_topic(make_site):
    site = make_site()
    worker = site.start_worker()
    site.send(posts(0, 40), timestamp_ms=1000)
    site.wait_for_mentions(40)
    grow(site, site.settings.output_topic)
    grow(site, site.input)
    changes = [post(n, deleted=True) for n in range(10, 30)] + [post(n, "new") for n in range(30, 50)]
    site.send(changes, partition=1, timestamp_ms=3000)
    site.wait_for_mentions(30)
    site.send([post(n, "late") for n in range(20, 45)], partition=0, timestamp_ms=2000)
    expected = {(f"p{n}", "fine") for n in range(10)} | {(f"p{n}", "new") for n in range(30, 50)}
    site.wait_for_records(40 + 20 + 25)
    worker.wait_until(lambda: compacted(site) == expected, 60)
    assert absa(site, "rebuild").returncode == 0
    site.wait_for_mentions(30)


def test_forget_outlasts_repeats_and_says_what_it_could_not_do(make_site, tmp_path):
    with Redis(tmp_path / "redis") as server, redis.from_url(server.url) as client:
        site = make_site(redis_url=server.url)
        worker = site.start_worker()
        site.send([*posts(0, 5), post(1)[:-1], post(2)[:-1]])
        site.wait_for_mentions(5)
        worker.wait_until(lambda: len(site.letters()) == 2, 60)
        alert = json.dumps({"examples": [{"key": f"{site.input}/p1"}]}).encode()
        site.send([alert], site.settings.alerts.topic, key=b"alert-1")

        done = absa(site, "forget", "p1", "p9")
        assert done.returncode == 1 and "with the id 'p9'" in done.stderr and "1 post(s)" in done.stdout
        assert f"{site.input}/0/5 is unlisted" in done.stderr and "alert-1 quotes it" in done.stderr
        worker.wait_until(lambda: absa(site, "dead-letters").stdout.split()[:1] == [f"{site.input}/0/6"], 60)
        site.send([post(1), post(9), post(10)])
        site.wait_for_mentions(6)
        worker.wait_until(lambda: "p1" not in dict(compacted(site)), 60)

        client.config_set("maxmemory", 1)
        done = absa(site, "forget", "p2")
        assert done.returncode == 1 and "maxmemory" in done.stderr and not done.stdout
        report = absa(site, "report")
        assert (
            report.returncode == 1
            and "maxmemory" in report.stderr
            and "maxmemory" in absa(site, "status").stderr
        )
        client.config_set("maxmemory", 0)
        site.wait_for_mentions(5)

        client.delete(*client.keys("*:mentions:total"))  # as eviction does
        site.wait_for_mentions(5)
        worker.wait_until(lambda: not read_report(site.settings).problems, 60)


def test_a_second_deployment_in_the_same_group_is_refused(make_site, name):
    first = make_site()
    first.start_worker()
    first.send(posts(0, 1))
    first.wait_for_mentions(1)
    second = make_site(output_topic=f"{name}-staging", store={"prefix": f"{name}-staging"}, create=False)
    with pytest.raises(AbsaError, match="its own `group`"):
        asyncio.run(check_group_is_ours(second.settings))
    asyncio.run(check_group_is_ours(first.settings))
