"""The part of Confluent's Schema Registry API that a consumer uses."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro

LOGIN = {"username": "key", "password": "secret"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        address = urlsplit(self.path)
        status, reply = 200, self.server.schemas.get(unquote(address.path))
        if self.server.outage:
            status, reply = self.server.outage, {"error_code": self.server.outage}
        elif self.headers["Authorization"] != f"Basic {b64encode(b'key:secret').decode()}":
            status, reply = 401, {"error_code": 401}
        elif reply is None:
            status, reply = 404, {"error_code": 40403, "message": "Schema not found"}
        elif reply.get("schemaType") == "PROTOBUF" and parse_qs(address.query).get("format") != [
            "serialized"
        ]:
            reply = reply | {"schema": 'syntax = "proto3"; ...'}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_registry(schemas):
    """`schemas` are its replies, by path. While `outage` is set, every request gets that status."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.requests, server.outage = schemas, [], None
        server.settings = LOGIN | {"url": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def framed(number, payload):
    return b"\0" + number.to_bytes(4) + payload


def avro(schema, record):
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return out.getvalue()
