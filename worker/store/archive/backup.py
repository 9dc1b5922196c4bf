"""A backup: one gzip file of tab-separated tables, which can be made while posts are being written."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from absa_nn import AbsaError
from worker.store.archive.database import Archive
from worker.store.archive.schema import FORMAT, POST_COLUMNS, RIVAL_COLUMNS, TEXT_COLUMNS, VERSION_COLUMNS

HEADER = b"absa archive %d\n" % FORMAT
CHUNK_BYTES = 16 * 2**20
# The offsets first, so that what is written meanwhile is read again after a restore. And the versions
# after the posts, so that they name every row of `posts`.
COLUMNS = {
    "state": ["name", "value", "rank"],
    "posts": list(POST_COLUMNS),
    "versions": list(VERSION_COLUMNS),
    "rivals": list(RIVAL_COLUMNS),
}


def back_up(archive: Archive) -> Iterator[bytes]:
    """It holds no deleted or expired text. A table's rows end with an empty line."""
    packer = zlib.compressobj(1, wbits=31)
    yield packer.compress(HEADER)
    for table, columns in COLUMNS.items():
        kept = f"if(analysed_at < {archive.text_since()}, '', {{}})".format
        chosen = ", ".join(kept(column) if column in TEXT_COLUMNS else column for column in columns)
        sql = f"SELECT {chosen} FROM {table} FINAL"
        with archive.explained(), archive.client() as client, client.raw_stream(sql, fmt="TSV") as rows:
            while chunk := rows.read(2**20):  # type: ignore[call-arg]  # declared as IOBase
                yield packer.compress(chunk)
        yield packer.compress(b"\n")
    yield packer.flush()


def check(path: Path) -> None:
    """Read it through, since gzip's checksum is at the end."""
    try:
        with gzip.open(path) as file:
            if file.readline(100) != HEADER:
                raise AbsaError(f"{path} is not a backup of an archive in format {FORMAT}")
            while file.read(CHUNK_BYTES):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise AbsaError(f"{path} is not a whole backup: it is damaged, cut short or another file") from None


def restore(archive: Archive, path: Path) -> None:
    check(path)
    if archive.query("SELECT 1 FROM versions LIMIT 1") or "topic" in archive.state():
        raise AbsaError(f"{archive} is not empty: restore into a new archive.path or archive.url")
    with gzip.open(path) as file:
        file.readline()
        state = list(iter(file.readline, b"\n"))
        topic = next((row.split(b"\t")[1].decode() for row in state if row.startswith(b"topic\t")), None)
        if topic not in (None, archive.settings.output_topic):
            raise AbsaError(f"{path} holds the topic {topic!r}, not {archive.settings.output_topic!r}")
        archive.set_state({"restoring": "yes"})
        for table in ("posts", "versions", "rivals"):
            insert, chunk = partial(archive.insert_raw, table, COLUMNS[table], form="TSV"), bytearray()
            for row in iter(file.readline, b"\n"):
                chunk += row
                if len(chunk) > CHUNK_BYTES:
                    insert(bytes(chunk))
                    chunk.clear()
            if chunk:
                insert(bytes(chunk))
    archive.insert_raw("state", COLUMNS["state"], b"".join(state), "TSV")
    archive.set_state({"restoring": ""})
