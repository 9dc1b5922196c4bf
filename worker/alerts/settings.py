"""The settings of alerts."""

import contextlib
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from worker.section import Section


class AlertSettings(Section):
    enabled: bool = True

    window_minutes: int = Field(default=5, ge=1, le=60)
    min_negative: int = Field(default=10, ge=1)  # in the window
    min_ratio: float = Field(default=2.5, gt=1)  # to what the baseline expects
    min_sigmas: float = Field(default=5.25, ge=0)  # how far beyond chance
    cooldown_minutes: float = Field(default=60, le=525_600)
    check_every_s: float = Field(default=10, ge=0.1, le=60)

    examples: int = Field(default=3, ge=0, le=10)
    topic: str = "alerts"
    webhook_url: SecretStr | None = None
    webhook_format: Literal["slack", "json"] = "slack"
    dashboard_url: str | None = None  # for a link in Slack's message

    @field_validator("webhook_url", "dashboard_url")
    @classmethod
    def _is_a_web_address(cls, value: SecretStr | str | None) -> SecretStr | str | None:
        url = value.get_secret_value() if isinstance(value, SecretStr) else value
        if url is None:
            return None
        with contextlib.suppress(ValueError):  # its message may quote the secret
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return value
        raise ValueError("should be an http:// or https:// URL")

    @model_validator(mode="after")
    def _one_jump_alerts_once(self) -> Self:
        if not self.cooldown_minutes > self.window_minutes:
            raise ValueError("cooldown_minutes should be more than window_minutes")
        return self
