"""From opinion records to the archive's rows. Nothing here talks to a service.

It works a column at a time, since ClickHouse takes in columns far faster than rows.
Shapes: V versions of posts, R rows of `posts`, O opinions in those rows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from worker.attribute_names import FILTER_NAMES
from worker.masking import mask, mask_field
from worker.records import DECODE_ERRORS, LAST_DATE, Record, counted_second, date_counting_at, encode
from worker.store.archive.columns import binaries, lists, numbers, strings
from worker.store.archive.rows import Version, hash_author, rating_value, read_record, to_float, version_id
from worker.store.archive.schema import TEXT_COLUMNS, UNREAD
from worker.store.batch import labels_of
from worker.store.words import fingerprint, fold, is_repost
from worker.versions import STAMP_HEADER

SIGNS = {"negative": -1, "neutral": 0, "positive": 1}
RECORDS_A_PASS = 64  # which stay in the CPU's cache from one column to the next
DELETED = Record(1, "", None, None, "", "", "neutral", [], [], "", None)  # stands in, and gets no row


class PostBatch:
    """Versions of posts, in the order of reading."""

    def __init__(self, masks: bool, text_since: float) -> None:
        self.unreadable = 0
        self._masks, self._text_since = masks, text_since
        # Each is (V), except for `entity`, `polarity` and `opinions` (R), and `aspect` and `sign` (O).
        self._columns: dict[str, list[Any]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._columns["key"])

    def add(self, stream: int, messages: Iterable[tuple[Any, ...]]) -> None:
        """Each is a key, a record or None for a deletion, an offset, a timestamp, and any headers."""
        remaining = iter(messages)
        while some := list(islice(remaining, RECORDS_A_PASS)):
            self._add(stream, some)

    def _add(self, stream: int, messages: Iterable[tuple[Any, ...]]) -> None:
        read = []
        for raw_key, value, offset, timestamp, *headers in messages:
            try:
                key = (raw_key or b"").decode()
                record = DELETED if value is None else read_record(value)
            except DECODE_ERRORS:
                key = ""
            if not key:
                self.unreadable += 1
                continue
            stamp = b""
            for name, header in headers:
                if name == STAMP_HEADER and header and header.isascii():
                    stamp = header
            read.append((crc32(raw_key), key, record, offset, timestamp, stamp))
        if not read:
            return
        hashes, keys, records, offsets, timestamps, stamps = zip(*read, strict=True)
        self._append(key_hash=hashes, key=keys, offset=offsets, timestamp=timestamps, stamp=stamps)
        self._append(
            stream=[stream] * len(keys),
            created_at=map(counted_second, records, timestamps),
            moved_s=[0] * len(keys),
            counted=[labels or b"[]" for labels in map(labels_of, records)],
            post_polarity=[SIGNS[each.polarity] for each in records],
            reach=[to_float(each.reach) if each.reach else 0.0 for each in records],
        )
        self._add_entities(records)
        self._add_tags(keys, records)
        self._add_texts(keys, records, timestamps)
        for each in records:
            each.text, each.author, each.url, each.author_hash = "", None, None, ""
        self._append(labels=map(encode, records))

    def extend(self, later: "PostBatch") -> None:
        self._append(**later._columns)
        self.unreadable += later.unreadable

    def move(self, index: int, date: int) -> None:
        """Give a version an earlier one's date."""
        columns, record = self._columns, read_record(self._columns["labels"][index])
        record.created_at, record.date_only = date_counting_at(date)
        columns["moved_s"][index] += date - columns["created_at"][index]
        columns["created_at"][index], columns["labels"][index] = date, encode(record)

    def key_hashes(self) -> NDArray[np.uint32]:
        return np.array(self._columns["key_hash"], np.uint32)

    def versions(self) -> pa.Table:
        """The rows of `versions`, with the fields of a Version."""
        columns = self._columns
        arrays = {
            **self._numbers(np.uint32, "key_hash", "created_at"),
            **self._numbers(np.uint64, "stream", "offset"),
            **self._numbers(np.int64, "timestamp", "moved_s"),
            **{name: binaries(columns[name]) for name in ("stamp", "counted")},
            "key": strings(columns["key"]),
            "entities": lists(columns["entities"], strings(columns["entity"])),
        }
        return pa.table({name: arrays[name] for name in Version._fields})

    def rows(self, left_out: Collection[int] = (), deleted: Collection[Version] = ()) -> pa.Table:
        """Those of `posts`, less those of some versions, and with the rows that delete others."""
        columns, tags = self._columns, self._columns["tags"]
        versions = version_id(*(np.array(columns[name], np.uint64) for name in ("stream", "offset")))
        shared = {  # (V)
            **self._numbers(np.uint32, "created_at", "analysed_at"),
            **self._numbers(np.int8, "post_polarity"),
            **self._numbers(np.uint8, "repost"),
            **self._numbers(np.uint64, "copy"),
            **self._numbers(np.float64, "reach"),
            **{name: strings(columns[name]) for name in ("key", *TEXT_COLUMNS)},
            "version": numbers(versions, np.uint64),
            "tags": lists(list(map(len, tags)), strings(list(chain.from_iterable(tags)))),
            "labels": binaries(columns["labels"]),
        }
        owners = np.repeat(np.arange(len(self)), columns["entities"])  # (R)
        taken = pa.table(shared).take(numbers(owners))
        own = {  # (R)
            **self._numbers(np.int8, "polarity"),
            "entity": strings(columns["entity"]),
            "is_first": numbers(np.diff(owners, prepend=-1) > 0, np.uint8),
            "aspects": lists(columns["opinions"], strings(columns["aspect"])),
            "aspect_polarities": lists(columns["opinions"], numbers(columns["sign"], np.int8)),
        }
        rows = pa.table({name: taken[name] for name in shared} | own)
        if left_out:
            rows = rows.take(numbers(np.flatnonzero(~np.isin(owners, list(left_out)))))
        if gone := [(name, each) for each in deleted for name in each.entities]:
            deletions = {  # their other columns are null, which ClickHouse takes for the default
                "entity": strings([name for name, _ in gone]),
                "created_at": numbers([each.created_at for _, each in gone], np.uint32),
                "version": numbers([version_id(each.stream, each.offset) for _, each in gone], np.uint64),
                "deleted": numbers([1] * len(gone), np.uint8),
            }
            rows = pa.concat_tables([rows, pa.table(deletions)], promote_options="default")
        return rows

    def _numbers(self, kind: DTypeLike, *names: str) -> dict[str, pa.Array]:
        return {name: numbers(self._columns[name], kind) for name in names}

    def _append(self, **columns: Iterable[Any]) -> None:
        for name, values in columns.items():
            self._columns[name] += values

    def _add_entities(self, records: Sequence[Record]) -> None:
        entities, names, polarities, opinions, aspects, signs = (
            self._columns[name] for name in ("entities", "entity", "polarity", "opinions", "aspect", "sign")
        )
        for record in records:
            towards = {}
            for entity in record.entities:
                towards[entity.name] = entity.polarity
            if not towards and record is not DELETED:
                towards[""] = record.polarity
            entities.append(len(towards))
            for name in towards:
                count = 0
                for opinion in record.opinions:
                    if (opinion.entity or "") == name:
                        aspects.append(opinion.aspect)
                        signs.append(SIGNS[opinion.polarity])
                        count += 1
                names.append(name)
                polarities.append(SIGNS[towards[name]])
                opinions.append(count)

    def _add_tags(self, keys: Sequence[str], records: Sequence[Record]) -> None:
        """It masks the records' attributes."""
        column = self._columns["tags"]
        for key, record in zip(keys, records, strict=True):
            tags = field_tags(
                key.partition("/")[0], record.lang, record.rating, record.intents, record.unread
            )
            if attributes := record.attributes:
                for name, value in attributes.items():
                    if self._masks:
                        attributes[name] = value = mask_field(value)
                    if name and value and name not in FILTER_NAMES and ":" not in name:  # in a foreign record
                        tags += (f"{name}:{value}",)
            column.append(tags)

    def _add_texts(self, keys: Sequence[str], records: Sequence[Record], timestamps: Sequence[int]) -> None:
        texts, reposts = [each.text for each in records], list(map(is_repost, records))
        authors, hashes = [each.author or "" for each in records], [each.author_hash for each in records]
        if self._masks:
            texts = list(map(mask, texts))
            for at, author in enumerate(authors):
                if author and (masked := mask_field(author)) != author:
                    authors[at], hashes[at] = masked, hash_author(author)
        folded = ["" if text.isascii() else fold(text) for text in texts]
        words = [each or text.lower() for each, text in zip(folded, texts, strict=True)]
        dates = [
            each.first_published or (ms // 1000 if 0 < ms < LAST_DATE * 1000 else 0 if ms <= 0 else LAST_DATE)
            for each, ms in zip(records, timestamps, strict=True)
        ]
        self._append(repost=reposts, copy=map(fingerprint, words, keys, reposts), analysed_at=dates)
        urls = [each.url or "" for each in records]
        if min(dates) < self._text_since:
            for at in (at for at, date in enumerate(dates) if date < self._text_since):
                texts[at] = folded[at] = authors[at] = hashes[at] = urls[at] = ""
        self._append(text=texts, folded=folded, author=authors, author_hash=hashes, url=urls)


def as_versions(table: pa.Table) -> list[Version]:
    return list(map(Version, *table.to_pydict().values()))


@lru_cache(maxsize=4096)
def field_tags(
    topic: str, lang: str | None, rating: float | None, intents: tuple[str, ...], unread: bool
) -> tuple[str, ...]:
    fields = [("lang", lang), ("rating", rating is not None and rating_value(rating))]
    fields += [("intent", intent) for intent in dict.fromkeys(intents)]
    return f"topic:{topic}", *(f"{name}:{value}" for name, value in fields if value), *[UNREAD] * unread
