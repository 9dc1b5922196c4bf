"""What is usual for an entity, and what counts as a jump. The worker and the simulation both use this rule.

Shapes: S series (an entity's negative mentions, and then its aspects), W windows.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from worker.sections import AlertSettings
from worker.store.layout import DAY_S

Numbers = NDArray[Any]

LONGER_MINUTES, LONGER_HOURS = 30, (2, 5, 23)  # the windows besides `window_minutes`
RECENT_WINDOWS = 12  # of the shortest: the time before a window of minutes, which is an hour by default
WARM_UP_WINDOWS = 3  # an entity that has been heard of for less has no baseline yet
PAST_DAYS, ENOUGH_DAYS = 28, 3
PAST_HOURS = (PAST_DAYS + 2) * 24
CAUTION = (4, 1.4, 1.4)  # times `min_ratio`, by the days known: a rise may be a rush that was not seen yet
STRAYS = 2  # mentions on most days. An entity with no more may not have been collected yet
# Added to the complaints and to the other mentions, so that a few of either tell little of their growth.
PRIOR_COMPLAINTS, PRIOR_OTHERS = 3, 1
TRICKLE = 15 / 60  # complaints a minute. Above that, a feed has begun
OTHERS_RISEN = 1.5  # times their baseline
WANDER = 0.02  # the variance of a rate from day to day, over its square
# A longer window has fewer chances of a false alert, so its bar falls with the log of its length. That of
# aspects falls less, since they are many.
EASING, ASPECTS_EASING = 3, 2


class Window(NamedTuple):
    """Buckets, counted back from the one under way."""

    width: int  # of each, in seconds
    first: int
    last: int = 0
    is_calendar: bool = False  # a day of UTC, for posts that have a date and no time

    @property
    def buckets(self) -> int:
        return self.first - self.last + 1

    def start(self, now: float) -> int:
        return (int(now) // self.width - self.first) * self.width

    def minutes(self, now: float) -> float:
        return 1440 if self.is_calendar else (now - self.start(now)) / 60


def rolling_windows(rule: AlertSettings) -> list[Window]:
    minutes = sorted({rule.window_minutes, max(rule.window_minutes, LONGER_MINUTES)})
    return [*(Window(60, each) for each in minutes), *(Window(3600, each) for each in LONGER_HOURS)]


def windows_at(now: float, rule: AlertSettings) -> list[Window]:
    """The shortest first, and at the end today and yesterday."""
    hour = int(now) % DAY_S // 3600
    days = (Window(3600, hour + back, hour + back - 23, is_calendar=True) for back in (0, 24))
    return [*rolling_windows(rule), *days]


def past_minutes(rule: AlertSettings) -> int:
    return 1 + max(rule.window_minutes, LONGER_MINUTES) + RECENT_WINDOWS * rule.window_minutes


class History(NamedTuple):
    """An entity's complaints. The buckets run back from the one under way."""

    now: float
    since: float  # when it was first heard of, at the latest
    minutes: Numbers  # (S, past_minutes)
    hours: Numbers  # (S, PAST_HOURS)
    others: "History | None" = None  # its neutral and positive mentions, as one series

    def counts(self, windows: Sequence[Window]) -> Numbers:
        """(S, W)"""
        tables = {60: self.minutes, 3600: self.hours}
        return np.stack([tables[w.width][:, max(w.last, 0) : w.first + 1].sum(1) for w in windows], 1)

    def known(self, width: int) -> int:
        """How many whole buckets, before the one under way, it had been heard of in."""
        return int(self.now) // width - math.ceil(self.since / width)

    def is_new(self) -> bool:
        """Whether its feed may have only just begun in earnest."""
        days = min(self.known(3600) // 24, 7)
        heard = self.hours[0] + (self.others.hours[0] if self.others else 0)
        return days < 1 or bool(_middle(heard[1 : 1 + 24 * days].reshape(days, 24).sum(1)) <= STRAYS)


class Usual(NamedTuple):
    """By the hours' counts, for the hour under way. Each is (..., W)."""

    whole: Numbers  # the count in a window's finished hours
    rate: Numbers  # a minute, in the rest of it
    dispersion: Numbers  # variance over mean, with the baseline's own doubt. Infinite with no baseline
    caution: Numbers  # times `min_ratio`

    @classmethod
    def of(cls, hours: Numbers, known: int, windows: Sequence[Window]) -> Self:
        totals = np.concatenate([np.zeros((*hours.shape[:-1], 1)), hours.cumsum(-1)], -1)
        known, table = min(known, PAST_HOURS - 1), np.zeros((4, *hours.shape[:-1], len(windows)))

        @cache
        def same_hours(first: int, last: int) -> Numbers:
            days = _past_days(first, known)
            return _by_rhythm(totals[..., days + first + 1] - totals[..., days + last])

        for at, window in enumerate(windows):
            for part, values in zip(table, _usual(totals, same_hours, known, window), strict=True):
                part[..., at] = values
        return cls(*table)

    def expected(self, now: Numbers | float, windows: Sequence[Window]) -> Numbers:
        rest = [now % w.width / 60 + w.first * (w.width == 60) for w in windows]
        counts: Numbers = self.whole + self.rate * np.stack(rest, -1)
        return counts


def _past_days(first: int, known: int) -> Numbers:
    """How many hours ago each day lies whose same hours are known."""
    return np.arange(24, min(24 * PAST_DAYS, known - first) + 1, 24)


def _usual(
    totals: Numbers, same_hours: Callable[[int, int], Numbers], known: int, window: Window
) -> tuple[Any, ...]:
    """`totals` are running sums of the hours."""
    if window.width == 60:  # it may lie in either hour, and the minutes before it have their say too
        caution = CAUTION[-1] if window.first == LONGER_MINUTES and known <= 24 * ENOUGH_DAYS else 1
        return 0, np.maximum(same_hours(0, 0), same_hours(1, 1)) / 60, 1, caution
    if window.is_calendar:
        whole, hourly = same_hours(window.first, window.last), np.zeros(1)
    else:
        whole, hourly = same_hours(window.first, 1), same_hours(0, 0)
    samples = days = len(_past_days(window.first, known))
    if samples < ENOUGH_DAYS:  # so by the stretches of its length before it
        stretches = totals[..., window.first + 1 : max(known, 0) + 2 : window.buckets]
        if (samples := stretches.shape[-1] - 1) < 2:
            return whole, 0, math.inf, 1
        level = typical(np.diff(stretches)) / window.buckets
        whole = np.maximum(whole, level * (window.buckets - (not window.is_calendar)))
        hourly = np.maximum(hourly, level * (not window.is_calendar))
    whole = whole + 1 / samples  # silence does not prove a rate of zero
    return whole, hourly / 60, 1 + 2 / samples + WANDER * whole, CAUTION[days] if days < ENOUGH_DAYS else 1


def typical(counts: Numbers) -> Numbers:
    """The mean of the last axis, in which a past crisis or a viral post counts as a busy time and no more."""
    if not (size := counts.shape[-1]):
        return np.zeros(counts.shape[:-1])
    middle = _middle(counts)[..., None]
    mean: Numbers = np.minimum(counts, 2 * (middle + np.sqrt(middle) + 1)).sum(-1) / size
    return mean


def _middle(counts: Numbers) -> Numbers:
    return np.sort(counts)[..., (counts.shape[-1] - 1) // 2]


def _by_rhythm(days: Numbers) -> Numbers:
    """From the counts of some hours on past days, yesterday first: what they should hold today."""
    week, month = typical(days[..., :7]), typical(days)
    any_day: Numbers = np.maximum(week, month)
    if days.shape[-1] < 14:
        return any_day
    weekday = typical(days[..., 6::7]) * (any_day + 1) / (month + 1)  # with the growth since
    # There are few such days, so they lower the baseline only by what chance cannot explain.
    usual: Numbers = np.clip(any_day, weekday, 1.15 * weekday + np.sqrt(weekday + 1))
    return usual


class Baseline(NamedTuple):
    """Each is (S, W)."""

    by_rhythm: Numbers  # the count that this time of the day and the week usually has
    expected: Numbers  # for a window of minutes: or that the time just before had, if that is more
    dispersion: Numbers
    caution: Numbers

    @classmethod
    def of(cls, history: History, usual: Usual, windows: Sequence[Window], rule: AlertSettings) -> Self:
        by_rhythm, step = usual.expected(history.now, windows), rule.window_minutes
        expected, dispersion = by_rhythm.copy(), usual.dispersion.astype(float)
        for at, window in enumerate(each for each in windows if each.width == 60):
            steps = min((history.known(60) - window.first) // step, RECENT_WINDOWS)
            if steps < min(WARM_UP_WINDOWS * window.first / step, RECENT_WINDOWS):
                dispersion[:, at] = math.inf
                continue
            before = history.minutes[:, window.first + 1 :][:, : steps * step]
            rate = (typical(before.reshape(-1, steps, step).sum(2)) + 1 / steps) / step
            expected[:, at] = np.maximum(by_rhythm[:, at], rate * window.minutes(history.now))
            # A feed may come in batches. Steps between minutes show that, and ignore a trend.
            dispersion[:, at] = np.maximum(np.square(np.diff(before)).sum(1) / (2 * before.sum(1) + 2), 1)
        if history.others and history.is_new():
            dispersion[_grew_with_others(history, history.others, expected, windows, rule)] = math.inf
        return cls(by_rhythm, expected, dispersion, usual.caution)

    def unclumped(self) -> Self:
        return self._replace(dispersion=np.where(np.isinf(self.dispersion), math.inf, 1))


def _grew_with_others(
    history: History, others: History, expected: Numbers, windows: Sequence[Window], rule: AlertSettings
) -> Numbers:
    """(S, W) A feed that starts brings more of all mentions. Trouble brings more complaints above all."""
    usual = Baseline.of(others, Usual.of(others.hours, others.known(3600), windows), windows, rule).expected
    of_others = (others.counts(windows) + PRIOR_OTHERS) / (usual + PRIOR_OTHERS)  # (1, W)
    of_complaints = (history.counts(windows) + PRIOR_COMPLAINTS) / (expected + PRIOR_COMPLAINTS)
    is_trickle = expected[0] < TRICKLE * np.array([each.minutes(history.now) for each in windows])  # (W)
    is_alike: Numbers = (
        is_trickle & (of_others >= OTHERS_RISEN) & (of_complaints < rule.min_ratio * of_others)
    )
    return is_alike


def surprise(counts: Numbers, baseline: Baseline, windows: Sequence[Window], rule: AlertSettings) -> Numbers:
    """(S, ..., W) the square of how many deviations each count lies beyond chance, or 0 if it is no jump."""
    expected = np.maximum(baseline.expected, 1e-9)
    # Poisson's likelihood ratio, which unlike (count - mean) / deviation holds for small counts.
    deviance = 2 * (counts * np.log(np.maximum(counts, 1) / expected) - (counts - expected))
    deviance /= baseline.dispersion
    lengths = np.array([window.buckets * window.width for window in windows])
    easing = np.full((len(counts), *[1] * (counts.ndim - 1)), ASPECTS_EASING)
    easing[0] = EASING
    bars = rule.min_sigmas**2 - easing * np.log(lengths / lengths[0])
    is_jump = (counts >= rule.min_negative) & (counts >= rule.min_ratio * baseline.caution * expected)
    return np.where(is_jump & (deviance >= bars), deviance, 0)
