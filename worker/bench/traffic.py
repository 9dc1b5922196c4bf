"""One entity's simulated complaints, in the forms in which the worker reads them.

Shapes: A aspects, S series (the entity, and then its aspects), T minutes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from worker.alerts.detector import BACKGROUND, reading_start
from worker.alerts.index import MOST_PAGES, PLACES_A_PAGE
from worker.alerts.rule import PAST_HOURS, History, Numbers, Window, past_minutes
from worker.alerts.verdict import Complaints
from worker.sections import AlertSettings

ASPECT_SHARES = np.array([0.4, 0.25, 0.15, 0.1, 0.1])
ASPECTS = [None, *"ABCDE"]
DAY = 1440
FIRST, MINUTES = PAST_HOURS * 60, PAST_HOURS * 60 + 30 * DAY  # a month, after its history
WEEKDAYS = (1.2, 1.15, 1.1, 1.1, 1.1, 0.7, 0.65)
REPOSTS = 0.5  # the mean number that come with a post, within its minute
VIRAL_A_DAY = 1 / 7
KEPT = MOST_PAGES * PLACES_A_PAGE


def with_entity(aspects: Numbers) -> Numbers:
    """(A, T) to (S, T)"""
    return np.vstack([aspects.sum(0), aspects])


def end_of(minute: Numbers | int) -> Numbers | float:
    return minute * 60 + 59.999


@dataclass
class Traffic:
    rate: Numbers  # (T) of posts that are no copies
    posts: Numbers  # (A, T)
    reposts: Numbers  # (A, T)
    viral: Numbers  # (A, T) copies of one post of that aspect
    born: int = 0

    @classmethod
    def draw(cls, rate: float, draw: np.random.Generator) -> Self:
        days = np.arange(MINUTES) / DAY + 7 * draw.random()
        shape = (1 + 0.6 * np.sin(2 * np.pi * days)) * np.take(WEEKDAYS, (days + 0.25).astype(int) % 7)
        for deviation, every_days in ((0.2, 1), (0.15, 15 / DAY)):
            knots = np.arange(0, days[-1] + 1, every_days)
            shape *= np.interp(days, knots, draw.lognormal(0, deviation, len(knots)))
        rates, viral = shape * rate / shape.mean(), np.zeros((len(ASPECT_SHARES), MINUTES), np.int64)
        for start in draw.integers(0, MINUTES - DAY, draw.poisson(VIRAL_A_DAY * MINUTES / DAY)):
            copies = 10 ** draw.uniform(1.5, 3.5) + rate * DAY * 10 ** draw.uniform(-1.5, 0)
            lifetime = draw.uniform(5, 120)
            fading = copies / lifetime * np.exp(-np.arange(DAY) / lifetime)
            viral[draw.integers(len(viral)), start : start + DAY] += draw.poisson(fading)
        return cls(rates, *_posts(rates, draw), viral)

    def risen(self, start: int, stop: int, factor: float, draw: np.random.Generator) -> Self:
        posts, reposts = self.posts[:, :stop].copy(), self.reposts[:, :stop].copy()
        more_posts, more_reposts = _posts(self.rate[start:stop] * (factor - 1), draw)
        posts[:, start:] += more_posts
        reposts[:, start:] += more_reposts
        return replace(self, posts=posts, reposts=reposts, viral=self.viral[:, :stop])

    def new(self, born: int, stop: int) -> Self:
        posts, reposts, viral = (each[:, :stop] * (np.arange(stop) >= born) for each in self._kinds)
        return replace(self, posts=posts, reposts=reposts, viral=viral, born=born)

    @property
    def _kinds(self) -> tuple[Numbers, Numbers, Numbers]:
        return self.posts, self.reposts, self.viral

    @cached_property
    def totals(self) -> Numbers:
        """(S, T + 1) of what the buckets count, before each minute."""
        return np.pad(with_entity(self.posts + self.reposts + self.viral).cumsum(1), ((0, 0), (1, 0)))

    def history(self, minute: int, rule: AlertSettings) -> History:
        minutes = minute + 1 - np.arange(past_minutes(rule) + 1)
        hours = np.minimum((minute // 60 + 1 - np.arange(PAST_HOURS + 1)) * 60, minute + 1)
        since = (np.searchsorted(self.totals[0], 1) - 1) * 60
        by_minute, by_hour = (-np.diff(self.totals[:, edges]).astype(float) for edges in (minutes, hours))
        return History(float(end_of(minute)), float(since), by_minute, by_hour)

    @cached_property
    def _cells(self) -> tuple[Numbers, ...]:
        """Each minute, aspect and kind that has posts, how many, and how many of its posts are no copies."""
        counts = np.stack([each.T for each in self._kinds], 2)
        minutes, aspects, kinds = np.nonzero(counts)
        return minutes, aspects, kinds, counts[minutes, aspects, kinds], self.posts[aspects, minutes]

    def complaints(self, minute: int, suspects: Sequence[Window], rule: AlertSettings) -> Complaints:
        """As many as the worker keeps and reads."""
        totals, since = self.totals[0], reading_start(suspects, float(end_of(minute)), rule)
        count = min(totals[minute + 1] - totals[since // 60] + BACKGROUND, KEPT)
        first = np.searchsorted(totals, totals[minute + 1] - count, "right") - 1
        span = slice(*np.searchsorted(self._cells[0], [first, minute + 1]))
        lengths = self._cells[3][span]
        minutes, aspects, kinds, sizes, originals = (each[span].repeat(lengths) for each in self._cells)
        turn = np.arange(len(minutes)) - (lengths.cumsum() - lengths).repeat(lengths)
        # The reposts of a minute and aspect copy its posts in turn.
        copies = np.where(kinds == 2, 0, minutes << 24 | turn % np.maximum(originals, 1)) << 3 | aspects
        dates = minutes * 60 + 60 * turn // sizes
        rows = np.argsort(dates, kind="stable")[-count:]
        whole_since = float(dates[rows[0]]) if count == KEPT else 0
        units = with_entity(aspects[rows] == np.arange(len(ASPECT_SHARES))[:, None]).T
        never = np.zeros(len(rows), bool)
        return Complaints(dates[rows], copies[rows], units, never, never, whole_since)


def _posts(rates: Numbers, draw: np.random.Generator) -> tuple[Numbers, Numbers]:
    posts = draw.poisson(ASPECT_SHARES[:, None] * rates)
    reposts = np.zeros_like(posts)
    reposts[posts > 0] = draw.negative_binomial(posts[posts > 0], 1 / (1 + REPOSTS))
    return posts, reposts
