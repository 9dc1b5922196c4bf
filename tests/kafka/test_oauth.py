"""OAUTHBEARER, against a real broker and a token server on loopback."""

import asyncio
import json
import os
import ssl
import threading
import time
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus, urlsplit

import pytest
from pydantic import ValidationError

from absa_nn import AbsaError
from tests.agents.site import ids, post
from tests.kafka.inline import analysing
from tests.services import SESSION_S, USERNAME
from worker.kafka import oauth
from worker.kafka.clients import check_broker
from worker.kafka.errors import NoToken, Unreachable
from worker.local.stack.process import LOOPBACK
from worker.sections import KafkaSettings
from worker.settings import Settings

SECRET = "se:cr+et/~"
LIFE_S = 600


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = [*map(unquote_plus, b64decode(self.headers["Authorization"].split()[1]).decode().split(":"))]
        is_known = login == [USERNAME, SECRET] and form["grant_type"] == ["client_credentials"]
        claims = {"sub": USERNAME, "scope": form.get("scope", ["none"])[0], "exp": time.time() + LIFE_S}
        parts = [
            urlsafe_b64encode(json.dumps(each).encode()).rstrip(b"=") for each in ({"alg": "none"}, claims)
        ]
        self.server.expiries.append(claims["exp"])
        self.send_response(self.server.status if is_known else 401)
        self.end_headers()
        token = b".".join([*parts, b""]).decode()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": LIFE_S}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(certificates, monkeypatch):
    monkeypatch.setattr(oauth, "_tokens", [])
    monkeypatch.setenv("no_proxy", LOOPBACK)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server)
    with ThreadingHTTPServer((LOOPBACK, 0), Provider) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.status, server.expiries = 200, []
        server.kafka = {
            "tls": True,
            "ca_file": str(certificates.ca),
            "sasl": "OAUTHBEARER",
            "username": USERNAME,
            "password": SECRET,
            "oauth_token_url": f"https://{LOOPBACK}:{server.server_port}/token",
            "oauth_scope": "kafka",
            "oauth_extensions": {"logicalCluster": "lkc-1"},
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_analysis_goes_on_when_the_broker_hangs_up_on_an_expired_login(make_site, provider, secure_kafka):
    door = secure_kafka.addresses["SASL_SSL"]
    site = make_site(broker=door, open_broker=secure_kafka.broker, kafka=provider.kafka)
    with analysing(site.settings) as agent:
        site.send([post(0)])
        agent.wait_until(lambda: agent.tally.published)
        expired_at = time.monotonic() + SESSION_S
        agent.wait_until(lambda: time.monotonic() > expired_at)
        site.send([post(1)])
        agent.wait_until(lambda: "p1" in site.record_ids())
    assert site.record_ids() == ids(0, 2)
    assert len(provider.expiries) == 1  # the connections share it


@pytest.mark.parametrize(
    ("changes", "status", "words", "is_outage"),
    [
        ({"password": "hunter2"}, 200, "refused 'absa'", False),
        ({"oauth_scope": "other"}, 200, "refused our token", False),
        ({"ca_file": None}, 200, "token server .* is not trusted", False),
        ({}, 503, "status 503", True),
    ],
)
def test_each_failure_is_named(provider, secure_kafka, changes, status, words, is_outage):
    provider.status = status
    settings = Settings(broker=secure_kafka.addresses["SASL_SSL"], kafka=provider.kafka | changes)
    with pytest.raises(AbsaError, match=words) as failure:
        asyncio.run(check_broker(settings))
    assert isinstance(failure.value, Unreachable) == is_outage
    assert "hunter2" not in str(failure.value) and SECRET not in str(failure.value)


def test_a_token_serves_through_its_providers_outage_until_it_expires_and_is_then_renewed(
    provider, monkeypatch
):
    tokens, now = oauth.tokens_for(KafkaSettings(**provider.kafka)), time.time()
    first, provider.status = asyncio.run(tokens.token()), 503
    monkeypatch.setattr(time, "time", lambda: now + 590)
    assert (asyncio.run(tokens.token()), len(provider.expiries)) == (first, 2)
    monkeypatch.setattr(time, "time", lambda: now + 900)
    with pytest.raises(NoToken):
        asyncio.run(tokens.token())
    provider.status = 200
    monkeypatch.setattr(time, "time", lambda: now + 910)
    assert asyncio.run(tokens.token()) != first


def test_msk_gets_a_request_signed_with_the_credentials_at_hand(monkeypatch, tmp_path):
    for variable in [each for each in os.environ if each.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / "none"))
    kafka = KafkaSettings(tls=True, sasl="OAUTHBEARER", aws_region="eu-west-1")
    with pytest.raises(NoToken, match="AWS credentials"):
        asyncio.run(oauth.Tokens(kafka).token())

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-too")
    url = urlsplit(urlsafe_b64decode(asyncio.run(oauth.tokens_for(kafka).token()) + "==").decode())
    query = parse_qs(url.query)
    assert (url.hostname, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", ["kafka-cluster:Connect"])
    assert query["X-Amz-Credential"][0].startswith("made-up/")


@pytest.mark.parametrize(
    "kafka",
    [
        {"sasl": "OAUTHBEARER", "username": "a", "password": "b"},
        {"sasl": "OAUTHBEARER", "oauth_token_url": "https://id.example/token"},
        {"sasl": "OAUTHBEARER", "oauth_token_url": "file:///token", "username": "a", "password": "b"},
        {"sasl": "OAUTHBEARER", "aws_region": "eu-west-1", "username": "a"},
        {"aws_region": "eu-west-1"},
    ],
)
def test_half_a_set_up_is_refused(kafka):
    with pytest.raises(ValidationError):
        KafkaSettings(**kafka)
