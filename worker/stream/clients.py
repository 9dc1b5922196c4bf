"""Kafka clients, made from the settings, and what a user is told when one cannot connect."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, conn, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from absa_nn import AbsaError
from worker.sections import KafkaSettings
from worker.settings import Settings

Client = TypeVar("Client", AIOKafkaConsumer, AIOKafkaProducer, AIOKafkaAdminClient)

CONNECT_TIMEOUT_S = 4
STOP_TIMEOUT_S = 2
REQUEST_TIMEOUT_MS = 15_000

# What a client raises when the broker is away, or has changed its mind about who does what.
KAFKA_FAULTS = (errors.KafkaError, OSError)
DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)

# aiokafka logs each retry, ten a second in an outage. We report the causes ourselves, once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

# With its own 64 kB, a connection stops and starts reading many times within one fetch.
conn.READER_LIMIT = 4_000_000

being_closed: set[asyncio.Task[None]] = set()  # the event loop holds tasks only weakly


def is_abort_marker(_: PartitionRecords, batch: Iterator[Any]) -> bool:
    return any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch)


# Compaction can leave a transaction's marker as an empty batch. aiokafka's own method raises at that, on
# every fetch, so that no read_committed consumer could ever pass it.
PartitionRecords._contains_abort_marker = is_abort_marker


class Unreachable(AbsaError):
    """Kafka is away, or failed a request. Unlike a wrong password, that may pass by itself."""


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
    if kafka.password:
        options["sasl_mechanism"] = kafka.sasl
        options["sasl_plain_username"] = kafka.username
        options["sasl_plain_password"] = kafka.password.get_secret_value()
    return options


def tls_context(kafka: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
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


async def check_broker(settings: Settings) -> None:
    """Raise AbsaError with the cause unless a broker lets us in. aiokafka's clients only log the cause."""
    options = client_options(settings)
    hosts = collect_hosts(options.pop("bootstrap_servers"))

    async def knock(host: str, port: int) -> Exception | None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                with contextlib.closing(await create_conn(host, port, **options)) as connection:
                    await connection.send(MetadataRequest([]))  # a port that wants SASL hangs up only now
        except KAFKA_FAULTS as error:
            return error
        return None

    faults = await asyncio.gather(*(knock(host, port) for host, port, _ in hosts))
    if all(faults):
        explained = [explain(fault, settings) for fault in faults if fault]
        raise min(explained, key=lambda error: isinstance(error, Unreachable))


def explain(fault: Exception, settings: Settings) -> AbsaError:
    kafka, where = settings.kafka, f"Kafka at {settings.broker}"
    cause = fault.__cause__ if isinstance(fault.__cause__, (ssl.SSLError, *DENIALS)) else fault
    if isinstance(cause, ssl.SSLCertVerificationError):
        return AbsaError(
            f"the certificate of {where} is not trusted: {cause.verify_message}; check kafka.ca_file"
        )
    if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
        return AbsaError(f"{where} refused the TLS handshake ({cause.reason}); check kafka.cert_file")
    if isinstance(cause, errors.SaslAuthenticationFailed):
        return AbsaError(f"{where} refused the username or password of {kafka.username!r} ({kafka.sasl})")
    if isinstance(cause, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return AbsaError(f"{where} does not offer SASL {kafka.sasl} on that port; check kafka.sasl")
    if isinstance(cause, DENIALS):
        return AbsaError(f"{where} denies us a right that we need: {cause}")
    if isinstance(cause, errors.InvalidSessionTimeoutError):
        return AbsaError(
            f"{where} refuses our worker.session_timeout_s; see its group.min.session.timeout.ms"
        )
    if isinstance(cause, errors.ProducerFenced):
        return Unreachable("a partition was taken over by another worker, or its transaction timed out")
    if isinstance(cause, TimeoutError):
        return Unreachable(f"cannot reach {where}: no answer in time")
    if isinstance(cause, errors.KafkaConnectionError | ConnectionResetError | ssl.SSLError):
        return Unreachable(
            f"cannot reach {where}: it hung up; check that it is running, and kafka.tls, sasl and cert_file"
        )
    if isinstance(cause, errors.KafkaError | errors.IllegalOperation):
        return Unreachable(f"{where} failed a request: {cause.__cause__ or cause}")
    reason = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause
    return Unreachable(f"cannot reach {where}: {reason}; check the broker setting (ABSA_BROKER)")


@contextlib.asynccontextmanager
async def connected(kind: type[Client], settings: Settings, **options: Any) -> AsyncIterator[Client]:
    """A started client of that class. A failure of Kafka, at the start or in the block, is an AbsaError."""
    client = kind(**client_options(settings) | options)
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            await check_broker(settings)
            await client.start()
        yield client
    except (errors.KafkaError, errors.IllegalOperation, TimeoutError) as error:
        await check_broker(settings)  # it knows the cause better
        raise explain(error, settings) from error
    finally:
        await close(client)


class Lenient(set[Any]):
    """aiokafka removes a batch twice from those under way, if it is failed between two tries."""

    def remove(self, batch: Any) -> None:
        self.discard(batch)


async def close(client: Client) -> None:
    """Stop a client, waiting only so long. If the broker is away, the stopping ends in the background."""
    stopping = asyncio.create_task(
        client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop()
    )
    being_closed.add(stopping)
    stopping.add_done_callback(being_closed.discard)
    if isinstance(client, AIOKafkaProducer):
        # Callers have awaited what they care for. stop() would retry the rest for ever, with no option.
        accumulator = client._message_accumulator
        accumulator._pending_batches = Lenient(accumulator._pending_batches)
        accumulator.fail_all(errors.ProducerClosed())
    await asyncio.wait([stopping], timeout=STOP_TIMEOUT_S)
