"""Connecting to Kafka as the settings say, and disconnecting in bounded time."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from absa_nn import AbsaError
from worker.kafka.errors import KAFKA_FAULTS, Unreachable, explain
from worker.kafka.internals import CONNECT_TIMEOUT_S, adopt, drop_unsent
from worker.kafka.oauth import CheckedLogin, tokens_for
from worker.sections import KafkaSettings
from worker.settings import Settings
from worker.tls import trust

Client = TypeVar("Client", bound=Any)  # a consumer, a producer or an admin client

STOP_TIMEOUT_S = 2
REQUEST_TIMEOUT_MS = 15_000
IDLE_MS = 180_000  # Azure drops a connection without a word after 240 s

# aiokafka logs each retry, ten a second in an outage. We report the causes ourselves, once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

being_closed: set[asyncio.Task[None]] = set()  # the event loop holds tasks only weakly


def client_options(settings: Settings) -> dict[str, Any]:
    """The keyword arguments that every aiokafka client needs."""
    kafka = settings.kafka
    options: dict[str, Any] = {
        "bootstrap_servers": settings.broker,
        "client_id": "absa",
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "security_protocol": ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT"),
    }
    if kafka.tls:
        options["ssl_context"] = tls_context(kafka)
    if kafka.sasl:
        options["sasl_mechanism"] = kafka.sasl
    if kafka.sasl == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = tokens_for(kafka)
    elif kafka.password:
        options["sasl_plain_username"] = kafka.username
        options["sasl_plain_password"] = kafka.password.get_secret_value()
    return options


def tls_context(kafka: KafkaSettings) -> ssl.SSLContext:
    try:
        context = trust(kafka.ca_file)
    except OSError as error:
        raise AbsaError(f"cannot load kafka.ca_file, {kafka.ca_file}: {error.strerror}") from None
    if kafka.cert_file:
        # With no password at all, OpenSSL would wait for one at the terminal.
        password = kafka.key_password.get_secret_value() if kafka.key_password else ""
        try:
            context.load_cert_chain(kafka.cert_file, kafka.key_file, password)
        except OSError as error:
            raise AbsaError(
                f"cannot load the client certificate {kafka.cert_file}: {error.strerror}; "
                "check kafka.cert_file, key_file and key_password"
            ) from None
    return context


async def check_broker(settings: Settings) -> str:
    """The first broker to let us in, or AbsaError with the cause. aiokafka's clients only log the cause."""
    options = client_options(settings)
    addresses = options.pop("bootstrap_servers").split(",")

    async def try_broker(address: str) -> str | AbsaError:
        try:
            if tokens := options.get("sasl_oauth_token_provider"):
                await tokens.token()  # its server has a timeout of its own
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                with contextlib.closing(CheckedLogin(*get_ip_port_afi(address)[:2], **options)) as connection:
                    await connection.connect()
                    await connection.send(MetadataRequest([]))  # a port that wants SASL hangs up only now
        except KAFKA_FAULTS as fault:
            return explain(fault, settings)
        return address

    tries = [asyncio.create_task(try_broker(address)) for address in addresses]
    failures = []
    try:
        for answer in asyncio.as_completed(tries):
            if isinstance(outcome := await answer, str):
                return outcome
            failures.append(outcome)
    finally:
        for each in tries:
            each.cancel()
    raise min(failures, key=lambda error: isinstance(error, Unreachable))


def new_client(kind: type[Client], settings: Settings, **options: Any) -> Client:
    """Not yet started."""
    ages = {"connections_max_idle_ms": IDLE_MS, "metadata_max_age_ms": IDLE_MS}
    client: Client = kind(**client_options(settings) | ages | options)
    adopt(client, settings, check_broker)
    return client


@contextlib.asynccontextmanager
async def connected(kind: type[Client], settings: Settings, **options: Any) -> AsyncIterator[Client]:
    """A started client of that class. A failure of Kafka, at the start or in the block, is an AbsaError."""
    client = new_client(kind, settings, **options)
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            await client.start()
        yield client
    except (errors.KafkaError, errors.IllegalOperation, TimeoutError) as error:
        await check_broker(settings)  # it knows the cause better
        raise explain(error, settings) from error
    finally:
        await close(client)


async def close(client: Any) -> None:
    """Stop a client, waiting only so long. If the broker is away, the stopping ends in the background."""
    stopping = asyncio.create_task(
        client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop()
    )
    being_closed.add(stopping)
    stopping.add_done_callback(being_closed.discard)
    if isinstance(client, AIOKafkaProducer):
        drop_unsent(client)  # callers have awaited what they care for
    await asyncio.wait([stopping], timeout=STOP_TIMEOUT_S)
