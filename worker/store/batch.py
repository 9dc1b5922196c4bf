"""From opinion records to the sums that Redis adds. Nothing here talks to a service."""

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
        self.unreadable = 0
        self.size = 0  # posts and cells: what applying the batch costs
        self._oldest = oldest_starts(settings, now)
        self._dated = (max(min(self._oldest.values()), 0), now + CLOCK_SKEW_S)

    def add(self, partition: int, records: Sequence[Message]) -> None:
        posts, (earliest, latest), items = self.posts, self._dated, len(records)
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
            items += len(mention_cells) + len(aspect_cells)
            seconds = (counted.created_at - EPOCH).total_seconds() if counted.created_at else -1
            if counted.date_only and seconds >= 0:
                seconds = counted_second(seconds, timestamp)
            minute = int(seconds) // 60 if earliest <= seconds <= latest else None
            post = WindowEntry(timestamp, partition, minute, tuple(mention_cells), tuple(aspect_cells))
            if key not in posts or post.replaces(posts[key]):
                posts[key] = post
        self.size += items

    def extend(self, later: "CountBatch") -> None:
        """Take in a batch of later records, which is used up."""
        for key in self.posts.keys() & later.posts.keys():
            if not later.posts[key].replaces(self.posts[key]):
                del later.posts[key]
        self.posts |= later.posts
        self.unreadable += later.unreadable
        self.size += later.size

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
