"""Messages in Confluent's framing, as JSON: a zero, a schema's id, and Avro, Protobuf or JSON."""

import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import orjson

from absa_nn import AbsaError
from worker.ingest.feeds.documents import dig
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.wrappers import CONFLUENT_HEADER_BYTES
from worker.sections import SchemaRegistrySettings

TIMEOUT_S = 3
RETRY_AWAY_S = 2  # every input waits while a request does, so a failure is remembered
RETRY_UNKNOWN_S = 30
MAX_REPLY_BYTES = 8 << 20
MAX_REFERENCES = 200
_MAX_SCHEMAS = 10_000
_NOT_FOUND = (40401, 40402, 40403)  # a subject, a version, a schema

Decode = Callable[[bytes], bytes]


class RegistryAway(AbsaError):
    """No message is to blame, so none may be refused."""


class SchemaRegistry:
    """A schema never changes under its id, so each is fetched once."""

    def __init__(self, settings: SchemaRegistrySettings) -> None:
        self._settings = settings
        self._decoders: dict[int, Decode] = {}
        self._unusable: dict[int, tuple[float, str]] = {}  # until when, and why
        self._away = (0.0, "")

    def as_json(self, message: bytes) -> bytes:
        if message.lstrip().startswith(b"{"):  # as `absa send` and the console tools write it
            return message
        if message[0] != 0 or len(message) < CONFLUENT_HEADER_BYTES:
            raise InvalidMessage("it does not start with Confluent's header: a zero and a schema's id")
        number = int.from_bytes(message[1:CONFLUENT_HEADER_BYTES])
        decode = self._decoders.get(number) or self._load(number)
        try:
            return decode(message[CONFLUENT_HEADER_BYTES:])
        except Exception as error:  # of many kinds, whose texts may quote the post
            raise InvalidMessage(f"it does not fit schema {number} ({type(error).__name__})") from None

    def _load(self, number: int) -> Decode:
        until, reason = self._unusable.get(number, (0, ""))
        if time.monotonic() < until:
            raise InvalidMessage(reason)
        for remembered in (self._decoders, self._unusable):
            if len(remembered) >= _MAX_SCHEMAS:
                remembered.clear()
        try:
            self._decoders[number] = decode = self._decoder(f"/schemas/ids/{number}")
            return decode
        except RegistryAway:
            raise
        except Exception as error:
            reason = f"schema {number} cannot be used: {error}"[:300]
        self._unusable[number] = (time.monotonic() + RETRY_UNKNOWN_S, reason)
        raise InvalidMessage(reason)

    def _decoder(self, path: str) -> Decode:
        from worker.ingest.feeds import binary  # its libraries are slow to import

        schema = self._get(path)
        kind = schema.get("schemaType") or "AVRO"
        if kind == "JSON":
            return bytes
        if kind == "AVRO":
            return binary.avro_decoder(schema["schema"], self._references(schema, "", {}))
        if kind != "PROTOBUF":
            raise ValueError(f"its type is {kind!r}")
        query = "&format=serialized"  # a descriptor, since the text needs a compiler
        schema = self._get(f"{path}?{query[1:]}")
        return binary.protobuf_decoder(schema["schema"], self._references(schema, query, {}))

    def _references(self, schema: Any, query: str, found: dict[str, str], depth: int = 0) -> dict[str, str]:
        """The schemas that this one needs, by name, each after those that it needs in turn."""
        for each in schema.get("references") or ():
            if len(found) + depth >= MAX_REFERENCES:
                raise ValueError(f"it has over {MAX_REFERENCES} references")
            if each["name"] not in found:
                path = f"/subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}"
                needed = self._get(f"{path}?deleted=true{query}")
                self._references(needed, query, found, depth + 1)
                found[each["name"]] = needed["schema"]
        return found

    def _get(self, path: str) -> Any:
        if time.monotonic() >= self._away[0]:
            try:
                if type(dig(reply := self._request(path), "schema")) is str:
                    return reply
                problem = "its reply holds no schema"
            except HTTPError as error:
                with error, suppress(ValueError, OSError, HTTPException):
                    # Any other 404 is from a wrong address.
                    if dig(orjson.loads(error.read(4096)), "error_code") in _NOT_FOUND:
                        raise LookupError("the registry does not have it") from None
                problem = f"it answers {error.code}"
            except (ValueError, OSError, HTTPException) as error:
                problem = str(getattr(error, "reason", None) or error)[:200]
            reason = f"the schema registry at {self._settings.url} cannot be used: {problem}"
            self._away = (time.monotonic() + RETRY_AWAY_S, reason)
        raise RegistryAway(self._away[1])

    def _request(self, path: str) -> Any:
        settings = self._settings
        accept = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        request = Request((settings.url or "").rstrip("/") + path, headers=accept)
        if settings.username and settings.password:
            login = b64encode(f"{settings.username}:{settings.password.get_secret_value()}".encode())
            request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        tls = ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else None
        with urlopen(request, timeout=TIMEOUT_S, context=tls) as response:
            return orjson.loads(response.read(MAX_REPLY_BYTES))


@cache
def registry_of(settings: SchemaRegistrySettings) -> SchemaRegistry | None:
    """One for the process, so that its schemas outlast an edit of the watchlist."""
    return SchemaRegistry(settings) if settings.url else None
