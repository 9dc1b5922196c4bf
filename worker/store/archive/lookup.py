"""Finding single posts, by key or by author."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

from worker.store.archive.database import Archive
from worker.store.archive.history import latest, versions_by_key
from worker.store.archive.rows import RECORD_COLUMNS, hash_author, to_record, version_id


def by_keys(archive: Archive, keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The records of those of these posts that are not deleted, in the same order."""
    known = versions_by_key(archive, [crc32(key.encode()) for key in keys])
    won = {latest(known[key])[0][1:4] for key in keys if key in known}
    winners = [
        version for key in keys for version in known.get(key, ()) if version[1:4] in won
    ]  # at each date
    places = [(v.entities[0], v.created_at, version_id(v.stream, v.offset)) for v in winners if v.entities]
    if not places:
        return {}
    rows = archive.query(
        f"SELECT {RECORD_COLUMNS} FROM posts FINAL "
        "WHERE (entity, created_at, version) IN {places:Array(Tuple(String, DateTime('UTC'), UInt64))}",
        places=places,
    )
    found = {row[0]: to_record(row, archive.text_since()) for row in rows}
    return {key: found[key] for key in keys if key in found}


def known_keys(archive: Archive, keys: Sequence[str]) -> list[str]:
    """Deleted ones too."""
    known = versions_by_key(archive, [crc32(key.encode()) for key in keys])
    return [key for key in keys if key in known]


def keys_by_author(archive: Archive, author: str) -> list[str]:
    rows = archive.query(
        "SELECT DISTINCT key FROM posts FINAL "
        "WHERE (author = {author:String} AND author_hash = '') OR author_hash = {hash:String}",
        author=author,
        hash=hash_author(author),
    )
    return [key for (key,) in rows] if author else []
