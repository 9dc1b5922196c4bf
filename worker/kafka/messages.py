"""What is read from Kafka, and what is written to it."""

from aiokafka import ConsumerRecord as Message
from aiokafka import TopicPartition

from worker.versions import Headers

__all__ = ["FRAMING_BYTES", "KeyValue", "Message", "OffsetRanges", "TopicPartition"]

KeyValue = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, Headers]
OffsetRanges = dict[TopicPartition, range]

FRAMING_BYTES = 160  # more than Kafka and our headers put around a lone message's key and value
