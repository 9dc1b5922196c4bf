"""From a range in the viewer's time zone to the UTC buckets that make it up.

An edge is exact while minute buckets reach back to it. Further back it moves to an hour, and then to a day,
and the answer says so. Nothing is ever split or estimated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import count, pairwise, takewhile
from typing import Literal
from zoneinfo import ZoneInfo

from worker.sections import StoreSettings
from worker.store.layout import DAY_S, LIFETIME, WIDTHS_S, Bucket, Resolution, oldest_starts
from worker.web.errors import BadQuery

MINUTE_S, HOUR_S = WIDTHS_S["minute"], WIDTHS_S["hour"]

Preset = Literal["1h", "6h", "24h", "7d", "30d", "90d", "1y"]
PRESETS_S: dict[Preset, int] = {
    "1h": HOUR_S,
    "6h": 6 * HOUR_S,
    "24h": DAY_S,
    "7d": 7 * DAY_S,
    "30d": 30 * DAY_S,
    "90d": 90 * DAY_S,
    "1y": 365 * DAY_S,
}

Step = Literal["1m", "5m", "1h", "6h", "1d", "1w"]
STEPS_S: dict[Step, int] = {
    "1m": MINUTE_S,
    "5m": 5 * MINUTE_S,
    "1h": HOUR_S,
    "6h": 6 * HOUR_S,
    "1d": DAY_S,
    "1w": 7 * DAY_S,
}

MAX_RANGE_DAYS = 400
MAX_POINTS = 1500
GOOD_POINTS = 100  # the most that a step chosen by us gives


@dataclass(frozen=True)
class Span:
    """[start, end) in epoch seconds, on the edges of buckets."""

    start: int
    end: int
    buckets: Sequence[Bucket | str]
    rounded_to: Resolution | None  # the coarsest bucket that an edge had to move for

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def bounds(self) -> tuple[int, int] | tuple[None, None]:
        return (None, None) if LIFETIME in self.buckets else (self.start, self.end)


class Timeline:
    """What the store holds at one moment, seen from one time zone."""

    def __init__(self, store: StoreSettings, zone: ZoneInfo, now: float) -> None:
        self.zone = zone
        self.now = int(now // MINUTE_S + 1) * MINUTE_S  # the minute under way is part of "up to now"
        self.oldest = oldest_starts(store, self.now)  # a little ahead, of the workers that drop buckets too
        self.first = min(self.oldest.values())

    def span(self, start: int, end: int) -> Span:
        """The part of the range that is neither in the future nor past retention."""
        if end <= start:
            raise BadQuery("the range ends before it starts")
        if end - start > MAX_RANGE_DAYS * DAY_S:
            raise BadQuery(f"a range may be {MAX_RANGE_DAYS} days long at most")
        if start >= self.now:
            raise BadQuery("the range lies in the future")
        if end <= self.first:
            raise BadQuery(f"counts by time are kept only from {moment(self.first):%Y-%m-%d} on")
        start, end = max(start, self.first), min(end, self.now)
        left, right = self._snap(start), self._snap(end)
        if right <= left:  # shorter than the buckets that are left of it
            left, right = floor(start, self._width(start)), -floor(-end, self._width(start))
        return self._between(left, right, [(start, left), (end, right)])

    def lifetime(self) -> Span:
        """Every post, whatever its date."""
        return Span(0, self.now, [LIFETIME], None)

    def before(self, span: Span) -> Span | None:
        """The period of the same length that ends where this one starts, if all of it is kept."""
        start = span.start - span.length
        if start < self.first or (left := self._snap(start)) >= span.start:
            return None
        return self._between(left, span.start, [(start, left)])

    def choose_step(self, span: Span) -> Step:
        finest = self._width(span.start)
        return next(step for step, s in STEPS_S.items() if s >= finest and span.length <= s * GOOD_POINTS)

    def steps(self, span: Span, step: Step) -> list[tuple[int, Span]]:
        """The span, cut up. Each piece comes with where its step begins on the viewer's calendar."""
        if STEPS_S[step] < self._width(span.start):
            raise BadQuery(f"the start of this range is kept only by the {self._finest(span.start)}")
        if span.length > STEPS_S[step] * MAX_POINTS:
            raise BadQuery(f"that is more than {MAX_POINTS:,} points: take a longer step")
        edges = [(edge, self._snap(edge)) for edge in self._calendar(span, step)]
        pieces, reached = [], span.start
        for first, second in pairwise(edges):
            if (end := min(second[1], span.end)) > reached:
                inner = [edge for edge in (first, second) if span.start < edge[1] < span.end]
                pieces.append((first[0], self._between(reached, end, inner)))
                reached = end
        return pieces

    def _calendar(self, span: Span, step: Step) -> list[int]:
        """Where steps begin, from well before the span to well after it."""
        width = STEPS_S[step]
        if width <= HOUR_S:  # as stored: in India the hours then run from half past to half past
            return list(range(floor(span.start, width), span.end + width, width))
        margin = max(width, 2 * DAY_S)
        day = datetime.fromtimestamp(span.start - margin, self.zone).date()
        if step == "1w":
            day -= timedelta(day.weekday())
        # Sums of local times follow the clock on the wall, so a day may have 23 or 25 hours.
        midnight = datetime.combine(day, time(), self.zone)
        edges = (int((midnight + timedelta(seconds=n * width)).timestamp()) for n in count())
        return list(takewhile(lambda edge: edge <= span.end + 2 * margin, edges))

    def _finest(self, edge: int) -> Resolution:
        # A bucket is of use only if its neighbours are kept too, back to the edge of a wider one.
        if floor(edge, DAY_S) < min(self.oldest["hour"], self.oldest["minute"]):
            return "day"
        return "minute" if floor(edge, HOUR_S) >= self.oldest["minute"] else "hour"

    def _width(self, edge: int) -> int:
        return WIDTHS_S[self._finest(edge)]

    def _snap(self, edge: int) -> int:
        width, local = self._width(edge), datetime.fromtimestamp(edge, self.zone)
        if edge >= self.now:
            return -floor(-edge, width)
        if width == DAY_S and local.time() == time():
            # The UTC day of the same date. The nearest would skip or double a day where the offset passes 12.
            return int(local.replace(tzinfo=UTC).timestamp())
        return floor(edge + width // 2, width)

    def _between(self, start: int, end: int, moves: list[tuple[int, int]]) -> Span:
        buckets, reached = [], start
        while reached < end:
            fitting = [
                resolution
                for resolution, width in WIDTHS_S.items()
                if reached % width == 0 and reached + width <= end
            ]
            kept = [resolution for resolution in fitting if reached >= self.oldest[resolution]]
            buckets.append(Bucket((kept or fitting)[-1], reached))
            reached += WIDTHS_S[buckets[-1].resolution]
        rounded = [self._finest(asked) for asked, given in moves if asked != given]
        return Span(start, end, buckets, coarsest(*rounded))


def coarsest(*resolutions: Resolution | None) -> Resolution | None:
    return max(filter(None, resolutions), key=WIDTHS_S.__getitem__, default=None)


def floor(seconds: int, width: int) -> int:
    return seconds // width * width


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
