"""From a range in the viewer's time zone to the UTC buckets that make it up, and the rest of it.

The archive counts that rest. Where it cannot, an edge is exact only while minute buckets reach back to it.
Further back it moves to an hour, and then to a day, and the answer says so. Nothing is ever estimated.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import count, pairwise, takewhile
from typing import Literal
from zoneinfo import ZoneInfo

from worker.sections import StoreSettings
from worker.store.archive.selection import EVER, join_up
from worker.store.counts import Interval, Parts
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

Step = Literal["1m", "5m", "1h", "6h", "1d", "1w", "1mo", "3mo", "1y"]
STEPS_S: dict[Step, int] = {
    "1m": MINUTE_S,
    "5m": 5 * MINUTE_S,
    "1h": HOUR_S,
    "6h": 6 * HOUR_S,
    "1d": DAY_S,
    "1w": 7 * DAY_S,
    "1mo": 31 * DAY_S,
    "3mo": 92 * DAY_S,
    "1y": 366 * DAY_S,
}
MONTHS: dict[Step, int] = {"1mo": 1, "3mo": 3, "1y": 12}

MAX_POINTS = 1500
GOOD_POINTS = 100  # the most that a step chosen by us gives


@dataclass(frozen=True)
class Span:
    """[start, end) in epoch seconds."""

    start: int
    end: int
    parts: Parts
    rounded_to: Resolution | None = None  # the coarsest bucket that an edge had to move for

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def is_lifetime(self) -> bool:
        return LIFETIME in self.parts.buckets or EVER in self.parts.intervals

    @property
    def interval(self) -> Interval:
        return EVER if self.is_lifetime else (self.start, self.end)


class Timeline:
    """What can be counted at one moment, seen from one time zone.

    With no `store` the archive counts all. It has every post from `archived_since`, and some earlier ones.
    That is None if it cannot be used at all.
    """

    def __init__(
        self, store: StoreSettings | None, zone: ZoneInfo, now: float, archived_since: float | None = None
    ) -> None:
        self.zone = zone
        self.now = int(now // MINUTE_S + 1) * MINUTE_S  # the minute under way is part of "up to now"
        # A little ahead, of the workers that drop buckets too.
        self._oldest = oldest_starts(store, self.now) if store else {}
        self._first_bucket = min(self._oldest.values(), default=math.inf)
        self._archived_since = math.inf if archived_since is None else archived_since
        self._first = int(self._first_bucket) if store and archived_since is None else 1  # 0 is "no date"

    def span(self, start: int, end: int) -> Span:
        """The part of the range that is neither in the future nor past retention."""
        if end <= start:
            raise BadQuery("the range ends before it starts")
        if start >= self.now:
            raise BadQuery("the range lies in the future")
        if end <= self._first:
            raise BadQuery(f"counts by time are kept only from {moment(self._first):%Y-%m-%d} on")
        start, end = max(start, self._first), min(end, self.now)
        left, right = self._snap(start), self._snap(end)
        if right <= left:  # shorter than the buckets that are left of it
            left, right = floor(start, self._width(start)), -floor(-end, self._width(start))
        return self._between(left, right, [(start, left), (end, right)])

    def lifetime(self) -> Span:
        """Every post, whatever its date."""
        return Span(0, self.now, Parts([LIFETIME]) if self._oldest else Parts((), [EVER]))

    def history(self, dates: list[int], step: Step | None) -> Span:
        """Whole days around the dates. It ends with them if they are long past, as in an export."""
        if not dates:
            return self.span(self.now - PRESETS_S["1y"], self.now)
        start, end = floor(min(dates), DAY_S), floor(max(dates), DAY_S) + DAY_S
        end = self.now if self.now - end <= end - start else end
        return self.span(max(start, end - STEPS_S[step or "1y"] * MAX_POINTS), end)

    def before(self, span: Span) -> Span | None:
        """The period of the same length that ends where this one starts, if all of it is kept."""
        start = span.start - span.length
        if start < max(min(self._first_bucket, self._archived_since), 1):
            return None
        left = self._snap(start)
        return self._between(left, span.start, [(start, left)]) if left < span.start else None

    def lead_in(self, span: Span) -> Span | None:
        """Its first tenth, and up to a week before: it has posts if they were collected from its start."""
        with suppress(BadQuery):
            return self.span(span.start - min(span.length, PRESETS_S["7d"]), span.start + span.length // 10)
        return None

    def choose_step(self, span: Span) -> Step:
        finest = self._width(self._roughest(span))
        fitting = (step for step, s in STEPS_S.items() if s >= finest and span.length <= s * GOOD_POINTS)
        return next(fitting, "1y")

    def steps(self, span: Span, step: Step) -> list[tuple[int, Span]]:
        """The span, cut up. Each piece comes with where its step begins on the viewer's calendar."""
        if STEPS_S[step] < self._width(roughest := self._roughest(span)):
            raise BadQuery(f"the start of this range is kept only by the {self._finest(roughest)}")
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
        if width == HOUR_S and self._width(self._roughest(span)) < HOUR_S:
            quarters = range(floor(span.start, width) - 2 * width, span.end + 2 * width, width // 4)
            return [edge for edge in quarters if datetime.fromtimestamp(edge, self.zone).minute < 15]
        if width <= HOUR_S:  # as stored: in India the hours then run from half past to half past
            return list(range(floor(span.start, width), span.end + width, width))
        margin = max(width, 2 * DAY_S)
        day = datetime.fromtimestamp(span.start - margin, self.zone).date()
        if step == "1w":
            day -= timedelta(day.weekday())
        # Sums of local times follow the clock on the wall, so a day may have 23 or 25 hours.
        midnight = datetime.combine(day, time(), self.zone)
        if step in MONTHS:
            months = count(0, MONTHS[step])
            starts = (midnight.replace(day.year + n // 12, n % 12 + 1, 1) for n in months)
        else:
            starts = (midnight + timedelta(seconds=n * width) for n in count())
        edges = (int(start.timestamp()) for start in starts)
        return list(takewhile(lambda edge: edge <= span.end + 2 * margin, edges))

    def _roughest(self, span: Span) -> int:
        """Where in the span an edge may have to move furthest."""
        return int(self._first_bucket) if span.start < self._first_bucket < span.end else span.start

    def _finest(self, edge: int) -> Resolution:
        # A bucket is of use only if its neighbours are kept too, back to the edge of a wider one.
        if floor(edge, DAY_S) < min(self._oldest["hour"], self._oldest["minute"]):
            return "day"
        return "minute" if floor(edge, HOUR_S) >= self._oldest["minute"] else "hour"

    def _width(self, edge: int) -> int:
        """What the edge must be a multiple of."""
        if edge < self._first_bucket:
            return 1
        width = WIDTHS_S[self._finest(edge)]
        return 1 if floor(edge, width) >= self._archived_since else width

    def _snap(self, edge: int) -> int:
        width, local = self._width(edge), datetime.fromtimestamp(edge, self.zone)
        if edge >= self.now:
            return -floor(-edge, width)
        if width == DAY_S and local.time() == time():
            # The UTC day of the same date. The nearest would skip or double a day where the offset passes 12.
            return int(local.replace(tzinfo=UTC).timestamp())
        return floor(edge + width // 2, width)

    def _between(self, start: int, end: int, moves: list[tuple[int, int]]) -> Span:
        buckets, rest, reached = [], [], start
        widths = [(resolution, WIDTHS_S[resolution], oldest) for resolution, oldest in self._oldest.items()]
        while (begun := reached) < end:
            for resolution, width, oldest in reversed(widths):
                if begun % width == 0 and oldest <= begun <= end - width:
                    buckets.append(Bucket(resolution, begun))
                    reached += width
                    break
            else:  # up to where a bucket next begins
                reached = min(
                    [end, *(max(floor(begun, width) + width, oldest) for _, width, oldest in widths)]
                )
                rest.append((begun, reached))
        rounded = [self._finest(asked) for asked, given in moves if asked != given]
        return Span(start, end, Parts(buckets, join_up(rest)), coarsest(*rounded))


def coarsest(*resolutions: Resolution | None) -> Resolution | None:
    return max(filter(None, resolutions), key=WIDTHS_S.__getitem__, default=None)


def floor(seconds: int, width: int) -> int:
    return seconds // width * width


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
