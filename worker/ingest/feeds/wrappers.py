"""The envelopes that connectors put around a message. Any of them goes around any format."""

import re
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any

from worker.ingest.feeds.documents import Document, as_document, dig, items
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.post import Values
from worker.ingest.feeds.times import EPOCH

CONFLUENT_HEADER_BYTES = 5  # a zero, then the schema's id, which may hold any byte
# What Debezium sends in place of a large PostgreSQL value that an update left as it was.
UNAVAILABLE = "__debezium_unavailable_value"

# Other units of time are told apart by size, but a count of days would pass for seconds.
_DATE_SCHEMAS = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
_MILLISECOND_SCHEMAS = ("org.apache.kafka.connect.data.Timestamp", "io.debezium.time.Timestamp")
_TIME_UNITS = (
    dict.fromkeys(_DATE_SCHEMAS, timedelta(days=1))
    | dict.fromkeys(_MILLISECOND_SCHEMAS, timedelta(milliseconds=1))
    | {"io.debezium.time.MicroTimestamp": timedelta(microseconds=1)}
)
_MAX_DAYS = 100_000  # as days, the year 2243; as seconds, 2 January 1970
_DECIMAL_SCHEMA = "org.apache.kafka.connect.data.Decimal"
_BASE64 = re.compile(r"(?![\d.]+$)(?:[\w+/]{4}){0,10}[\w+/]{2}[\w+/=]{2}", re.ASCII)


def strip_confluent_header(data: bytes) -> bytes:
    """Newer clients put the schema's id in a Kafka header, and send the JSON bare."""
    if not data.startswith(b"\0"):
        return data
    payload = data[CONFLUENT_HEADER_BYTES:]
    if not payload.lstrip().startswith((b"{", b"null")):
        raise InvalidMessage(
            "no JSON follows the Confluent header: Avro and Protobuf need the schema_registry wrapper"
        )
    return payload


def open_connect(document: Document, id_keys: Collection[str]) -> Document | None:
    """The payload, or None for a tombstone. With `schemas.enable=false` there is no envelope to open."""
    if document.keys() != {"schema", "payload"}:
        return document
    if document["payload"] is None:
        return None
    payload = as_document("payload", document["payload"])
    _convert_logical_types(document["schema"], payload, id_keys)
    return payload


def _convert_logical_types(schema: Any, struct: Document, id_keys: Collection[str]) -> None:
    """A decimal id stays in Base64: stored records are keyed by that spelling."""
    pending = [(schema, struct)]
    while pending:
        schema, struct = pending.pop()
        for field in items(schema, "fields"):
            key, name = dig(field, "field"), dig(field, "name")
            value = struct.get(key) if type(key) is str else None
            if type(value) is dict:
                pending.append((field, value))
            elif type(value) is str and name == _DECIMAL_SCHEMA and key not in id_keys:
                struct[key] = _decimal(value, dig(field, "parameters", "scale"))
            elif type(value) is int and type(name) is str and name in _TIME_UNITS:
                try:
                    time = EPOCH + value * _TIME_UNITS[name]
                except OverflowError:
                    continue  # such as PostgreSQL's `infinity`: it matters only as the post's time
                struct[key] = (time.date() if name in _DATE_SCHEMAS else time).isoformat()


def read_without_schema(values: Values) -> None:
    """What a connector's values mean where no schema says so."""
    for holder in (values, values.get("attributes")):
        for name, value in holder.items() if type(holder) is dict else ():
            if type(value) is dict and value.keys() == {"scale", "value"}:  # a NUMERIC of no fixed scale
                holder[name] = _decimal(value["value"], value["scale"])  # type: ignore[index]
    if type(days := values.get("created_at")) is int and abs(days) < _MAX_DAYS:
        values["created_at"] = (EPOCH + timedelta(days)).date()
    for name in ("rating", "reach"):
        if type(value := values.get(name)) is str and _BASE64.fullmatch(value):
            values[name] = None  # only the schema has its scale: it may be 45, 4.5 or 0.45


def _decimal(encoded: Any, scale: Any) -> float | None:
    """From the unscaled number's bytes, in two's complement."""
    with suppress(ValueError, TypeError):
        if len(encoded) <= 64 and abs(scale := int(scale)) <= 64:
            unscaled = int.from_bytes(b64decode(encoded, validate=True), signed=True)
            whole, rest = divmod(unscaled * 10 ** max(-scale, 0), 10 ** max(scale, 0))
            return float(unscaled / 10**scale) if rest or abs(whole) >= 2**63 else int(whole)
    return None


def open_debezium(event: Document) -> tuple[str, Document | None]:
    """The operation and its row, if it has one."""
    operation = event.get("op")
    if operation in ("t", "m") or (operation is None and ("ddl" in event or event.keys() == {"ts_ms"})):
        return "", None  # a truncation, a logical message, a schema change or a heartbeat
    if operation == "d":
        if event.get("before") is None:
            raise InvalidMessage("the Debezium delete has no `before`, so the post's id is unknown")
        return "d", as_document("before", event["before"])
    if operation not in ("c", "u", "r"):
        raise InvalidMessage("not a Debezium change event: `op` is missing or unknown")
    row = as_document("after", event.get("after"))
    for column, value in row.items():
        if value == UNAVAILABLE:
            row[column] = dig(event, "before", column) or UNAVAILABLE
    return operation, row
