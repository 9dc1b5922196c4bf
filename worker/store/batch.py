"""From opinion records to the sums that Redis adds. Nothing here talks to a service."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Protocol

import msgspec

from worker.records import DECODE_ERRORS, counted_second, is_later_version, partial_decoder
from worker.sections import StoreSettings
from worker.store.layout import (
    DAY_S,
    LIFETIME,
    SIGNS,
    WIDTHS_S,
    Bucket,
    aspect_cell,
    latest_expired,
    mention_cell,
    oldest_starts,
)

CLOCK_SKEW_S = DAY_S  # a post dated further ahead is in no bucket, since nothing would expire that bucket
EPOCH = datetime.fromtimestamp(0, UTC)


class Message(Protocol):
    """The part of a Kafka message that is counted."""

    key: bytes | None
    value: bytes | None
    timestamp: int


class WindowEntry(msgspec.Struct, array_like=True, gc=False):
    """What one version of a post adds to the counts, as the window stores it. A deleted one adds nothing."""

    timestamp: int  # of its Kafka record
    partition: int
    minute: int | None  # since the epoch; None if it is in no bucket
    mentions: tuple[str, ...]  # not lists, which the garbage collector would walk again and again
    aspects: tuple[str, ...]

    def replaces(self, seen: "WindowEntry") -> bool:
        return is_later_version(self.timestamp, self.partition, seen.timestamp, seen.partition)


class StoredPost(msgspec.Struct, array_like=True, gc=False):
    """A post on its way to the post store."""

    mentions: tuple[str, ...]
    aspects: tuple[str, ...]
    date: int  # epoch seconds; 0 if it has none, or one that cannot be right
    timestamp: int
    start: int  # of its record, in the batch's `records` joined
    end: int


decode_record = partial_decoder(
    "version", "entities", "opinions.entity", "opinions.aspect", "opinions.polarity", "date_only",
    optional=["created_at"],
)  # fmt: skip
DELETED = decode_record(b'{"version": 1, "entities": [], "opinions": []}')

decode_entry = msgspec.json.Decoder(WindowEntry).decode
encode_entries = msgspec.json.Encoder().encode_lines

Sums = dict[str, tuple[dict[str, int], dict[str, int]]]  # period -> mention cells, aspect cells


class CountBatch:
    """The latest version of each post among some records."""

    def __init__(self, settings: StoreSettings, now: float) -> None:
        self.posts: dict[str, WindowEntry] = {}
        self.kept: dict[str, StoredPost | bool] = {}  # in the same order; False if nothing is to be kept
        self.records: list[bytes] = []  # of those kept, as they came, since encoding them anew is slow
        self.unreadable = 0
        self._items = 0  # posts and cells
        self._bytes = 0  # in `records`
        self._oldest = oldest_starts(settings, now)
        self._dated = (min(self._oldest.values()), now + CLOCK_SKEW_S)
        self._now_ms = int(now * 1000)
        self._expired = latest_expired(settings, now) if settings.max_posts else math.inf

    @property
    def size(self) -> int:
        """Posts, cells and kB of kept records: what applying the batch costs."""
        return self._items + self._bytes // 1024

    def add(self, partition: int, records: Sequence[Message]) -> None:
        posts, (earliest, latest), items, end = self.posts, self._dated, len(records), self._bytes
        kept, keep, expired, now_ms = self.kept, self.records.append, self._expired, self._now_ms
        for record in records:
            value, timestamp = record.value, record.timestamp
            try:
                key = (record.key or b"").decode()
                counted = DELETED if value is None else decode_record(value)
            except DECODE_ERRORS:
                key = ""
            if not key:
                self.unreadable += 1
                continue
            mention_cells, aspect_cells = [], []
            for mention in counted.entities:
                mention_cells.append(mention_cell(mention.name, SIGNS[mention.polarity]))
            for opinion in counted.opinions:
                if opinion.entity is not None:
                    aspect_cells.append(aspect_cell(opinion.entity, opinion.aspect, SIGNS[opinion.polarity]))
            mentions, aspects = tuple(mention_cells), tuple(aspect_cells)
            cells = len(mentions) + len(aspects)
            items += cells
            minute, date = None, 0
            seconds = (counted.created_at - EPOCH).total_seconds() if counted.created_at else -1
            if counted.date_only and seconds >= 0:
                seconds = counted_second(seconds, timestamp)
            if 0 <= seconds <= latest:
                date = int(seconds)
                if date >= earliest:
                    minute = date // 60
            post = WindowEntry(timestamp, partition, minute, mentions, aspects)
            if key not in posts or post.replaces(posts[key]):
                posts[key] = post
                if value and cells and timestamp > expired:
                    since = timestamp if timestamp < now_ms else now_ms  # min() would cost a call
                    start, end = end, end + len(value)
                    kept[key] = StoredPost(mentions, aspects, date, since, start, end)
                    keep(value)
                else:
                    kept[key] = False
        self._items += items
        self._bytes = end

    def extend(self, later: "CountBatch") -> None:
        """Take in a batch of later records, which is used up."""
        for key in self.posts.keys() & later.posts.keys():
            if not later.posts[key].replaces(self.posts[key]):
                del later.posts[key], later.kept[key]
        for kept in later.kept.values() if self._bytes else ():
            if type(kept) is StoredPost:
                kept.start += self._bytes
                kept.end += self._bytes
        self.posts |= later.posts
        self.kept |= later.kept
        self.records += later.records
        self.unreadable += later.unreadable
        self._items += later._items
        self._bytes += later._bytes

    def entries(self) -> list[str]:
        """The window's entry for each post."""
        return encode_entries(self.posts.values()).decode().split("\n")[:-1]

    def sum(self, posts: Iterable[WindowEntry]) -> Sums:
        by_minute: defaultdict[int | None, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for post in posts:
            mentions, aspects = by_minute[post.minute]
            mentions += post.mentions
            aspects += post.aspects
        minutes_of: defaultdict[Bucket | str, list[int | None]] = defaultdict(list)
        for minute in by_minute:
            for period in self._periods(minute):
                minutes_of[period].append(minute)

        @cache  # live posts share their minute, hour and day, so one count serves every period
        def count(*minutes: int | None) -> tuple[dict[str, int], dict[str, int]]:
            mentions, aspects = zip(*map(by_minute.__getitem__, minutes), strict=True)
            return Counter(chain(*mentions)), Counter(chain(*aspects))

        return {str(period): count(*minutes) for period, minutes in minutes_of.items()}

    def _periods(self, minute: int | None) -> Iterator[Bucket | str]:
        yield LIFETIME
        if minute is not None:
            for resolution, width in WIDTHS_S.items():
                if (start := minute * 60 // width * width) >= self._oldest[resolution]:
                    yield Bucket(resolution, start)


def subtract(sums: Sums, taken: Sums) -> Sums:
    result = dict(sums)
    for period, pair in taken.items():
        mentions, aspects = map(dict, sums.get(period, ({}, {})))
        for left, counts in zip((mentions, aspects), pair, strict=True):
            for cell, count in counts.items():
                if rest := left.pop(cell, 0) - count:
                    left[cell] = rest
        result[period] = mentions, aspects
    return result
