"""What earlier files have sent to a topic, as hashes, so that a row keeps its post and takes no other's.

An export that is sent again may have new rows on top, and two exports may both number their rows from 1.
This is a stored format: see docs/records.md.
"""

import re
import unicodedata
from binascii import hexlify, unhexlify
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import compress, repeat
from operator import ne
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from worker.ingest.feeds.post import Post
from worker.ingest.files.hash_index import Hashes, HashIndex, Positions, slices

VERSION = b"\x01"
# `name` and `rest` are a row's key, or the hashes of an id and of its entity's `brand_of`.
ENTRY = np.dtype([("name", "<u8"), ("rest", "<u4"), ("content", "<u8"), ("entity", "<u4"), ("file", "<u4")])
ROW_KEY = np.dtype(ENTRY.descr[:2])
ROW_NUMBER = re.compile(r"\D{0,12}\d{1,6}")  # an id that another file may well have too
RUN = 8  # so many rows in an earlier file's order are that file's
TELLING_TEXT = 30  # characters. Two people may well both write "Great app!"
SURELY_THE_SAME_FILE = 20  # rows
FEW_CORRECTIONS = 20  # rows
FIRST_NUMBER = re.compile(r"\D*0*1")
LEGAL_FORM = re.compile(
    r"(?:[\s,&]{1,3}(?:inc|incorporated|corp|corporation|co|company|ltd|limited|llc|llp|plc|pty"
    r"|gmbh|ag|kg|s\.?a|srl|b\.?v|n\.?v)\.?){1,3}$"
)
# Accents, marks and punctuation. Between digits they tell versions apart, as "+" does "Disney+".
NO_SPELLING = re.compile(r"^the\s|[\u0300-\u036f®™]|(?<!\d)[\s.,'\u2019_-]|[\s.,'\u2019_-](?!\d)")

Entry = tuple[int, int, int, int, int]


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def hash_name(name: str | None) -> int:
    return hash_text(name.casefold()) % (2**32 - 1) + 1 if name else 0


@lru_cache(maxsize=4096)
def brand_of(entity: str) -> str:
    """What its spellings share: "cocacola" for "Coca Cola" and "The Coca-Cola Co.", not "Coca-Cola Zero"."""
    name = unicodedata.normalize("NFD", entity.strip().casefold())
    return NO_SPELLING.sub("", LEGAL_FORM.sub("", name)).replace("&", "and") or name


@lru_cache(maxsize=4096)
def hash_brand(entity: str | None) -> int:
    return hash_name(entity and brand_of(entity))


def entries_of(message: bytes) -> bytes:
    """Nothing for a message of another format."""
    return message[1:] if message[:1] == VERSION and len(message) % ENTRY.itemsize == 1 else b""


