"""A stand-in for a ClickHouse server: the embedded engine behind as much of the HTTP interface as we use."""

import re
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, urlsplit

import chdb
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS

INSERT = re.compile(rb"(INSERT INTO .*?) FORMAT (\w+)\n?", re.DOTALL)


def execute(folder, given, body):
    sql = given.pop("query", "").encode() + body
    parameters = {name[6:]: given.pop(name) for name in list(given) if name.startswith("param_")}
    with closing(chdb.connect(str(folder))) as engine, NamedTemporaryFile() as file:
        engine.query("CREATE DATABASE IF NOT EXISTS brands")
        engine.query(f"USE {given.get('database', 'default')}")
        for name in given.keys() - CHDB_TRANSPORT_SETTINGS:
            engine.query(f"SET {name} = '{given[name]}'")
        if insert := INSERT.match(sql):
            Path(file.name).write_bytes(sql[insert.end() :])
            sql = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], file.name.encode(), insert[2])
        return engine.query(sql.decode(), "TabSeparated", params=parameters).bytes()


@contextmanager
def clickhouse(folder):
    """Gives the URL of a database."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, answer = 200, execute(folder, dict(parse_qsl(urlsplit(self.path).query)), body)
            except Exception as error:
                status, answer = 500, str(error).encode()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with closing(chdb.connect(str(folder))), ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://absa:hunter2@127.0.0.1:{server.server_port}/brands"
        finally:
            server.shutdown()
