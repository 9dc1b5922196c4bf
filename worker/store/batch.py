"""From opinion records to the sums that Redis adds. Nothing here talks to a service."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Protocol

from worker.records import DECODE_ERRORS, Record, counted_second, partial_decoder
from worker.sections import StoreSettings
from worker.store.layout import DAY_S, LIFETIME, WIDTHS_S, Bucket, oldest_starts
from worker.store.names import Label, Labels, pack_labels
from worker.store.window import Post
from worker.versions import Headers, read_stamp

CLOCK_SKEW_S = DAY_S  # a post dated further ahead is in no bucket, since nothing would expire that bucket


class Message(Protocol):
    """The part of a Kafka message that is counted."""

    key: bytes | None
    value: bytes | None
    timestamp: int
    offset: int
    headers: Headers


decode_record = partial_decoder(
    "version", "entities", "opinions.entity", "opinions.aspect", "opinions.polarity", "date_only",
    optional=["created_at"],
)  # fmt: skip

Sums = dict[str, tuple[dict[str, int], dict[str, int]]]  # period -> mention cells, aspect cells


def labels_of(record: Record) -> Labels:
    labels: list[Label] = []
    for entity in record.entities:
        labels.append((entity.name, None, entity.polarity))
    for opinion in record.opinions:
        if opinion.entity is not None:
            labels.append((opinion.entity, opinion.aspect, opinion.polarity))
    return pack_labels(labels)


class CountBatch:
    """The versions of posts among some records."""

    def __init__(self, settings: StoreSettings, now: float) -> None:
        self.posts: dict[str, Post] = {}  # the first version of each
        self.later: dict[str, list[Post]] = {}  # the rest, in the order of reading
        self.past_window: list[Post] = []  # to count, and not to remember
        self.unreadable = 0
        self.size = 0  # posts and cells: what applying the batch costs
        self._oldest = oldest_starts(settings, now)
        self._latest = int(now) + CLOCK_SKEW_S

    def add(self, partition: int, records: Sequence[Message]) -> None:
        posts, latest, items = self.posts, self._latest, len(records)
        created_at, second = None, 0  # live posts share theirs with their neighbours
        for record in records:
            value, timestamp = record.value, record.timestamp
            try:
                key = (record.key or b"").decode()
                counted = None if value is None else decode_record(value)
            except DECODE_ERRORS:
                key = ""
            if not key:
                self.unreadable += 1
                continue
            labels, date = b"", 0
            if counted is not None:
                if counted.created_at != created_at and not counted.date_only:
                    created_at, second = counted.created_at, counted_second(counted, timestamp)
                date = counted_second(counted, timestamp) if counted.date_only else second
                labels = labels_of(counted)
                items += len(counted.entities) + len(counted.opinions)
            stamp = read_stamp(record.headers, timestamp)
            post = Post(stamp, partition, record.offset, date, labels, date <= latest)
            if posts.setdefault(key, post) is not post:
                self.later.setdefault(key, []).append(post)
        self.size += items

    def extend(self, later: "CountBatch") -> None:
        """Take in a batch of later records, which is used up."""
        for key in self.posts.keys() & later.posts.keys():
            self.later.setdefault(key, []).append(later.posts.pop(key))
        for key, versions in later.later.items():
            self.later.setdefault(key, []).extend(versions)
        self.posts |= later.posts
        self.unreadable += later.unreadable
        self.size += later.size

    def outcome(self, key: str, stored: Post | None = None) -> Post:
        first, later = self.posts[key], self.later.get(key, ())
        return stored.followed_by([first, *later]) if stored else first.followed_by(later)

    def sum(self, posts: Iterable[Post]) -> Sums:
        by_minute: defaultdict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for post in posts:
            shape = post.shape
            mentions, aspects = by_minute[post.date // 60 if post.is_in_buckets else 0]
            mentions += shape.mentions
            aspects += shape.aspects
            if shape.other_mentions or shape.other_aspects:
                mentions, aspects = by_minute[0]
                mentions += shape.other_mentions
                aspects += shape.other_aspects
        minutes_of: defaultdict[Bucket | str, list[int]] = defaultdict(list)
        for minute, cells in by_minute.items():
            for period in self._periods(minute) if any(cells) else ():
                minutes_of[period].append(minute)

        @cache  # live posts share their minute, hour and day, so one count serves every period
        def count(*minutes: int) -> tuple[dict[str, int], dict[str, int]]:
            mentions, aspects = zip(*map(by_minute.__getitem__, minutes), strict=True)
            return Counter(chain(*mentions)), Counter(chain(*aspects))

        return {str(period): count(*minutes) for period, minutes in minutes_of.items()}

    def _periods(self, minute: int) -> Iterator[Bucket | str]:
        yield LIFETIME
        for resolution, width in WIDTHS_S.items() if minute else ():
            if (start := minute * 60 // width * width) >= self._oldest[resolution]:
                yield Bucket(resolution, start)


def subtract(sums: Sums, taken: Sums) -> Sums:
    result = dict(sums)
    shared: dict[tuple[int, int], tuple[dict[str, int], dict[str, int]]] = {}  # as periods share their sums
    for period, pair in taken.items():
        if (operands := (id(sums.get(period)), id(pair))) not in shared:
            mentions, aspects = map(dict, sums.get(period, ({}, {})))
            shared[operands] = mentions, aspects
            for left, counts in zip((mentions, aspects), pair, strict=True):
                for cell, count in counts.items():
                    if rest := left.pop(cell, 0) - count:
                        left[cell] = rest
        result[period] = shared[operands]
        if not any(result[period]):
            del result[period]
    return result
