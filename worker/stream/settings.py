"""The settings of the connection to Kafka, and of the worker."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, SecretStr, model_validator

from worker.section import Section


class KafkaSettings(Section):
    tls: bool = False
    ca_file: Path | None = None  # default: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password: SecretStr | None = None
    max_message_bytes: int = Field(default=1_000_000, ge=10_000)  # a topic's lower limit counts instead

    # These apply to the topics that absa creates. One that exists is left as it is.
    partitions: PositiveInt = 4
    replication_factor: PositiveInt | None = None  # default: the broker's
    opinions_retention_days: PositiveInt = 30
    dead_letters_retention_days: PositiveInt = 14

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        # Half a set-up would otherwise connect in the clear, or as nobody, without a word.
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if len({self.sasl is None, self.username is None, self.password is None}) > 1:
            raise ValueError("sasl, username and password go together: set all three")
        return self


class WorkerSettings(Section):
    batch_size: int = Field(default=2000, ge=1, le=30_000)  # messages of one partition
    batch_wait_ms: int = Field(default=5, ge=0, le=5000)  # how long a batch that is not full waits for more
    threads: PositiveInt = 1  # torch's, if the CPU limit allows that many
    session_timeout_s: float = Field(default=6, ge=1, le=300)  # 6 is the least that a stock broker allows
    stuck_after_s: float = Field(default=120, gt=0)  # liveness fails after this long with no progress
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)  # of the probes and metrics
