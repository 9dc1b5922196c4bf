"""The connection to Redis or Redis Cluster, and what a user is told when it fails."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from absa_nn import AbsaError
from worker.settings import Settings
from worker.store.tls import is_alert, load_context, raise_any_alert, tls_options

CONNECT_TIMEOUT_S = 4
REPLY_TIMEOUT_S = 15
REDIS_FAULTS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)


class Unavailable(AbsaError):
    """Redis is away, or takes no writes. Unlike a wrong password, that may pass by itself."""


class Connection:
    """Connects on first use, and again after a failure. Every failure is an AbsaError with no secret."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.redis_url
        address = parse_address(settings.redis_url)
        self._host, self._port = address.get("host", "localhost"), address.get("port", 6379)
        self.where = "Redis at " + address.get("path", f"{self._host}:{self._port}")
        self._options: dict[str, Any] = {
            "decode_responses": True,
            "protocol": 2,
            "socket_connect_timeout": CONNECT_TIMEOUT_S,
            "socket_timeout": REPLY_TIMEOUT_S,
            "retry": Retry(NoBackoff(), 0),  # callers retry, once they have looked at what Redis still holds
            **tls_options(settings),
        }
        if settings.redis_password:
            self._options["password"] = settings.redis_password.get_secret_value()
        self._password = address.get("password") or self._options.get("password")
        self._tls = load_context(self._options | address) if self._url.startswith("rediss://") else None
        self._client: Any = None
        self._opening = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def client(self) -> AsyncIterator[Any]:
        """A redis-py client, of a server or of a cluster."""
        try:
            async with self._opening:
                self._client = self._client or await self._open()
            yield self._client
        except REDIS_FAULTS as fault:
            # After a failover the name may lead to another server. A cluster's client finds its own way,
            # through the nodes that it has come to know.
            if isinstance(self._client, Redis):
                await self.close()
            raise self._explain(fault) from None

    async def call(self, *command: str | int) -> Any:
        async with self.client() as client:
            return await client.execute_command(*command)

    async def run(self, script: str, keys: Sequence[str], *arguments: str | bytes) -> Any:
        # Sending a few kB with each batch costs nothing, and no emptied script cache can get in the way.
        async with self.client() as client:
            return await client.eval(script, len(keys), *keys, *arguments)

    async def check_eviction(self, key: str) -> None:
        """Refuse a server that may evict `key`. No key has a TTL, so the volatile policies are safe."""
        async with self.client() as client:
            node = {"target_nodes": client.get_node_from_key(key)} if isinstance(client, RedisCluster) else {}
            try:
                memory = await client.info("memory", **node)
            except exceptions.NoPermissionError:
                return  # INFO is in @dangerous, which many ACL users lack
        if memory.get("maxmemory") and (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
            raise AbsaError(
                f"{self.where} has maxmemory-policy {policy}, and would drop counts without a word: "
                "set it to noeviction or a volatile-* policy"
            )

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with contextlib.suppress(*REDIS_FAULTS):
                await client.aclose()

    async def _open(self) -> Any:
        try:
            async with Redis.from_url(self._url, **self._options) as server:
                # Any ACL user may ask this, unlike INFO.
                greeting = await server.execute_command("HELLO")  # type: ignore[no-untyped-call]
        except exceptions.ConnectionError as fault:
            if self._tls and not isinstance(fault, exceptions.AuthenticationError):
                await asyncio.to_thread(raise_any_alert, self._tls, self._host, self._port)
            raise
        if greeting[greeting.index("mode") + 1] != "cluster":
            return Redis.from_url(self._url, **self._options)
        # The URL's name is kept beside the nodes' addresses, since those can all change at once.
        cluster = RedisCluster.from_url(
            self._url, require_full_coverage=False, dynamic_startup_nodes=False, **self._options
        )
        return await cluster.initialize()

    def _explain(self, fault: BaseException) -> AbsaError:
        text = str(fault).replace(self._password, "***") if self._password else str(fault)
        for cause in causes(fault):
            if isinstance(cause, ssl.SSLCertVerificationError):
                return AbsaError(
                    f"the certificate of {self.where} is not trusted: {cause.verify_message}; "
                    "check store.ca_file"
                )
            if is_alert(cause):
                return AbsaError(
                    f"{self.where} refused the TLS handshake ({cause.reason}); check store.cert_file"
                )
            if isinstance(cause, exceptions.AuthenticationError):
                return AbsaError(
                    f"{self.where} refused the username or password; check redis_url and redis_password"
                )
        if isinstance(fault, exceptions.NoPermissionError) or any(
            sign in text for sign in ("user executing the script", "ACL failure")
        ):
            return AbsaError(f"{self.where} denies us a right that we need: {text}")
        if "DB index" in text or "SELECT is not allowed" in text:
            return AbsaError(f"{self.where} has no such database; check the number that ends redis_url")
        if isinstance(fault, exceptions.ResponseError):
            return Unavailable(f"{self.where} refused a command: {text}")
        return Unavailable(
            f"cannot reach {self.where}: {text.rstrip('.')}; check that it is running, and redis_url "
            "(ABSA_REDIS_URL; rediss:// for TLS)"
        )


def parse_address(url: str) -> dict[str, Any]:
    # A password with a bare / ? or # spills into other parts of the URL, which errors would then show.
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if "@" not in parts.path + parts.query + parts.fragment:
            return dict(parse_url(url))
    raise AbsaError(
        "redis_url should look like redis://[USER:PASSWORD@]HOST:PORT/0, or rediss:// for TLS, "
        "with the password percent-encoded"
    )


def causes(fault: BaseException | None) -> Iterator[BaseException]:
    while fault:
        yield fault
        fault = fault.__cause__ or fault.__context__
