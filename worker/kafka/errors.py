"""How Kafka fails, and what a user is told when it does."""

import asyncio
import ssl
from typing import Any

from aiokafka import errors
from aiokafka.errors import OffsetOutOfRangeError, TopicAuthorizationFailedError

from absa_nn import AbsaError
from worker.settings import Settings
from worker.tls import distrust

__all__ = ["OffsetOutOfRangeError", "TopicAuthorizationFailedError"]

# What a client raises when the broker is away, or has changed its mind about who does what.
KAFKA_FAULTS = (errors.KafkaError, OSError)
BROKER_AWAY = (errors.NodeNotReadyError, errors.KafkaConnectionError)  # that one, of perhaps several
DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
# What aiokafka raises at a header's name that is not UTF-8, or at a damaged batch.
UNREADABLE = (UnicodeDecodeError, errors.CorruptRecordException)


class Unreachable(AbsaError):
    """Kafka is away, or failed a request. Unlike a wrong password, that may pass by itself."""


class NoSuchTopic(Unreachable):
    pass


class NoToken(errors.KafkaError):  # type: ignore[misc]
    """For OAUTHBEARER. Any other kind of error would end one of aiokafka's tasks for good."""

    def __init__(self, reason: str, *, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass


def on_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """For the event loop. A failed client sets its error on several futures, and we report it from one."""
    if not type(context.get("exception")).__module__.startswith("aiokafka"):
        loop.default_exception_handler(context)


def explain(fault: Exception, settings: Settings) -> AbsaError:
    kafka, where = settings.kafka, f"Kafka at {settings.broker}"
    cause = fault.__cause__ if isinstance(fault.__cause__, (ssl.SSLError, *DENIALS)) else fault
    if isinstance(cause, NoToken):
        return (Unreachable if cause.may_pass else AbsaError)(cause.args[0])
    if isinstance(cause, ssl.SSLCertVerificationError):
        return AbsaError(distrust(cause, where, "broker", "kafka.ca_file"))
    if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
        return AbsaError(f"{where} refused the TLS handshake ({cause.reason}); check kafka.cert_file")
    if isinstance(cause, errors.SaslAuthenticationFailed) and kafka.sasl == "OAUTHBEARER":
        check = "aws_region and the IAM policy" if kafka.aws_region else "oauth_scope and oauth_extensions"
        return AbsaError(f"{where} refused our token; check kafka.{check}")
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