class Ledger:
    def __init__(self, entries: NDArray[Any], file_name: str) -> None:
        self._entries, count = entries, len(entries)
        parts = ((entries["name"][each], np.arange(each.start, each.stop)) for each in slices(count))
        self._by_name = HashIndex(parts, count, last_only=True)
        self._is_taken = np.zeros(count, bool)
        self._untaken: dict[int, int] = {}  # for each content, where to look next
        self._file = hash_name(file_name)
        self._preceding: Hashes = np.zeros(0, np.uint64)  # the contents of this file's last rows so far
        self._new: list[Entry] = []
        self._set_apart: set[str] = set()  # the marks that this file has made

    @cached_property
    def _by_content(self) -> HashIndex:
        parts = ((self._entries["content"][each], each) for each in self._latest())
        return HashIndex(parts, len(self._entries), last_only=False)

    @cached_property
    def _by_run(self) -> HashIndex:
        runs = (_runs(self._entries["content"][each]) for each in slices(len(self._entries), RUN - 1))
        parts = ((each, np.zeros(len(each), np.int64)) for each in runs)
        return HashIndex(parts, len(self._entries), last_only=True)

    def _latest(self) -> Iterator[Positions]:
        """The positions of each name's latest entry."""
        return (self._by_name.positions[each] for each in slices(len(self._by_name.positions)))

    def take_new(self, message_limit: int) -> Iterator[bytes]:
        """The messages that record what has been decided since the last call."""
        entries, self._new, step = np.array(self._new, ENTRY), [], (message_limit - 500) // ENTRY.itemsize
        return (VERSION + entries[first : first + step].tobytes() for first in range(0, len(entries), step))

    def row_keys(
        self, keys: Sequence[bytes], posts: Sequence[Post], entity: str | None, following: Sequence[Post] = ()
    ) -> list[bytes]:
        """For rows with no id, in place of their own `keys`. `entity` is that of the posts that name none.

        `following` are the file's next few, since an overlap with an earlier file may begin in the last rows.
        """
        digests = [unhexlify(key[4:]) for key in keys]
        entities = [post.entity or entity for post in posts]
        bodies = _bodies(posts)
        contents = _brand_contents(entities, bodies)
        if len(self._entries):  # the first ledgers hashed the entity as it was spelled
            spelled = _contents(entities, bodies)
            contents = np.where(self._by_content.find(spelled) >= 0, spelled, contents)
        found = self._set_rows_apart(digests, entities, self._find(_names(digests)))
        unknown = []
        for row, index in enumerate(found):
            if index < 0 or self._is_taken[index]:
                unknown.append(row)
            else:
                self._is_taken[index] = True
        hashes, positions = self._by_content.hashes, self._by_content.positions
        starts, ends = (np.searchsorted(hashes, contents, side) for side in ("left", "right"))
        ahead = _brand_contents([post.entity or entity for post in following], _bodies(following))
        around = np.concatenate([self._preceding, contents, ahead])
        self._preceding = np.concatenate([self._preceding, contents])[1 - RUN :]
        overlaps = bool(unknown) and self._overlaps(contents, ends - starts, around)
        # Files that surely share a post are of one source, where a day and a text tell a post too.
        shares_a_post = bool(unknown) and any(map(_is_telling, compress(posts, ends > starts)))
        for row in unknown:
            is_known = overlaps or _is_telling(posts[row]) or (shares_a_post and posts[row].date_only)
            if is_known and ends[row] > starts[row]:
                at = self._untaken.get(start := int(starts[row]), start)
                while at < ends[row] and self._is_taken[positions[at]]:
                    at += 1
                self._untaken[start] = at
                if at < ends[row]:
                    found[row] = index = int(positions[at])
                    self._is_taken[index], digests[row] = True, self._entries[index].tobytes()[:12]
        halves, hashed = np.frombuffer(b"".join(digests), ROW_KEY), contents.tolist()
        names, rests, brands = halves["name"].tolist(), halves["rest"].tolist(), map(hash_brand, entities)
        entries = zip(names, rests, hashed, brands, repeat(self._file))
        self._new += compress(entries, map(ne, hashed, self._column("content", found)))
        return [b"row-" + hexlify(digest) for digest in digests]

    def ids(self, ids: Sequence[str], entities: Sequence[str], texts: Sequence[str | None]) -> list[str]:
        """If most ids that were sent before were another brand's, these brands' become BRAND:ID for good.

        If those are taken too, as "Acme Inc" may have "Acme GmbH"'s, ENTITY:ID. A text of None is a deletion.
        """
        chosen, rows = list(ids), list(range(len(ids)))
        for is_first_try in (True, False):
            if not rows:
                break
            refused = self._claim(
                [chosen[row] for row in rows],
                [entities[row] for row in rows],
                [texts[row] for row in rows],
                is_first_try,
            )
            rows = list(compress(rows, refused))
            for row in rows:
                chosen[row] = f"{brand_of(entities[row]) if is_first_try else entities[row]}:{ids[row]}"
        return chosen

    def _claim(
        self, ids: Sequence[str], entities: Sequence[str], texts: Sequence[str | None], is_first_try: bool
    ) -> list[bool]:
        """For each row, whether it must have another id. The rest are noted as their entities'."""
        found, owners = self._find(map(hash_text, ids)), list(map(hash_name, entities))
        brands = list(map(hash_brand, entities))
        contents = [0 if text is None else hash_text(text) for text in texts]
        hads, before, files, had_brands = (
            self._column(name, found) for name in ("entity", "content", "file", "rest")
        )
        moved = [row for row, had in enumerate(hads) if had not in (0, owners[row])]
        is_fix = min(found) >= 0 and self._are_picked_out(
            [ids[row] for row in moved], [hads[row] for row in moved]
        )
        # An equal text is not enough for a correction: two brands may be reviewed in the same words.
        unchanged = {row for row in moved if before[row] == contents[row]}
        respelled = {row for row in unchanged if brands[row] in (hads[row], had_brands[row])}
        corrected = respelled | {row for row in unchanged if is_fix or files[row] == self._file}
        clashes = [entities[row] for row in moved if row not in corrected]
        is_taken = 2 * len(clashes) > sum(index >= 0 for index in found)
        apart = self._mark(set(entities), set(clashes if is_taken else ()), is_first_try)
        refused = [
            entity in apart and hads[row] != owners[row] and row not in respelled
            for row, entity in enumerate(entities)
        ]
        for row, content in enumerate(contents):
            if content and not refused[row] and (hads[row], before[row]) != (owners[row], content):
                self._new.append((hash_text(ids[row]), brands[row], content, owners[row], self._file))
        return refused

    def _mark(self, entities: set[str], clashing: set[str], is_first_try: bool) -> set[str]:
        """Those that are set apart, now or by an earlier file."""
        apart = set()
        for by_brand in (False, True)[: 1 + is_first_try]:
            marks = {each: f"\1{brand_of(each)}" if by_brand else f"\0{each.casefold()}" for each in entities}
            for (entity, mark), index in zip(
                marks.items(), self._find(map(hash_text, marks.values())), strict=True
            ):
                if index >= 0 or mark in self._set_apart:
                    apart.add(entity)
                elif entity in clashing and by_brand == is_first_try:
                    apart.add(entity)
                    self._set_apart.add(mark)
                    self._new.append((hash_text(mark), 0, 0, 0, self._file))
        return apart

    def _are_picked_out(self, ids: Sequence[str], owners: Sequence[int]) -> bool:
        """Whether these are a few of their owners' many posts, and not the start of another numbering."""
        if len(ids) > FEW_CORRECTIONS or (len(ids) > 1 and any(map(FIRST_NUMBER.fullmatch, ids))):
            return False
        known = self._entries["entity"]
        return all(
            2 * count < sum(np.count_nonzero(known[each] == owner) for each in self._latest())
            for owner, count in Counter(owners).items()
        )

    def _set_rows_apart(
        self, digests: list[bytes], entities: Sequence[str | None], found: list[int]
    ) -> list[int]:
        """Two brands' files may begin alike. The same file with another --entity is a correction, though."""
        before, files = self._column("entity", found), self._column("file", found)
        clashes = [
            row
            for row, (had, entity) in enumerate(zip(before, entities, strict=True))
            if had and entity and had not in (hash_brand(entity), hash_name(entity))
        ]
        others = [
            blake2b(digests[row] + b"%d" % hash_brand(entities[row]), digest_size=12).digest()
            for row in clashes
        ]
        is_alike = len(clashes) >= SURELY_THE_SAME_FILE or min(found) >= 0
        for row, other, index in zip(clashes, others, self._find(_names(others)), strict=True):
            if index >= 0 or not (is_alike and files[row] == self._file):
                digests[row], found[row] = other, index
        return found

    def _overlaps(self, contents: Hashes, matches: NDArray[np.intp], around: Hashes) -> bool:
        """Whether these rows are in part an earlier file's, and do not just have some of its texts."""
        _, firsts, counts = np.unique(contents, return_index=True, return_counts=True)
        singles = np.count_nonzero((counts == 1) & (matches[firsts] == 1))
        return bool(singles >= max(2, len(contents) / 2) or (self._by_run.find(_runs(around)) >= 0).any())

    def _find(self, names: Iterable[int]) -> list[int]:
        found: list[int] = self._by_name.find(np.fromiter(names, np.uint64)).tolist()
        return found

    def _column(self, name: str, found: Sequence[int]) -> list[int]:
        """0 for what was not found."""
        indexes = np.array(found, np.intp)
        values = np.zeros(len(indexes), np.uint64)
        values[indexes >= 0] = self._entries[name][indexes[indexes >= 0]]
        return list(values.tolist())


def _names(digests: Sequence[bytes]) -> list[int]:
    return list(np.frombuffer(b"".join(digests), ROW_KEY)["name"].tolist())


def _bodies(posts: Sequence[Post]) -> list[str]:
    """What is hashed of each, after its entity."""
    return [f"{post.created_at!s}\0{post.author!s}\0{post.url!s}\0{post.text}" for post in posts]


def _contents(entities: Sequence[str | None], bodies: Sequence[str]) -> Hashes:
    hashes = [hash_text(f"{name!s}\0{body}") for name, body in zip(entities, bodies, strict=True)]
    return np.array(hashes, np.uint64)


def _brand_contents(entities: Sequence[str | None], bodies: Sequence[str]) -> Hashes:
    return _contents([name and brand_of(name) for name in entities], bodies)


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
