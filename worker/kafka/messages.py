"""What is read from Kafka, and what is written to it."""

from aiokafka import ConsumerRecord as Message
from aiokafka import TopicPartition

__all__ = ["FRAMING_BYTES", "KeyValue", "Message", "OffsetRanges", "TopicPartition"]

KeyValue = tuple[bytes | None, bytes | None]
OffsetRanges = dict[TopicPartition, range]

FRAMING_BYTES = 128  # more than Kafka puts around a lone message's key and value
