"""What earlier files have sent to a topic, as hashes, so that a row keeps its post and takes no other's.

An export that is sent again may have new rows on top, and two exports may both number their rows from 1.
This is a stored format: see docs/records.md.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from worker.ingest.feeds.post import Post

VERSION = b"\x01"
# `name` and `rest` are a row's key, or the hashes of an id and of its entity less the last word.
ENTRY = np.dtype([("name", "<u8"), ("rest", "<u4"), ("content", "<u8"), ("entity", "<u4"), ("file", "<u4")])
ROW_NUMBER = re.compile(r"\D{0,12}\d{1,6}")  # an id that another file may well have too
RUN = 8  # so many rows in an earlier file's order are that file's
TELLING_TEXT = 30  # characters. Two people may well both write "Great app!"
SURELY_THE_SAME_FILE = 20  # rows
FEW_CORRECTIONS = 20  # rows
FIRST_NUMBER = re.compile(r"\D*0*1")

Hashes = NDArray[np.uint64]
Entry = tuple[int, int, int, int, int]


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def hash_name(name: str | None) -> int:
    return hash_text(name.casefold()) % (2**32 - 1) + 1 if name else 0


def entries_of(message: bytes) -> bytes:
    """Nothing for a message of another format."""
    return message[1:] if message[:1] == VERSION and len(message) % ENTRY.itemsize == 1 else b""


class Ledger:
    def __init__(self, stored: bytearray, file_name: str) -> None:
        entries = np.frombuffer(stored, ENTRY)
        self._runs = np.sort(_runs(entries["content"]))
        self._names, last = np.unique(entries["name"][::-1], return_index=True)
        self._entries = entries[len(entries) - 1 - last]  # the latest of each name
        self._by_content = np.argsort(self._entries["content"], kind="stable")
        self._contents = self._entries["content"][self._by_content]
        self._is_taken = np.zeros(len(self._names), bool)
        self._untaken: dict[int, int] = {}  # for each content, where to look next
        self._file = hash_name(file_name)
        self._new: list[Entry] = []
        self._set_apart: set[str] = set()

    def take_new(self, message_limit: int) -> Iterator[bytes]:
        """The messages that record what has been decided since the last call."""
        entries, self._new, step = np.array(self._new, ENTRY), [], (message_limit - 500) // ENTRY.itemsize
        return (VERSION + entries[first : first + step].tobytes() for first in range(0, len(entries), step))

    def row_keys(self, keys: Sequence[bytes], posts: Sequence[Post], entity: str | None) -> list[bytes]:
        """For rows with no id, in place of their own `keys`. `entity` is that of the posts that name none."""
        digests = [bytes.fromhex(key[4:].decode()) for key in keys]
        entities = [post.entity or entity for post in posts]
        contents = np.array(
            [
                hash_text(f"{name}\0{post.created_at}\0{post.author}\0{post.url}\0{post.text}")
                for name, post in zip(entities, posts, strict=True)
            ],
            np.uint64,
        )
        found = self._set_rows_apart(digests, entities, self._find(map(_name, digests)))
        unknown = []
        for row, index in enumerate(found):
            if index < 0 or self._is_taken[index]:
                unknown.append(row)
            else:
                self._is_taken[index] = True
        starts, ends = (np.searchsorted(self._contents, contents, side) for side in ("left", "right"))
        overlaps = bool(unknown) and self._overlaps(contents, ends - starts)
        for row in unknown:
            if ends[row] > starts[row] and (overlaps or _is_telling(posts[row])):
                at = self._untaken.get(start := int(starts[row]), start)
                while at < ends[row] and self._is_taken[self._by_content[at]]:
                    at += 1
                self._untaken[start] = at
                if at < ends[row]:
                    found[row] = index = int(self._by_content[at])
                    self._is_taken[index], digests[row] = True, self._entries[index].tobytes()[:12]
        known = self._column("content", found)
        for digest, content, before, name in zip(digests, contents.tolist(), known, entities, strict=True):
            if content != before:
                self._new.append(
                    (
                        _name(digest),
                        int.from_bytes(digest[8:], "little"),
                        content,
                        hash_name(name),
                        self._file,
                    )
                )
        return [b"row-" + digest.hex().encode() for digest in digests]

    def ids(self, ids: Sequence[str], entities: Sequence[str], texts: Sequence[str | None]) -> list[str]:
        """If most ids that were sent before were another brand's, these brands' become ENTITY:ID for good.

        A text of None is a deletion.
        """
        found, owners = self._find(map(hash_text, ids)), list(map(hash_name, entities))
        contents = [0 if text is None else hash_text(text) for text in texts]
        hads, before, files, stems = (
            self._column(name, found) for name in ("entity", "content", "file", "rest")
        )
        moved = [row for row, had in enumerate(hads) if had not in (0, owners[row])]
        is_fix = min(found) >= 0 and self._are_picked_out(
            [ids[row] for row in moved], [hads[row] for row in moved]
        )
        # An equal text is not enough for a correction: two brands may be reviewed in the same words.
        clashes = [
            entities[row]
            for row in moved
            if before[row] != contents[row]
            or not (
                is_fix
                or files[row] == self._file
                or hads[row] in _stems(entities[row])
                or stems[row] == owners[row]
            )
        ]
        distinct = list(set(entities))
        marks = self._find(hash_text(f"\0{entity.casefold()}") for entity in distinct)
        self._set_apart.update(entity for entity, mark in zip(distinct, marks, strict=True) if mark >= 0)
        if 2 * len(clashes) > sum(index >= 0 for index in found):
            for entity in set(clashes) - self._set_apart:
                self._set_apart.add(entity)
                self._new.append((hash_text(f"\0{entity.casefold()}"), 0, 0, 0, self._file))
        chosen = []
        for name, entity, owner, content, had, text in zip(
            ids, entities, owners, contents, hads, before, strict=True
        ):
            is_apart = entity in self._set_apart and had != owner
            chosen.append(f"{entity}:{name}" if is_apart else name)
            if content and not is_apart and (had, text) != (owner, content):
                self._new.append((hash_text(name), _stems(entity)[-1], content, owner, self._file))
        return chosen

    def _are_picked_out(self, ids: Sequence[str], owners: Sequence[int]) -> bool:
        """Whether these are a few of their owners' many posts, and not the start of another numbering."""
        if len(ids) > FEW_CORRECTIONS or (len(ids) > 1 and any(map(FIRST_NUMBER.fullmatch, ids))):
            return False
        known = self._entries["entity"]
        return all(2 * count < np.count_nonzero(known == owner) for owner, count in Counter(owners).items())

    def _set_rows_apart(
        self, digests: list[bytes], entities: Sequence[str | None], found: list[int]
    ) -> list[int]:
        """Two brands' files may begin alike. The same file with another --entity is a correction, though."""
        before, files = self._column("entity", found), self._column("file", found)
        clashes = [row for row, had in enumerate(before) if had and hash_name(entities[row]) not in (0, had)]
        others = [
            blake2b(digests[row] + b"%d" % hash_name(entities[row]), digest_size=12).digest()
            for row in clashes
        ]
        is_alike = len(clashes) >= SURELY_THE_SAME_FILE or min(found) >= 0
        for row, other, index in zip(clashes, others, self._find(map(_name, others)), strict=True):
            if index >= 0 or not (is_alike and files[row] == self._file):
                digests[row], found[row] = other, index
        return found

    def _overlaps(self, contents: Hashes, matches: NDArray[np.intp]) -> bool:
        """Whether these rows are in part an earlier file's, and do not just have some of its texts."""
        _, firsts, counts = np.unique(contents, return_index=True, return_counts=True)
        singles = np.count_nonzero((counts == 1) & (matches[firsts] == 1))
        return bool(
            singles >= max(2, len(contents) / 2) or (_positions(self._runs, _runs(contents)) >= 0).any()
        )

    def _find(self, names: Iterable[int]) -> list[int]:
        found: list[int] = _positions(self._names, np.fromiter(names, np.uint64)).tolist()
        return found

    def _column(self, name: str, found: Sequence[int]) -> list[int]:
        """0 for what was not found."""
        indexes = np.array(found, np.intp)
        values = np.zeros(len(indexes), np.uint64)
        values[indexes >= 0] = self._entries[name][indexes[indexes >= 0]]
        return list(values.tolist())


def _name(digest: bytes) -> int:
    return int.from_bytes(digest[:8], "little")


@lru_cache(maxsize=1024)
def _stems(entity: str) -> tuple[int, ...]:
    """0, then the hashes of its shorter forms: "Acme" and "Acme Foods" for "Acme Foods, Inc."."""
    words = list(re.finditer(r"\S*[^\s,]", entity))
    return (0, *(hash_name(entity[: word.end()]) for word in words[:-1]))


def _is_telling(post: Post) -> bool:
    """Whether an equal row is the same post, in whatever file."""
    is_dated = post.created_at and (not post.date_only or len(post.text) >= TELLING_TEXT)
    return bool(is_dated or post.author or post.url)


def _runs(contents: Hashes) -> Hashes:
    """A hash of each RUN rows in a row."""
    runs = np.zeros(max(len(contents) - RUN + 1, 0), np.uint64)
    for step in range(RUN):
        runs = runs * np.uint64(0x9E3779B97F4A7C15) + contents[step : step + len(runs)]
    return runs


def _positions(ordered: Hashes, wanted: Hashes) -> NDArray[np.intp]:
    """-1 for those that are not there."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    at = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[at] == wanted, at, -1)
