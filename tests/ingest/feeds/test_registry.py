"""Avro and Protobuf, with their schemas in a registry."""

import json
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from google.protobuf import descriptor_pb2, text_format
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.registry_server import avro, framed, running_registry
from worker.ingest.feeds import registry as module
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed
from worker.ingest.feeds.post import Deletion
from worker.ingest.feeds.registry import RegistryAway, SchemaRegistry
from worker.sections import InputSettings, LimitSettings, SchemaRegistrySettings


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def descriptor(text):
    file = text_format.Parse(f'syntax: "proto3" {text}', descriptor_pb2.FileDescriptorProto())
    return {"schemaType": "PROTOBUF", "schema": b64encode(file.SerializeToString()).decode()}


ROW = record(
    "shop.Row",
    id="long",
    text=["null", "string"],
    created_at={"type": "int", "logicalType": "date"},
    rating={"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1},
    attributes={"type": "map", "values": "string"},
)
VALUES = {
    "id": 7,
    "text": "Café",
    "created_at": date(2024, 5, 20),
    "rating": Decimal("4.5"),
    "attributes": {"a": "b"},
}
EVENT = record("Envelope", op="string", before=["null", "shop.Row"], after=["null", "shop.Row"])
REVIEW = """
    package: "shop" dependency: ["google/protobuf/timestamp.proto", "confluent/meta.proto", "user.proto"]
    message_type { name: "Other" field { name: "text" number: 1 type: TYPE_STRING } }
    message_type { name: "Outer" nested_type { name: "Review"
        field { name: "text" number: 1 type: TYPE_STRING }
        field { name: "id" number: 2 type: TYPE_INT64 }
        field { name: "created_at" number: 3 type_name: ".google.protobuf.Timestamp" }
        field { name: "rating" number: 4 type: TYPE_FLOAT }
        field { name: "user" number: 5 type_name: "User" }
    } }
"""
USER = 'package: "shop" message_type { name: "User" field { name: "name" number: 1 type: TYPE_STRING } }'
SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(ROW)},
    "/subjects/shop/row/versions/3": {"schema": json.dumps(ROW)},
    "/schemas/ids/2": {
        "schema": json.dumps(EVENT),
        "references": [{"name": "shop.Row", "subject": "shop/row", "version": 3}],
    },
    "/subjects/user/versions/1": descriptor(USER),
    "/schemas/ids/3": descriptor(REVIEW)
    | {"references": [{"name": "user.proto", "subject": "user", "version": 1}]},
    "/schemas/ids/4": {"schemaType": "JSON", "schema": "{}"},
    "/schemas/ids/5": {"schema": "not a schema"},
}


@pytest.fixture(scope="module")
def server():
    with running_registry(SCHEMAS) as running:
        yield running


def feed(server, *wrappers, login=None, **settings):
    source = InputSettings(topic="posts", wrappers=("schema_registry", *wrappers), **settings)
    return Feed(
        source, LimitSettings(), SchemaRegistry(SchemaRegistrySettings(**server.settings | (login or {})))
    )


def test_avro_with_logical_types_and_one_request_a_schema(server):
    reader, before = feed(server), len(server.requests)
    for _ in range(3):
        [post] = reader.read(framed(1, avro(ROW, VALUES)))
    assert (post.id, post.text, post.rating, post.attributes) == ("7", "Café", 4.5, {"a": "b"})
    assert (post.created_at, post.date_only) == (datetime(2024, 5, 20, tzinfo=UTC), True)
    assert len(server.requests) == before + 1


def test_debezium_in_avro_with_a_reference(server):
    whole = record("Envelope", op="string", before=["null", ROW], after=["null", "shop.Row"])
    created, deleted = (
        feed(server, "debezium").read(framed(2, avro(whole, {"before": None, "after": None} | event)))[0]
        for event in ({"op": "c", "after": VALUES}, {"op": "d", "before": VALUES})
    )
    assert (created.text, deleted) == ("Café", Deletion("7"))


def test_protobuf_by_its_message_indexes(server):
    reader, nested = feed(server, fields={"author": "user.name"}), b"\x04\x02\x00"  # two indexes: 1, 0
    review = b"\x0a\x02ok\x10\x07\x1a\x02\x08\x3c\x25\x66\x66\x86\x40\x2a\x04\x0a\x02al"
    [post] = reader.read(framed(3, nested + review))
    assert (post.text, post.id, post.rating, post.author) == ("ok", "7", 4.2, "al")
    assert post.created_at == datetime(1970, 1, 1, 0, 1, tzinfo=UTC)
    [empty] = reader.read(framed(3, nested))
    assert (empty.text, empty.id, empty.rating, empty.created_at) == ("", None, None, None)
    assert reader.read(framed(3, b"\0\x0a\x05first"))[0].text == "first"


def test_json_is_read_with_or_without_the_header(server):
    for message in (framed(4, b'{"text": "a"}'), b'{"text": "a"}'):
        assert feed(server).read(message)[0].text == "a"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"\1abcdef", "Confluent's header"),
        (framed(99, b""), "schema 99 .* does not have it"),
        (framed(5, b""), "schema 5 cannot be used"),
        (framed(1, avro(ROW, VALUES)[:-2]), "does not fit schema 1"),
        (framed(1, avro(ROW, VALUES) + b"more"), "does not fit schema 1"),
        (framed(3, b"\x02\x10"), "does not fit schema 3"),
    ],
    ids=range(6),
)
def test_a_bad_message_is_refused(server, message, reason):
    with pytest.raises(InvalidMessage, match=reason):
        feed(server).read(message)


def test_any_payload_is_a_post_or_refused(server):
    reader = feed(server)

    @given(st.integers(1, 3), st.binary(max_size=30))
    def check(number, payload):
        try:
            [post] = reader.read(framed(number, payload))
            assert isinstance(post.text, str)
        except InvalidMessage as error:
            assert len(str(error)) < 200

    check()


@pytest.mark.parametrize("status", [503, 429, 404, 200])
def test_an_outage_blames_no_message_and_spares_known_schemas(server, monkeypatch, status):
    monkeypatch.setattr(module, "RETRY_AWAY_S", 0)
    reader, message = feed(server), framed(1, avro(ROW, VALUES))
    reader.read(framed(4, b'{"text": "a"}'))
    monkeypatch.setattr(server, "outage", status)
    with pytest.raises(RegistryAway):
        reader.read(message)
    assert reader.read(framed(4, b'{"text": "a"}'))[0].text == "a"
    server.outage = None
    assert reader.read(message)[0].text == "Café"


def test_a_wrong_login_or_a_stopped_registry_is_an_outage(server):
    with running_registry({}) as stopped:
        pass
    for reader in (feed(server, login={"password": "hunter2"}), feed(stopped)):
        with pytest.raises(RegistryAway) as away:
            reader.read(framed(1, b""))
        assert "hunter2" not in str(away.value)
