"""The settings of the dashboard and API."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated

from pydantic import Field, SecretStr, StringConstraints

from worker.section import Section

HostName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,253}$", to_lower=True)]


class ServeSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    allowed_hosts: tuple[HostName, ...] = ()  # the names that it is reached by, besides localhost
    cache_mb: int = Field(default=256, ge=1)  # of buckets, to rank entities from


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
