import asyncio
from contextlib import aclosing

import pytest
import redis

from absa_nn import AbsaError
from tests.services import PASSWORD, USERNAME, Certificates
from worker.agents.aggregate import AggregateConsumer
from worker.local.stack import Redis
from worker.local.stack.process import LOOPBACK, free_ports
from worker.settings import Settings
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.reader import read_report


def connect(**values):
    async def run():
        settings = Settings(**values)
        async with aclosing(Store(settings)) as store:
            await AggregateConsumer(settings, store).check_redis()

    asyncio.run(run())


def refusal(**values):
    with pytest.raises(AbsaError) as raised:
        connect(**values)
    assert not isinstance(raised.value, Unavailable)
    return str(raised.value)


@pytest.mark.parametrize("in_url", [True, False])
def test_wrong_password_fails_at_once_and_is_not_shown(secure_redis, in_url):
    url = secure_redis.url.replace("@", ":hunter2@") if in_url else secure_redis.url
    message = refusal(redis_url=url, redis_password=None if in_url else "hunter2")
    assert "username or password" in message and "hunter2" not in message


def test_missing_password_fails_at_once(secure_redis):
    assert "username or password" in refusal(redis_url=secure_redis.url.replace(f"{USERNAME}@", ""))


def test_untrusted_certificate_fails_at_once(secure_redis):
    url = secure_redis.url.partition("?")[0]
    assert "not trusted" in refusal(redis_url=url, redis_password=PASSWORD)


def test_client_certificate_is_sent_and_a_strangers_is_refused(certificates, tmp_path):
    [port] = free_ports(1)
    options = [
        *("--tls-port", str(port), "--tls-ca-cert-file", certificates.ca),
        *("--tls-cert-file", certificates.server, "--tls-key-file", certificates.server),
    ]
    url, stranger = f"rediss://{LOOPBACK}:{port}", Certificates.create(tmp_path / "stranger")

    def presenting(owner):
        return {"ca_file": certificates.ca, "cert_file": owner.client_cert, "key_file": owner.client_key}

    with Redis(tmp_path / "redis", options):
        assert read_report(Settings(redis_url=url, store=presenting(certificates))).entities == []
        assert "store.cert_file" in refusal(redis_url=url, store=presenting(stranger))
        assert "store.cert_file" in refusal(redis_url=url, store={"ca_file": certificates.ca})


def test_right_that_a_batch_would_miss_halfway_fails_at_once(private_redis):
    with redis.from_url(private_redis.url) as server:
        server.execute_command("ACL", "SETUSER", "worker", "on", f">{PASSWORD}", "~*", "+@all", "-zadd")
    assert "denies us a right" in refusal(redis_url=private_redis.url.replace("//", f"//worker:{PASSWORD}@"))


def test_policy_that_evicts_any_key_is_refused(private_redis):
    with redis.from_url(private_redis.url) as server:
        server.config_set("maxmemory-policy", "allkeys-lru")
        connect(redis_url=private_redis.url)  # with no maxmemory, it evicts nothing
        server.config_set("maxmemory", "1gb")
        assert "noeviction" in refusal(redis_url=private_redis.url)


@pytest.mark.parametrize("password", ["hunter/2", "123/hunter2", "hunter#2", "1?hunter2", "[hunter2"])
def test_malformed_url_is_refused_and_not_shown(password):
    message = refusal(redis_url=f"redis://:{password}@{LOOPBACK}:1/0")
    assert "redis_url" in message and "hunter" not in message


def test_database_that_does_not_exist_is_refused(redis_url, redis_cluster):
    for url in (redis_url, redis_cluster[0].url):
        assert "no such database" in refusal(redis_url=url.removesuffix("/0") + "/99")


def test_outage_does_not_stop_a_worker_from_starting_but_fails_a_reader(private_redis):
    private_redis.kill()
    connect(redis_url=private_redis.url)
    with pytest.raises(Unavailable, match=f"cannot reach Redis at {LOOPBACK}:{private_redis.port}"):
        read_report(Settings(redis_url=private_redis.url))
