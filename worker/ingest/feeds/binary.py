"""Avro and Protobuf, as the JSON that Kafka Connect would have written."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import Any

import fastavro
import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

_STANDARD_FILE = re.compile(r"google/(protobuf|type)/\w+\.proto")
_ROOT_FILE = "(root).proto"  # no import has this name
_Field = descriptor_pb2.FieldDescriptorProto


def avro_decoder(schema: str, references: Mapping[str, str]) -> Callable[[bytes], bytes]:
    named: dict[str, Any] = {}
    for text in references.values():
        fastavro.parse_schema(orjson.loads(text), named)
    parsed = fastavro.parse_schema(orjson.loads(schema), named)

    def decode(payload: bytes) -> bytes:
        stream = BytesIO(payload)
        value = fastavro.schemaless_reader(stream, parsed, None, handle_unicode_errors="strict")
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        # A schema of "string" carries JSON.
        return value.encode() if type(value) is str else orjson.dumps(value, default=_as_json)

    return decode


def _as_json(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and abs(value) < 2**63 else str(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    raise TypeError


def protobuf_decoder(schema: str, references: Mapping[str, str]) -> Callable[[bytes], bytes]:
    """Each schema is a file's descriptor, in Base64."""
    pool = descriptor_pool.DescriptorPool()
    added: set[str] = set()

    def add(name: str, file: Any) -> None:
        added.add(name)
        for needed in file.dependency:
            if needed not in added:
                add(needed, _described(references[needed]) if needed in references else _built_in(needed))
        file.name = name
        pool.Add(file)

    add(_ROOT_FILE, root := _described(schema))

    @cache
    def message_class(path: tuple[int, ...]) -> Any:
        names, types = [root.package] if root.package else [], root.message_type
        for index in path:
            names.append(types[index].name)
            types = types[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))

    def decode(payload: bytes) -> bytes:
        # First comes the message type's path in the file, in Avro's varints. An empty path is the first type.
        stream = BytesIO(payload)
        length: Any = fastavro.schemaless_reader(stream, "int", None)
        path: Any = tuple(fastavro.schemaless_reader(stream, "int", None) for _ in range(min(length, 100)))
        message = message_class(path or (0,)).FromString(stream.read())
        return orjson.dumps(_plain(message), default=_as_json, option=orjson.OPT_NON_STR_KEYS)

    return decode


def _described(encoded: str) -> Any:
    return descriptor_pb2.FileDescriptorProto.FromString(b64decode(encoded, validate=True))


def _built_in(name: str) -> Any:
    """The files that a registry takes for granted."""
    if _STANDARD_FILE.fullmatch(name):
        module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
        return descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    if name not in ("confluent/meta.proto", "confluent/type/decimal.proto"):
        raise LookupError(f"it imports {name}, which is not among its references")
    file = descriptor_pb2.FileDescriptorProto(syntax="proto3")  # meta.proto has only options
    if "decimal" in name:
        file.package = "confluent.type"
        fields = file.message_type.add(name="Decimal").field
        fields.add(name="value", number=1, type=_Field.TYPE_BYTES, label=_Field.LABEL_OPTIONAL)
        fields.add(name="scale", number=3, type=_Field.TYPE_INT32, label=_Field.LABEL_OPTIONAL)
    return file


def _plain(message: Any) -> Any:
    """Protobuf does not send defaults. A string is then empty, and a number absent: no rating is 0."""
    kind = message.DESCRIPTOR
    if kind.full_name == "confluent.type.Decimal":
        return Decimal(int.from_bytes(message.value, signed=True)).scaleb(-max(-64, min(message.scale, 64)))
    if kind.full_name == "google.type.Date":
        return f"{message.year:04}-{message.month:02}-{message.day:02}" if message.day else None
    if kind.full_name.startswith("google.protobuf."):
        if kind.name == "Any":
            return None  # of a type that the schema does not give
        return (
            message.value if kind.file.name.endswith("wrappers.proto") else json_format.MessageToDict(message)
        )
    document: dict[str, Any] = dict.fromkeys(_string_fields(kind), "")
    for field, value in message.ListFields():
        if not field.is_repeated:
            document[field.name] = _field_value(field, value)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            document[field.name] = {key: _field_value(entry, each) for key, each in value.items()}
        else:
            document[field.name] = [_field_value(field, each) for each in value]
    return document


@cache
def _string_fields(kind: Any) -> list[str]:
    strings = (field for field in kind.fields if field.type == _Field.TYPE_STRING)
    return [field.name for field in strings if not (field.has_presence or field.is_repeated)]


def _field_value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _plain(value)
    if field.enum_type:
        return named.name if (named := field.enum_type.values_by_number.get(value)) else value
    return float(f"{value:.7g}") if field.type == _Field.TYPE_FLOAT else value  # 4.2, not 4.19999981
