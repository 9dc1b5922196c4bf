from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worker.sections import StoreSettings
from worker.store.layout import WIDTHS_S, oldest_starts
from worker.web.errors import BadQuery
from worker.web.timeline import PRESETS_S, Timeline

HOUR, DAY = 3600, 86_400
ZONES = [
    "UTC",
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Pacific/Auckland",
    "America/Havana",
]


def at(text, zone="UTC"):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())


def days(zone, now, first, last):
    timeline = Timeline(StoreSettings(), ZoneInfo(zone), at(now))
    return [piece for _, piece in timeline.steps(timeline.span(at(first, zone), at(last, zone)), "1d")]


@pytest.mark.parametrize(
    ("now", "first", "last", "hours"),
    [
        ("2027-03-20", "2027-03-13", "2027-03-16", [24, 23, 24]),
        ("2026-11-10", "2026-10-31", "2026-11-03", [24, 25, 24]),
    ],
)
def test_days_follow_daylight_saving(now, first, last, hours):
    pieces = days("America/New_York", now, first, last)
    assert [piece.length / HOUR for piece in pieces] == hours
    assert pieces[0].start == at(first, "America/New_York")
    assert not any(piece.rounded_to for piece in pieces)


def test_a_half_hour_zone_is_exact_while_minutes_are_kept_and_then_says_that_it_rounds():
    older, _, yesterday = days("Asia/Kolkata", "2027-01-10T06:00", "2027-01-07", "2027-01-10")
    assert (yesterday.start, yesterday.end) == (at("2027-01-08T18:30"), at("2027-01-09T18:30"))
    assert yesterday.rounded_to is None
    assert (older.start, older.rounded_to) == (at("2027-01-06T19:00"), "hour")


def test_old_days_are_the_utc_days_of_the_same_dates_even_where_the_offset_passes_twelve_hours():
    pieces = days("Pacific/Auckland", "2027-01-10", "2026-09-25", "2026-09-30")
    assert [piece.start for piece in pieces] == [at(f"2026-09-{day}") for day in range(25, 30)]
    assert {piece.rounded_to for piece in pieces} == {"day"}


def test_weeks_begin_on_the_viewers_monday():
    zone = ZoneInfo("Europe/Madrid")
    timeline = Timeline(StoreSettings(), zone, at("2027-04-10"))
    weeks = timeline.steps(timeline.span(timeline.now - 28 * DAY, timeline.now), "1w")
    assert {f"{datetime.fromtimestamp(week.start, zone):%a %H:%M}" for _, week in weeks[1:]} == {"Mon 00:00"}


def test_nothing_is_compared_with_a_period_that_is_kept_only_in_part():
    timeline = Timeline(StoreSettings(day_buckets_days=100), ZoneInfo("UTC"), at("2027-01-10"))
    assert timeline.before(timeline.span(timeline.now - 90 * DAY, timeline.now)) is None
    with pytest.raises(BadQuery, match="kept only from 2026-10-02"):
        timeline.span(at("2026-01-01"), at("2026-02-01"))


@settings(max_examples=400)
@given(
    zone=st.sampled_from(ZONES),
    now=st.integers(at("2026-01-01"), at("2028-01-01")),
    back=st.one_of(st.just(0), st.integers(0, 3 * DAY), st.integers(0, 60 * DAY)),
    length=st.one_of(st.sampled_from(list(PRESETS_S.values())), st.integers(1, 400 * DAY)),
    minutes=st.sampled_from([2, 0.001, 50]),
    hours=st.sampled_from([35, 0.5, 400]),
)
def test_steps_tile_the_range_with_buckets_that_are_kept(zone, now, back, length, minutes, hours):
    store = StoreSettings(minute_buckets_days=minutes, hour_buckets_days=hours)
    timeline = Timeline(store, ZoneInfo(zone), now)
    start, end = timeline.now - back - length, timeline.now - back
    span = timeline.span(start, end)
    steps = [piece for _, piece in timeline.steps(span, timeline.choose_step(span))]
    before = timeline.before(span)

    assert span.rounded_to or (span.start, span.end) == (start, end)
    assert abs(span.start - start) <= DAY and abs(span.end - end) <= DAY
    assert back or span.end > now
    assert [piece.start for piece in steps] + [span.end] == [span.start] + [piece.end for piece in steps]
    assert before is None or before.end == span.start
    oldest = oldest_starts(store, now)
    for each in filter(None, [span, before, *steps]):
        edges = [bucket.start for bucket in each.parts.buckets] + [each.end]
        assert edges[0] == each.start
        assert [b - a for a, b in pairwise(edges)] == [
            WIDTHS_S[bucket.resolution] for bucket in each.parts.buckets
        ]
        assert all(
            b.start >= oldest[b.resolution] and b.start % WIDTHS_S[b.resolution] == 0
            for b in each.parts.buckets
        )
