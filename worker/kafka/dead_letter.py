"""A dead letter: a message that gave no record, with its bytes, its origin and the reason."""

import msgspec
import orjson
from msgspec.structs import replace

from worker.kafka.messages import FRAMING_BYTES, KeyValue, Message
from worker.records import Origin

VERSION = 1
MAX_REASON_CHARS = 500
KEPT_BYTES = 2000  # of a message that is too big to keep whole


class DeadLetter(msgspec.Struct, frozen=True, kw_only=True):
    """Stored as JSON, with its bytes in base64."""

    version: int = VERSION
    origin: Origin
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
            origin=Origin(message.topic, message.partition, message.offset),
            # It may quote a lone surrogate.
            reason=reason[:MAX_REASON_CHARS].encode(errors="backslashreplace").decode(),
            timestamp=message.timestamp,
            key=message.key,
            value=message.value,
            headers=tuple(message.headers),
            size=len(message.value or b""),
        )

    @property
    def id(self) -> str:
        return f"{self.origin.topic}/{self.origin.partition}/{self.origin.offset}"

    def as_message(self, message_limit: int) -> KeyValue:
        """As a message that the broker will take: cut down to the start of the value, if need be."""
        key, value = self.id.encode(), self.encode()
        if len(key) + len(value) + FRAMING_BYTES > message_limit:
            start = self.value and self.value[:KEPT_BYTES]
            value = replace(self, key=None, value=start, headers=(), truncated=True).encode()
        return key, value

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, value: bytes) -> "DeadLetter":
        """Raise ValueError if it is not a dead letter of ours."""
        try:
            fields = orjson.loads(value)
            if fields["version"] != VERSION:
                raise ValueError(f"its version is {fields['version']!r}")
            return msgspec.convert({name: fields[name] for name in cls.__struct_fields__}, cls)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise ValueError("it lacks a dead letter's fields") from error
