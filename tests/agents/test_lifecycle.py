import json

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.agents.site import ids, post, posts, probe, wait_for_log
from tests.services import run_absa
from worker.local.stack.process import LOOPBACK, free_ports


def test_sigterm_commits_the_batch_in_hand_and_leaves_the_group(make_site):
    site = make_site(worker={"batch_size": 10})
    site.send(posts(0, 2000))
    assert site.start_worker("send_records", "SIGTERM").wait(60) == 0

    [row] = json.loads(site.absa("status", "--json").stdout)
    assert row["offset"] > 0
    assert site.record_ids() == ids(0, row["offset"])
    [response] = site.admin(lambda admin: admin.describe_consumer_groups([site.settings.group]))
    assert response.to_object()["groups"][0]["state"] == "Empty"


def test_liveness_fails_for_a_stuck_worker_and_not_for_an_idle_one(make_site):
    site = make_site(worker={"stuck_after_s": 3})
    idle_site = make_site(
        worker={"stuck_after_s": 3}, group=f"{site.input}-idle", inputs=[{"topic": f"{site.input}-idle"}]
    )
    idle, stuck = idle_site.start_worker(), site.start_worker()
    for worker in (idle, stuck):
        worker.wait_until(lambda worker=worker: probe(worker, "/readyz")["ok"])
    site.send([post(0, "HANG")])
    stuck.wait_until(lambda: probe(stuck, "/healthz")["status"] == 503, 60)
    assert probe(idle, "/healthz")["status"] == 200


def test_an_edited_watchlist_is_taken_up_and_a_broken_edit_is_not(make_site, tmp_path):
    site = make_site()
    original = site.config.read_text()

    def swap_in(version, addition):
        """As Kubernetes updates a ConfigMap: a new folder, then a link to it in place of the old link."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "absa.toml").write_text(original + addition)
        (tmp_path / "..new").symlink_to(version)
        (tmp_path / "..new").replace(tmp_path / "..data")

    def entities_found(number):
        site.send([post(number, "Zeta is fine", entity=None)])
        site.wait_for_records(number + 1)
        return [entity["name"] for entity in site.records()[-1]["entities"]]

    swap_in("first", "")
    site.config.unlink()
    site.config.symlink_to("..data/absa.toml")
    worker = site.start_worker()
    assert entities_found(0) == []
    swap_in("second", '[entities.zeta]\naliases = ["Zeta"]')
    wait_for_log(worker, "Took up the edited watchlist")
    assert entities_found(1) == ["zeta"]
    swap_in("third", '[entities.other]\nalias = ["Other"]')
    wait_for_log(worker, "Keeping the old watchlist")
    assert entities_found(2) == ["zeta"]


def test_forget_deletes_a_post_for_good_even_one_that_is_still_waiting(make_site):
    site = make_site(partitions=2)
    site.send(posts(0, 5))
    early = site.absa("forget", "p1", "--wait", "0", check=False)
    assert early.returncode == 1
    assert "5 messages" in early.stderr

    site.start_worker()
    site.absa("forget", "p1")
    site.wait_for_mentions(4)
    site.absa("rebuild")
    site.wait_for_mentions(4)
    output = site.read(site.settings.output_topic)
    latest = {each.partition: each.value for each in output if each.key == f"{site.input}/p1".encode()}
    assert latest == {0: None, 1: None}
    assert len(site.read(site.input)) == 5


def test_the_opinions_topic_is_made_so_that_deleted_text_leaves_it(make_site):
    site = make_site()
    topic = ConfigResource(ConfigResourceType.TOPIC, site.settings.output_topic)
    [response] = site.admin(lambda admin: admin.describe_configs([topic]))
    configs = {entry[0]: entry[1] for entry in response.resources[0][-1]}
    day = 86_400_000
    assert configs["cleanup.policy"] == "compact,delete"
    assert int(configs["retention.ms"]) == int(configs["delete.retention.ms"]) == 30 * day
    assert int(configs["max.compaction.lag.ms"]) == day


def test_an_unreachable_broker_gets_one_line(make_config):
    [port] = free_ports(1)
    done = run_absa("worker", "--config", make_config(broker=f"{LOOPBACK}:{port}"), check=False)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert f"cannot reach Kafka at {LOOPBACK}:{port}: connection refused" in line
