"""What is read from Kafka, and what is written to it."""

from collections.abc import Iterator

from aiokafka import TopicPartition
from msgspec import Struct

from worker.versions import Headers

__all__ = ["FRAMING_BYTES", "KeyValue", "Message", "OffsetRanges", "TopicPartition"]

KeyValue = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, Headers]
OffsetRanges = dict[TopicPartition, range]

FRAMING_BYTES = 160  # more than Kafka and our headers put around a lone message's key and value
MESSAGE_OVERHEAD_BYTES = 500  # Python's objects around a message, and its result
CUT_HEADER = "absa.cut"  # on a message that was too large to unpack: its whole size


class Message(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int  # epoch milliseconds
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


def size_of(messages: list[Message]) -> int:
    """Roughly, in bytes of memory."""
    size = sum([len(each.key or b"") + len(each.value or b"") for each in messages])
    return size + MESSAGE_OVERHEAD_BYTES * len(messages)


def split(messages: list[Message], most: int, most_bytes: float) -> Iterator[tuple[list[Message], int]]:
    """Into runs within both bounds, or of one message. Each comes with its size."""
    for start in range(0, len(messages), most):
        run = messages[start : start + most]
        if (size := size_of(run)) > most_bytes and len(run) > 1:
            yield from split(run, (len(run) + 1) // 2, most_bytes)
        else:
            yield run, size
