"""The themes of some posts. The same posts give the same themes.

Shapes: N remarks, P posts, M the width of a vector.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from statistics import fmean

import numpy as np
from msgspec import Struct

from absa_nn.ragged import Indices, Vectors, where
from absa_nn.results import NEUTRAL, POLARITIES, Polarity
from worker.analysis.themes.groups import NO_GROUP, Background, group, unit
from worker.analysis.themes.naming import name_of, quotes_of
from worker.analysis.themes.remarks import distinct, remarks_of
from worker.analysis.themes.rises import LEAST_POSTS, find_rises
from worker.records import Record

SMALLEST = 3  # posts
# The vectors know no language apart, so these stand for their like in all.
NO_POINT = (
    "thank you", "thanks for the reply", "hello, good morning", "very good", "great, I love it", "ok",
    "very bad", "the worst, awful", "I recommend it", "never again", "good app", "best company",
    "please help",
)  # fmt: skip
NO_REMARK, NO_THEME = 0.8, 0.62  # the likeness to those: of one remark, and the mean of a group's


class Theme(Struct):
    name: str
    posts: list[str]  # ids, the most typical first
    polarity: dict[Polarity, int]  # of what each post says of it
    net_effect: float  # the net sentiment of all the posts, less that of those outside the theme
    rating_effect: float | None  # the same for the mean rating
    quotes: list[str]
    posts_before: int | None = None  # only for one that rose


class Themes:
    def __init__(
        self, records: Iterable[Record], embed: Callable[[Sequence[str]], Vectors],
        polarity: Polarity | None = None, brands: Collection[str] = (),
    ) -> None:  # fmt: skip
        """With `polarity`, only such remarks count. No theme is about one of `brands` or of the entities."""
        self._posts = posts = distinct(records)
        names = {*brands, *(entity.name for post in posts for entity in post.entities)}
        hide = _hider(names)
        remarks = [
            remark
            for row, post in enumerate(posts)
            for remark in remarks_of(row, post)
            if polarity in (None, remark.polarity)
        ]
        texts = [hide(remark.text) for remark in remarks]
        plain = embed(texts)  # (N, M)
        pointless = (plain @ embed(NO_POINT).T).max(1)  # (N)
        kept = where(plain.any(1) & (pointless < NO_REMARK))
        self._pointless = pointless[kept]
        self._remarks, self._texts = [remarks[row] for row in kept], [texts[row] for row in kept]
        self._owners = np.array([remark.post for remark in self._remarks], np.int64)  # (N)
        self._embed, self._background = embed, Background(plain[kept])
        self._vectors = self._background.remove(plain[kept])

    def largest(self) -> list[Theme]:
        labels = group(self._vectors)
        groups = [where(labels == label) for label in np.unique(labels) if label != NO_GROUP]
        groups.sort(key=lambda rows: -len(set(self._owners[rows])))
        return [theme for theme, _ in self._described(groups, np.ones(len(self._posts), np.bool_), SMALLEST)]

    def risen(self, since: datetime) -> list[Theme]:
        """Those that rose from then on, the strongest first. Every post must have its time."""
        is_recent = np.array(
            [bool(post.created_at and post.created_at >= since) for post in self._posts], bool
        )
        rises = find_rises(self._vectors, self._texts, self._owners, is_recent)
        themes = []
        for theme, rows in self._described(rises, is_recent, LEAST_POSTS):
            theme.posts_before = len(set(self._owners[rows])) - len(theme.posts)
            themes.append(theme)
        return themes

    def _described(
        self, groups: Iterable[Indices], is_shown: np.ndarray, smallest: int
    ) -> Iterator[tuple[Theme, Indices]]:
        """Those that make a point. Only the posts that are shown (P) count."""
        shown = {row: self._posts[row] for row in where(is_shown).tolist()}
        nets = _Mean({row: 100 * (POLARITIES.index(post.polarity) - NEUTRAL) for row, post in shown.items()})
        ratings = _Mean({row: post.rating for row, post in shown.items() if post.rating is not None})
        taken: set[str] = set()
        for whole in groups:
            rows = whole[is_shown[self._owners[whole]]]
            centre = unit(self._vectors[rows].sum(0))
            rows = rows[np.argsort(-self._vectors[rows] @ centre, kind="stable")]
            rows = rows[np.sort(np.unique(self._owners[rows], return_index=True)[1])]  # a post's most typical
            remarks = [self._remarks[row] for row in rows]
            if len(rows) < smallest or self._pointless[rows].mean() > NO_THEME:
                continue
            if fmean(remark.is_vague for remark in remarks) > 0.5:
                continue
            name = name_of([self._texts[row] for row in rows], centre, self._embedded, taken)
            taken.add(name.lower())
            posts, texts = [remark.post for remark in remarks], [remark.text for remark in remarks]
            said = Counter(remark.polarity for remark in remarks)
            theme = Theme(
                name, [self._posts[post].id for post in posts], {each: said[each] for each in POLARITIES},
                round(nets.effect(posts) or 0, 1), (stars := ratings.effect(posts)) and round(stars, 2),
                [texts[row] for row in quotes_of(texts, self._vectors[rows], centre)],
            )  # fmt: skip
            yield theme, whole

    def _embedded(self, phrases: list[str]) -> Vectors:
        return self._background.remove(self._embed(phrases))


class _Mean:
    """Of a figure that some posts have."""

    def __init__(self, by_post: dict[int, float]) -> None:
        self._by_post, self._total = by_post, sum(by_post.values())

    def effect(self, posts: Iterable[int]) -> float | None:
        own = [self._by_post[post] for post in posts if post in self._by_post]
        if len(own) == len(self._by_post):
            return None
        return self._total / len(self._by_post) - (self._total - sum(own)) / (len(self._by_post) - len(own))


def _hider(names: Collection[str]) -> Callable[[str], str]:
    """Takes links, handles and the names out of a text, and leaves a comma so that no phrase runs on."""
    named = (rf"#?(?<![a-z]){re.escape(name)}(?![a-z])" for name in sorted(names, key=len, reverse=True))
    return partial(re.compile("|".join([r"https?://\S+", r"@\w+", *named]), re.IGNORECASE).sub, ",")
