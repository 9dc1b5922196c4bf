"""Tokens for SASL OAUTHBEARER: from an OIDC provider by client credentials, or signed for MSK's IAM."""

import asyncio
import ssl
import threading
import time
from base64 import b64encode
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import orjson
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection

from worker.extras import require_extra
from worker.kafka.errors import NoToken
from worker.sections import KafkaSettings
from worker.tls import trust

TIMEOUT_S = 8
RETRY_S = 2
RENEW_AT = 0.75  # of a token's life
UNTOLD_LIFE_S = 60
MAX_REPLY_BYTES = 1 << 20
PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token serves every connection of the process, since providers count and charge for them."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self._token, self._failure = "", NoToken("", may_pass=True)
        self._renew_at = self._expires_at = 0.0
        self._renewing = threading.Lock()  # it outlives event loops

    def extensions(self) -> dict[str, str]:
        return self.kafka.oauth_extensions

    async def token(self) -> str:
        if time.time() >= self._renew_at:
            await asyncio.to_thread(self._renew)
        if time.time() >= self._expires_at:
            raise NoToken(*self._failure.args, may_pass=self._failure.may_pass)
        return self._token

    def _renew(self) -> None:
        with self._renewing:
            if (now := time.time()) < self._renew_at:
                return
            try:
                self._token, life_s = sign(self.kafka) if self.kafka.aws_region else request(self.kafka)
                self._renew_at, self._expires_at = now + RENEW_AT * life_s, now + life_s
            except NoToken as failure:  # the last token serves while it lasts
                self._failure, self._renew_at = failure, time.time() + RETRY_S


_tokens: list[Tokens] = []


def tokens_for(kafka: KafkaSettings) -> Tokens:
    if kafka.aws_region:
        require_extra("msk")
    if not (tokens := next((each for each in _tokens if each.kafka == kafka), None)):
        _tokens.append(tokens := Tokens(kafka))
    return tokens


def request(kafka: KafkaSettings) -> tuple[str, float]:
    """A token, and its life in seconds."""
    assert kafka.oauth_token_url and kafka.username and kafka.password
    where = f"the token server at {kafka.oauth_token_url}"
    form = {"grant_type": "client_credentials"} | ({"scope": kafka.oauth_scope} if kafka.oauth_scope else {})
    login = f"{quote_plus(kafka.username)}:{quote_plus(kafka.password.get_secret_value())}"
    asking = Request(kafka.oauth_token_url, urlencode(form).encode(), {"Accept": "application/json"})
    asking.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    try:
        context = trust(kafka.ca_file)
        context.load_default_certs()  # a private broker often has a public provider
        with urlopen(asking, timeout=TIMEOUT_S, context=context) as response:
            reply = orjson.loads(response.read(MAX_REPLY_BYTES))
        token, life_s = reply["access_token"], float(reply.get("expires_in") or UNTOLD_LIFE_S)
        if not (isinstance(token, str) and token and life_s > 0):
            raise ValueError
    except HTTPError as refusal:
        if refusal.code >= HTTPStatus.INTERNAL_SERVER_ERROR or refusal.code in PASSING:
            raise NoToken(f"{where} answers with status {refusal.code}", may_pass=True) from None
        advice = "check kafka.username, password, oauth_scope and oauth_token_url"
        raise NoToken(f"{where} refused {kafka.username!r} (status {refusal.code}); {advice}") from None
    except (OSError, HTTPException) as fault:
        if isinstance(cause := getattr(fault, "reason", fault), ssl.SSLCertVerificationError):
            raise NoToken(f"the certificate of {where} is not trusted: {cause.verify_message}") from None
        raise NoToken(f"cannot reach {where}: {cause}", may_pass=True) from None
    except (ValueError, KeyError, TypeError):
        raise NoToken(f"{where} gave no access_token; check kafka.oauth_token_url") from None
    return token, life_s


def sign(kafka: KafkaSettings) -> tuple[str, float]:
    from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token

    try:
        token, _ = generate_auth_token(kafka.aws_region)
    except Exception as fault:  # of any kind: with no credentials it is an AttributeError
        advice = "check that this process has AWS credentials"
        raise NoToken(f"cannot sign for MSK ({type(fault).__name__}); {advice}", may_pass=True) from None
    return token, UNTOLD_LIFE_S  # it may end with its credentials, before the time that it states


class CheckedLogin(AIOKafkaConnection):  # type: ignore[misc]
    """A broker refuses a token with a challenge (RFC 7628), which aiokafka takes for a welcome."""

    def authenticator_oauth(self) -> Any:
        authenticator = super().authenticator_oauth()
        step = authenticator.step

        async def checked_step(challenge: bytes | None) -> Any:
            if challenge and b'"status"' in challenge:
                raise errors.SaslAuthenticationFailed
            return await step(challenge)

        authenticator.step = checked_step
        return authenticator
