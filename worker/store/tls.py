"""TLS towards Redis, where redis-py alone would report a bad certificate as an outage."""

import socket
import ssl
from collections.abc import Mapping
from typing import Any, TypeGuard

from absa_nn import AbsaError
from worker.settings import Settings

ALERT_WITHIN_S = 1


def tls_options(settings: Settings) -> dict[str, Any]:
    store = settings.store
    files = {"ssl_ca_certs": store.ca_file, "ssl_certfile": store.cert_file, "ssl_keyfile": store.key_file}
    if settings.redis_url.startswith("rediss://"):
        return {"ssl_check_hostname": True} | {name: str(path) for name, path in files.items() if path}
    if any(files.values()):
        raise AbsaError("store.ca_file, cert_file and key_file need a redis_url that starts with rediss://")
    return {}


def load_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca_certs"))
        if certificate := options.get("ssl_certfile"):
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(certificate, options.get("ssl_keyfile"), options.get("ssl_password", ""))
    except OSError as error:
        raise AbsaError(f"cannot load store.ca_file, cert_file or key_file: {error.strerror}") from None
    return context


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
