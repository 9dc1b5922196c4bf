"""A dead letter: a message that gave no record, with its bytes, its origin and the reason."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace

import orjson

from worker.kafka.messages import FRAMING_BYTES, KeyValue, Message

VERSION = 1
MAX_REASON_CHARS = 500
KEPT_BYTES = 2000  # of a message that is too big to keep whole


@dataclass(frozen=True)
class DeadLetter:
    topic: str
    partition: int
    offset: int
    reason: str
    timestamp: int | None = None
    key: bytes | None = None
    value: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    size: int = 0  # of the whole value
    truncated: bool = False

    @classmethod
    def of(cls, message: Message, reason: str) -> "DeadLetter":
        return cls(
            message.topic,
            message.partition,
            message.offset,
            # It may quote a lone surrogate.
            reason[:MAX_REASON_CHARS].encode(errors="backslashreplace").decode(),
            message.timestamp,
            message.key,
            message.value,
            tuple(message.headers),
            len(message.value or b""),
        )

    @property
    def id(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"

    def as_message(self, message_limit: int) -> KeyValue:
        """As a message that the broker will take: cut down to the start of the value, if need be."""
        key, value = self.id.encode(), self.encode()
        if len(key) + len(value) + FRAMING_BYTES > message_limit:
            start = self.value and self.value[:KEPT_BYTES]
            value = replace(self, key=None, value=start, headers=(), truncated=True).encode()
        return key, value

    def encode(self) -> bytes:
        return orjson.dumps(
            {
                "version": VERSION,
                "origin": {"topic": self.topic, "partition": self.partition, "offset": self.offset},
                "reason": self.reason,
                "timestamp": self.timestamp,
                "key": to_base64(self.key),
                "value": to_base64(self.value),
                "headers": [[name, to_base64(value)] for name, value in self.headers],
                "size": self.size,
                "truncated": self.truncated,
            }
        )

    @classmethod
    def decode(cls, value: bytes) -> "DeadLetter":
        """Raise ValueError if it is not a dead letter of ours."""
        try:
            fields = orjson.loads(value)
            if fields["version"] != VERSION:
                raise ValueError(f"its version is {fields['version']!r}")
            return cls(
                **fields["origin"],
                reason=fields["reason"],
                timestamp=fields["timestamp"],
                key=from_base64(fields["key"]),
                value=from_base64(fields["value"]),
                headers=tuple((name, from_base64(text)) for name, text in fields["headers"]),
                size=fields["size"],
                truncated=fields["truncated"],
            )
        except (KeyError, TypeError) as error:
            raise ValueError("it lacks a dead letter's fields") from error


def to_base64(data: bytes | None) -> str | None:
    return None if data is None else b64encode(data).decode()


def from_base64(text: str | None) -> bytes | None:
    return None if text is None else b64decode(text)
