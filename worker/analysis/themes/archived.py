"""Themes of the posts in the archive."""

import asyncio
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from xxhash import xxh3_128_intdigest

from absa_nn.results import Polarity
from worker.analysis.themes.filtering import ThemeFilter
from worker.analysis.themes.reading import RemarkReader
from worker.analysis.themes.rises import LEAST_POSTS
from worker.analysis.themes.themes import Posts, Theme, Themes
from worker.memory import return_freed_memory
from worker.store.archive.reading import ArchiveReader
from worker.store.archive.selection import EVER, Filter, Scope
from worker.store.counts import Interval

MOST_POSTS = 150_000  # of a range. Of more, a sample is read
# The posts before a range that it is compared with: so many times its own, within these bounds.
BASELINE_TIMES, BASELINE_POSTS = 4, (2000, 30_000)
MOST_ENTITIES, SCREENED_POSTS = 30, 3000  # that are searched for what is new, and of each one's range
AT_ONCE = 2  # searches, each of which takes a core and up to 400 MB
LARGE_SEARCH = 20_000  # posts, after which the memory that it took is given back
KEPT = 100  # results of searches
STEPS = 12  # of a trend

Searched = tuple[int, int, list[Theme], list[Theme]]  # the posts, those before, the largest and the risen


@dataclass
class Found:
    posts: int  # copies count once
    posts_before: int
    before: Interval | None  # from the first of those posts
    one_in: int  # 1, unless the counts are of a sample
    steps: Interval  # what the trends cover
    themes: list[Theme]
    risen: list[Theme]


class ArchiveThemes:
    def __init__(self, reader: ArchiveReader) -> None:
        """From then on, the reader can filter by theme."""
        self._reader, self._remarks = reader, RemarkReader(reader)
        self._searched: dict[object, Searched] = {}  # replaced whole, so it needs no lock
        self._searching = asyncio.Semaphore(AT_ONCE)
        self.filter = ThemeFilter(reader, self._remarks)
        reader.apply_theme = self.filter.apply

    async def of(
        self, entity: str | None, interval: Interval, wanted: Filter, polarity: Polarity | None = None,
        limit: int = 30, tests: int = 1, most_posts: int = MOST_POSTS,
    ) -> Found:  # fmt: skip
        """The themes of an entity or of all posts. Their `rows` are the posts' fingerprints."""

        def find() -> Found:
            scope: Scope = self._reader.spellings.of(entity) if entity else "posts"
            posts, one_in = self._posts(scope, interval, replace(wanted, distinct=False), most_posts)
            dates, earlier = posts["time"][posts["recent"]], posts["time"][~posts["recent"]]
            steps = _extent(dates) if interval == EVER else interval
            before = (int(earlier.min()), interval[0]) if len(earlier) else None
            posts = posts[posts["number"].argsort()]

            def placed(theme: Theme) -> Theme:
                own = posts[posts["number"].searchsorted(theme.rows)]
                trend = np.histogram(own["time"], STEPS, steps)[0].tolist()
                return structs.replace(theme, entity=entity, rows=own["copy"], trend=trend)

            recent, earlier_posts, largest, risen = self._search(scope, posts, polarity, limit, tests)
            return Found(
                recent, earlier_posts, before, one_in, steps, [*map(placed, largest)], [*map(placed, risen)]
            )

        async with self._searching:
            return await self._reader.run(find)

    async def risen_by_entity(
        self, interval: Interval, wanted: Filter, polarity: Polarity | None = None
    ) -> list[Theme]:
        """Of the most mentioned entities, the strongest first. `of` gives each of these too."""
        selection = self._reader.select("mentions", [interval], wanted)
        sql = f"""SELECT entity {selection.all_rows()} GROUP BY entity HAVING count() >= {LEAST_POSTS}
            ORDER BY count() DESC, entity LIMIT {MOST_ENTITIES}"""
        busiest = await self._reader.query(sql, selection) if interval != EVER else []
        entities = dict.fromkeys(self._reader.spellings.of(name)[0] for (name,) in busiest)
        risen = []
        for entity in entities:
            found = await self.of(entity, interval, wanted, polarity, 0, len(entities), SCREENED_POSTS)
            if found.risen and found.one_in > 1:
                found = await self.of(entity, interval, wanted, polarity, 0, len(entities))
            risen += found.risen
        return sorted(risen, key=lambda theme: -(theme.surprise or 0))

    def _search(
        self, scope: Scope, posts: Posts, polarity: Polarity | None, limit: int, tests: int
    ) -> Searched:
        """A post's number changes with its labels, so the same numbers give the same themes."""
        key = xxh3_128_intdigest(posts.tobytes()), polarity, limit, tests
        if not (found := self._searched.get(key)):
            themes = Themes(posts, self._remarks.read(scope, posts), polarity, as_rules=True)
            found = (
                themes.posts,
                themes.posts_before,
                themes.largest(limit) if limit else [],
                themes.risen(tests),
            )
            self._searched = dict([*self._searched.items(), (key, found)][-KEPT:])
            if len(posts) > LARGE_SEARCH:
                del themes
                return_freed_memory()
        return found

    def _posts(self, scope: Scope, interval: Interval, wanted: Filter, most: int) -> tuple[Posts, int]:
        """Those of the range, and the latest before it."""
        one_in, posts = 1, self._remarks.posts(scope, interval, wanted, 1, most + 1)
        if len(posts) > most:
            one_in = self._remarks.count(scope, interval, wanted) // (most + 1) + 1
            posts = self._remarks.posts(scope, interval, wanted, one_in)
        posts["recent"] = True
        if interval[0] > 1 and len(posts):
            count = int(np.clip(BASELINE_TIMES * len(posts), *BASELINE_POSTS))
            earlier = self._remarks.posts(scope, (1, interval[0]), wanted, one_in, count, latest=True)
            posts = np.r_[posts, earlier]
        return posts, one_in


def _extent(dates: NDArray[np.int64]) -> Interval:
    known = dates[dates > 0]
    return (int(known.min()), int(known.max()) + 1) if len(known) else (1, 2)
