import asyncio
import json
from collections import Counter

import pytest

from absa_nn import AbsaError
from tests.agents.site import post
from tests.services import PASSWORD, USERNAME, call_absa
from worker.kafka.clients import check_broker
from worker.kafka.errors import Unreachable
from worker.settings import Settings


@pytest.fixture
def doors(secure_kafka, certificates):
    """Right settings for each way in."""
    tls = {"tls": True, "ca_file": str(certificates.ca)}
    doors = {
        sasl: (
            secure_kafka.addresses["SASL_SSL"],
            tls | {"sasl": sasl, "username": USERNAME, "password": PASSWORD},
        )
        for sasl in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
    }
    client = {"cert_file": str(certificates.client_cert), "key_file": str(certificates.client_key)}
    return doors | {"certificate": (secure_kafka.addresses["SSL"], tls | client)}


def knock(door, **changes):
    broker, kafka = door
    asyncio.run(check_broker(Settings(broker=broker, kafka=kafka | changes)))


@pytest.mark.parametrize("sasl", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_and_is_no_outage(doors, sasl):
    knock(doors[sasl])
    with pytest.raises(AbsaError, match="refused the username or password") as refusal:
        knock(doors[sasl], password="not-the-password")
    assert not isinstance(refusal.value, Unreachable)
    assert "not-the-password" not in str(refusal.value)


def test_a_wrong_certificate_is_named_and_is_no_outage(doors):
    knock(doors["certificate"])
    for changes, cause in [
        ({"ca_file": None}, "is not trusted"),
        ({"cert_file": None, "key_file": None}, "cert_file"),
    ]:
        with pytest.raises(AbsaError, match=cause) as refusal:
            knock(doors["certificate"], **changes)
        assert not isinstance(refusal.value, Unreachable)


def test_a_forgotten_tls_or_sasl_setting_is_pointed_out(doors):
    with pytest.raises(AbsaError, match=r"kafka\.tls"):
        knock(doors["PLAIN"], tls=False, ca_file=None)
    with pytest.raises(AbsaError, match="sasl"):
        knock(doors["PLAIN"], sasl=None, username=None, password=None)


def test_the_main_job_over_sasl_and_tls(
    make_site, doors, secure_kafka, secure_redis, start_absa, tmp_path, monkeypatch, quick_loading
):
    broker, kafka = doors["SCRAM-SHA-512"]
    del kafka["password"]
    (tmp_path / "secret").write_text(PASSWORD + "\n")
    site = make_site(
        partitions=2,
        broker=broker,
        open_broker=secure_kafka.broker,
        kafka=kafka | {"password_file": "secret"},
        redis_url=secure_redis.url,
        redis_password_file="secret",
    )
    texts = ["Great pasta, rude waiter.", "La comida estaba fría.", "Le service est parfait !", ""]
    reviews = tmp_path / "reviews.jsonl"
    reviews.write_bytes(b"\n".join(post(n, texts[n % 4], entity=f"shop-{n % 3}") for n in range(60)))
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    site.workers.append(worker := start_absa("worker", "--config", site.config))
    site.absa("send", reviews, "--topic", site.input)
    site.wait_for_mentions(60)

    def labels(records):
        return {
            r["id"]: (r["entities"], [(o["aspect"], o["polarity"]) for o in r["opinions"]]) for r in records
        }

    records = site.records()
    assert len(records) == 60
    assert labels(records) == labels(map(json.loads, call_absa("analyze", reviews).stdout.splitlines()))
    reported = {
        (entity["entity"], aspect, polarity): count
        for entity in json.loads(site.absa("report", "--json").stdout)
        for aspect, counts in entity["aspects"].items()
        for polarity, count in counts.items()
        if count
    }
    assert reported
    assert reported == Counter(
        (o["entity"], o["aspect"], o["polarity"]) for r in records for o in r["opinions"]
    )
    assert worker.stop() == 0
    assert PASSWORD not in worker.log.read_text()
    assert not list((tmp_path / "cwd").iterdir())
