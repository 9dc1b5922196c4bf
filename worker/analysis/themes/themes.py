"""The themes of some posts. The same posts give the same themes, in any order.

Shapes: P posts, F families of copies, N remarks, S of them that are searched for themes.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from absa_nn.meanings import bundled, unit
from absa_nn.ragged import Indices, Vectors, where
from absa_nn.results import Polarity
from worker.analysis.themes.groups import NO_GROUP, Background, blocks, evenly, group, merged
from worker.analysis.themes.naming import READ, TELLING, name_of, quotes_of
from worker.analysis.themes.remarks import SIGNS, UNIT, Remarks, Watched, read_remarks
from worker.analysis.themes.rises import LEAST_POSTS, find_rises
from worker.analysis.themes.rules import Fitter, Matcher
from worker.records import Record
from worker.store.words import fingerprint, fold

SMALLEST = 3  # posts
OWN_WORD = 0.3  # the least share of a word's uses that a theme has, if that word is all its name says
RISE_OF_A_RULE = 1.5  # times its earlier share
NO_THEME = 0.62  # the mean of a group's `pointless`
BACKGROUND_REMARKS = 30_000  # at most

# `number` is what a post's remarks know it by. `copy` is the same for its copies. No rating is NaN.
POST = np.dtype(
    [("number", "<u8"), ("copy", "<u8"), ("time", "<i8"), ("sign", "i1"), ("rating", "<f8"), ("recent", "?")]
)
Posts = NDArray[np.void]


class Quote(Struct):
    text: str
    key: str  # of its post


class Theme(Struct):
    name: str
    id: str  # its rule, if one was asked for
    posts: int
    posts_before: int
    share: float  # of the posts, in percent
    share_before: float | None
    polarity: dict[Polarity, int]  # of what each post says of it
    net_effect: float  # the net sentiment of all the posts, less that of those outside the theme
    rating_effect: float | None  # the same for the mean rating
    quotes: list[Quote]
    rows: Any  # an array of its posts, the most typical first: their numbers
    rows_before: Any  # likewise, of the time before
    surprise: float | None = None  # of one that rose: the log of the odds by which it beats chance
    entity: str | None = None
    trend: list[int] = []  # its posts in equal steps of the range


class Themes:
    def __init__(
        self, posts: Posts, remarks: Remarks, polarity: Polarity | None = None, as_rules: bool = False
    ) -> None:
        """Themes are of the recent posts, and the rest are the time before. With `polarity`, only such
        remarks count. With `as_rules`, a theme is a rule, and has the posts that match it."""
        self._sign = SIGNS[polarity] if polarity else None
        self._as_rules = as_rules
        # By fingerprint, so that the first so many are a fair sample, which a new post hardly changes.
        self._posts = posts = posts[
            np.lexsort([posts[name] for name in ("number", "time", "recent", "copy")])
        ]
        is_first = np.ones(len(posts), np.bool_)
        is_first[1:] = posts[["copy", "recent"]][1:] != posts[["copy", "recent"]][:-1]
        self._firsts = posts[is_first]  # (F)
        self._is_recent = np.ascontiguousarray(self._firsts["recent"])
        self.posts, self.posts_before = int(self._is_recent.sum()), int((~self._is_recent).sum())

        by_number = posts["number"].argsort()
        owners = by_number[posts["number"].searchsorted(remarks.posts, sorter=by_number)]
        rows = owners.argsort(kind="stable")
        rows = rows if self._sign is None else rows[remarks.signs[rows] == self._sign]
        self._remarks, families = remarks[rows], (is_first.cumsum() - 1)[owners[rows]]
        self._families: Indices = families  # (N)
        # Of a family's posts, the first that has remarks stands for it.
        keys = self._remarks.keys
        self._searched = where(keys == keys[families.searchsorted(families)])  # (S)
        sample = self._searched[evenly(len(self._searched), BACKGROUND_REMARKS)]
        self._background = Background(self._directions(sample))
        self._vectors = np.empty(self._remarks.vectors.shape, np.float32)  # (N, M) less the background
        for block in blocks(len(keys), remarks.vectors.shape[-1]):
            self._vectors[block] = self._background.remove(self._directions(block))

    def largest(self, limit: int | None = None) -> list[Theme]:
        rows = self._searched[self._is_recent[self._families[self._searched]]]
        rows = rows[~self._remarks.is_aside[rows]]
        labels = merged(group(self._vectors[rows]), self._directions(rows))
        groups = [
            rows[labels == label] for label in where(np.bincount(labels[labels != NO_GROUP]) >= SMALLEST)
        ]
        groups.sort(key=lambda rows: -np.count_nonzero(np.diff(self._families[rows])))
        themes = self._described(groups, rows, False, limit)
        return sorted(themes.values(), key=lambda theme: -theme.posts)

    def risen(self, tests: int = 1) -> list[Theme]:
        """The strongest first. `tests` is how many such searches share the false alarms."""
        rows = self._searched
        rises = find_rises(
            self._vectors[rows], self._remarks.tokens[rows], self._families[rows], self._is_recent, tests
        )
        themes = self._described([rows[own] for own, _ in rises], rows, True, None)
        for at, theme in themes.items():
            theme.surprise = round(rises[at][1], 1)
        # A rule may take in more earlier posts than its group had.
        return [each for each in themes.values() if each.share > RISE_OF_A_RULE * (each.share_before or 0)]

    def _directions(self, rows: Indices | slice) -> Vectors:
        """The remarks' own vectors, at a length of 1."""
        return np.divide(self._remarks.vectors[rows], UNIT, dtype=np.float32)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._remarks)

    def _described(
        self, groups: Iterable[Indices], among: Indices, have_risen: bool, limit: int | None
    ) -> dict[int, Theme]:
        """Those of the groups that make a point, by their index."""
        themes: dict[int, Theme] = {}
        fitter, smallest = None, LEAST_POSTS if have_risen else SMALLEST
        for at, rows in enumerate(groups):
            if len(themes) == limit:
                break
            if self._remarks.pointless[rows].mean() > NO_THEME or self._remarks.is_vague[rows].mean() > 0.5:
                continue
            rule = None
            if self._as_rules and len(rows) >= smallest:
                fitter = fitter or Fitter(self._directions(among), self._remarks.tokens[among], self._sign)
                rows = self._matcher.rows(rule := fitter.fit(among.searchsorted(rows)))
            families = self._families[rows]  # in order
            families = families[np.diff(families, prepend=-1) > 0]
            if self._is_recent[families].sum() >= smallest:
                taken = {theme.name.lower() for theme in themes.values()}
                theme = self._theme(rows, rule.id if rule else "", self._firsts[families], taken)
                if have_risen or not self._is_commonplace(theme.name, rows):
                    themes[at] = theme
        return themes

    def _is_commonplace(self, name: str, rows: Indices) -> bool:
        """Whether its remarks share just a word, such as "bank", that is mostly used elsewhere."""
        tokens = bundled().tokens([name]).indices
        telling = tokens[bundled().weights[tokens] >= TELLING]
        if len(telling) != 1:
            return False if len(telling) else len(tokens) <= 2
        having = self._matcher.having(telling[0])
        having = having[self._is_recent[self._families[having]] & ~self._remarks.is_aside[having]]
        return bool(np.isin(having, rows).sum() < OWN_WORD * len(having))

    def _theme(self, rows: Indices, rule: str, in_both: Posts, taken: set[str]) -> Theme:
        rows = rows[self._is_recent[self._families[rows]]]
        vectors = self._vectors[rows]
        centre = unit(vectors.sum(0))
        order = np.argsort(vectors @ -centre, kind="stable")
        order = order[np.sort(np.unique(self._families[rows[order]], return_index=True)[1])]  # one a post
        rows, remarks = rows[order], self._remarks
        own, before = self._firsts[self._families[rows]], len(in_both) - len(rows)
        name = name_of(remarks.plain[rows[:READ]], centre, self._embedded, taken)
        quoted = rows[quotes_of(remarks.texts[rows[:READ]], vectors[order[:READ]], centre)]
        stars = self._effect(own, "rating")
        return Theme(
            name, rule, len(rows), before, round(100 * len(rows) / self.posts, 2),
            round(100 * before / self.posts_before, 2) if self.posts_before else None,
            {polarity: int((remarks.signs[rows] == sign).sum()) for polarity, sign in SIGNS.items()},
            round(100 * (self._effect(own, "sign") or 0), 1), stars and round(stars, 2),
            [Quote(remarks.texts[row], remarks.keys[row]) for row in quoted], own["number"],
            in_both["number"][~in_both["recent"]],
        )  # fmt: skip

    def _embedded(self, phrases: list[str]) -> Vectors:
        return self._background.remove(bundled().vectors(phrases))

    @cached_property
    def _totals(self) -> dict[str, tuple[float, int]]:
        return {figure: _total(self._firsts[figure][self._is_recent]) for figure in ("sign", "rating")}

    def _effect(self, own: Posts, figure: str) -> float | None:
        """The figure's mean, less its mean without these posts."""
        (total, count), (own_total, own_count) = self._totals[figure], _total(own[figure])
        return total / count - (total - own_total) / (count - own_count) if count > own_count else None


def _total(values: NDArray[Any]) -> tuple[float, int]:
    return float(np.nansum(values)), int((~np.isnan(values)).sum())


def themes_of(
    records: Sequence[Record], polarity: Polarity | None = None, since: datetime | None = None,
    watched: Watched | None = None, tests: int = 1,
) -> list[Theme]:  # fmt: skip
    """With `since`, those that rose from then on. Their `rows` are indices of the records."""

    def post(number: int, record: Record) -> tuple[Any, ...]:
        time, rating = record.created_at, np.nan if record.rating is None else record.rating
        copy = fingerprint(fold(record.text), record.id, bool(record.repost))
        is_recent = not since or bool(time and time >= since)
        return number, copy, int(time.timestamp()) if time else 0, SIGNS[record.polarity], rating, is_recent

    posts = np.array([post(*each) for each in enumerate(records)], POST)
    said = ((number, record.id, record.text, record, "") for number, record in enumerate(records))
    themes = Themes(posts, read_remarks(said, watched or {}), polarity)
    return themes.risen(tests) if since else themes.largest()
