"""Which certificates to trust, and what a user is told of one that is not trusted."""

import ssl
from pathlib import Path

# Python 3.13 sets it, and then rejects what many private authorities issue, such as Strimzi's.
STRICT = ssl.VERIFY_X509_STRICT
WRONG_NAME = (62, 64)  # OpenSSL's codes, for a host name and for an IP address


def trust(ca_file: Path | str | None) -> ssl.SSLContext:
    """That authority, or else the system's. Raises OSError."""
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        context.verify_flags &= ~STRICT
    return context


def distrust(fault: ssl.SSLCertVerificationError, where: str, address: str, ca_file: str) -> str:
    """`address` and `ca_file` name settings."""
    advice = (
        f"use a name that it holds in {address}" if fault.verify_code in WRONG_NAME else f"check {ca_file}"
    )
    return f"the certificate of {where} is not trusted: {fault.verify_message.rstrip('.')}; {advice}"
