"""TLS towards Redis, where redis-py alone would report a bad certificate as an outage."""

import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, TypeGuard

from absa_nn import AbsaError
from worker.settings import Settings
from worker.tls import STRICT, WRONG_NAME, trust

ALERT_WITHIN_S = 1


def tls_options(settings: Settings) -> dict[str, Any]:
    store = settings.store
    files = {"ssl_ca_certs": store.ca_file, "ssl_certfile": store.cert_file, "ssl_keyfile": store.key_file}
    if settings.redis_url.startswith("rediss://"):
        checks = {"ssl_check_hostname": True, "ssl_exclude_verify_flags": [STRICT] if store.ca_file else []}
        return checks | {name: str(path) for name, path in files.items() if path}
    if any(files.values()):
        raise AbsaError("store.ca_file, cert_file and key_file need a redis_url that starts with rediss://")
    return {}


def load_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    try:
        context = trust(options.get("ssl_ca_certs"))
        if certificate := options.get("ssl_certfile"):
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(certificate, options.get("ssl_keyfile"), options.get("ssl_password", ""))
    except OSError as error:
        raise AbsaError(f"cannot load store.ca_file, cert_file or key_file: {error.strerror}") from None
    return context


def known_as(names: Sequence[str], base: Any) -> Any:
    """A connection class for the nodes that a cluster or a Sentinel announces.

    They may be IP addresses, while their certificates hold only the name in redis_url, as Azure's do.
    """

    class NamedConnection(base):  # type: ignore[misc]
        async def _connect(self) -> None:
            candidates = [self.host, *(names if is_ip_address(self.host) else ())]
            while candidates:
                self.checked_name = candidates.pop(0)
                try:
                    await super()._connect()
                    return
                except ssl.SSLCertVerificationError as fault:
                    if fault.verify_code not in WRONG_NAME or not candidates:
                        raise

        def _connection_arguments(self) -> dict[str, Any]:
            return {**super()._connection_arguments(), "server_hostname": self.checked_name}

    return NamedConnection


def is_ip_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


def is_alert(fault: BaseException) -> TypeGuard[ssl.SSLError]:
    return isinstance(fault, ssl.SSLError) and "ALERT" in (fault.reason or "")


def raise_any_alert(context: ssl.SSLContext, host: str, port: int) -> None:
    """In TLS 1.3 a client's certificate is refused after the handshake, and asyncio drops the reason."""
    try:
        with (
            socket.create_connection((host, port), ALERT_WITHIN_S) as plain,
            context.wrap_socket(plain, server_hostname=host) as secured,
        ):
            secured.recv(1)
    except OSError as fault:
        if is_alert(fault):
            raise
