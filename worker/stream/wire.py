"""The parts that Kafka's newer requests share, for the two that aiokafka lacks."""

from aiokafka.protocol.types import CompactString, TaggedFields

Text = CompactString("utf-8")
TAGS = ("tags", TaggedFields)
