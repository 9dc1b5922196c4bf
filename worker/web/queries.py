"""The queries behind the API's routes."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Self, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
from fastapi import HTTPException

from absa_nn import AbsaError
from worker.alerts.store import AlertStore
from worker.settings import Settings
from worker.store.archive.counts import ArchiveCounts, Complaints, Voices
from worker.store.archive.database import Archive
from worker.store.archive.listing import Position
from worker.store.archive.lookup import by_keys
from worker.store.archive.overflow import Overflow, as_archived
from worker.store.archive.progress import Coverage, coverage
from worker.store.archive.reading import ArchiveReader, Stopped
from worker.store.archive.selection import EVER, Filter, Scope
from worker.store.buckets import Table
from worker.store.cache import Totals
from worker.store.connection import Unavailable, cancel_all
from worker.store.counts import Counts, Interval, Parts, RedisCounts, Sum, group_of
from worker.store.layout import LIFETIME, SIGNS, Resolution
from worker.store.reader import Reader
from worker.store.spellings import Merged, Spellings
from worker.web import parameters, schemas
from worker.web.causes import Causes
from worker.web.errors import BadQuery, for_viewers
from worker.web.measures import compare, figures, rank, rank_lifetime, sentiment
from worker.web.timeline import Span, Timeline, coarsest, moment

Result = TypeVar("Result")

RARELY_NONE = 3  # where so many mentions are expected, chance gives none 5% of the time
COVERAGE_WAIT_S = 3  # an archive's server that hangs must not take the unfiltered views with it
SPELLINGS_WAIT_S = 1  # nor a Redis that hangs the filtered ones
SPELLINGS_S_A_NAME, SPELLINGS_MAX_S = 0.002, 60  # how old they may be, since finding them reads every name
NO_OVERFLOW = "Without the archive, ranges of time lack the entities past store.live_entities"


class Periods(NamedTuple):
    now: Span
    before: Span | None
    lead_in: Span | None = None

    @classmethod
    def of(cls, timeline: Timeline, span: Span) -> Self:
        before = timeline.before(span)
        return cls(span, before, before and timeline.lead_in(before))

    @property
    def ranges(self) -> list[Parts]:
        return [self.now.parts, self.before.parts if self.before else Parts()]

    @property
    def with_lead_in(self) -> list[Parts]:
        return [*self.ranges, self.lead_in.parts if self.lead_in else Parts()]

    def is_partial(self, counts: Table) -> Any:
        """Whether mentions begin only within the period before. `counts` is (with_lead_in, ..., polarity)."""
        share = self.lead_in.length / self.before.length if self.before and self.lead_in else 0
        return (counts[2].sum(axis=-1) == 0) & (counts[1].sum(axis=-1) * share >= RARELY_NONE)

    def compare(self, counts: Table) -> dict[str, Any]:
        """Rounding may leave the two periods of unequal length, which is no change in volume."""
        length_ratio = self.now.length / self.before.length if self.before else None
        return compare(counts[0], counts[1], length_ratio, bool(self.is_partial(counts)))

    def earlier(self, counts: Table) -> schemas.Sentiment | None:
        return sentiment(counts[1]) if self.before else None

    def describe(self, *rounded: Resolution | None) -> schemas.Range:
        now, before, _ = self
        return schemas.Range(
            start=moment(now.start),
            end=moment(now.end),
            rounded_to=coarsest(now.rounded_to, *rounded),
            previous=schemas.Period(start=moment(before.start), end=moment(before.end)) if before else None,
        )


@dataclass
class View:
    """Where one request's counts come from, and what its answer must say of them."""

    timeline: Timeline
    counts: Counts
    archive: ArchiveCounts
    coverage: Coverage
    uses_redis: bool
    spellings: Spellings
    notes: list[str] = field(default_factory=list)
    has_overflow: bool = False  # for some entities, the archive stands in for buckets too

    def note(self, ranges: Sequence[Parts]) -> None:
        ranges = as_archived(ranges) if self.has_overflow else ranges
        if starts := [start for each in ranges for start, _ in each.intervals]:
            self.notes += self.coverage.notes(min(starts))

    async def extra(self, figure: Awaitable[Result]) -> Result | None:
        """A figure that only the archive has, and that is not worth failing the rest for."""
        try:
            return await figure
        except AbsaError as error:
            reason = error if isinstance(error, Stopped) else for_viewers(error)
            self.notes.append(f"Some figures are missing: {reason}")
            return None

    async def voices(self, entity: str, periods: Periods, mentions: Table) -> Voices | None:
        """None unless the archive has both periods."""
        now, before, _ = periods
        posts = mentions.sum(axis=1).tolist()
        if before and all(posts) and not self.coverage.notes(before.start):
            with suppress(AbsaError):
                return await self.archive.voices(
                    self.spellings.of(entity), now.interval, before.interval, posts
                )
        return None

    async def complaints(self, entities: Sequence[str], interval: Interval) -> dict[str, Complaints]:
        found = await self.archive.complaints(self.spellings.of(*entities), interval)
        own = {entity: [found[name] for name in self.spellings.of(entity)] for entity in entities}
        return {
            name: Complaints(*(reduce(add, part) for part in zip(*own[name], strict=True))) for name in own
        }

    def scope(self, entities: Scope) -> Scope:
        return entities if isinstance(entities, str) else self.spellings.of(*entities)


class Queries:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self.settings = settings
        self.reader = Reader(settings)
        self.archive = ArchiveReader(archive)
        self._redis = RedisCounts(self.reader, settings.serve.cache_mb * 2**20)
        self._alerts = AlertStore(self.reader.store)
        self._learning: asyncio.Task[None] | None = None
        self._learning_since = self._learn_again_at = 0.0

    async def learn_spellings(self) -> None:
        """Before a request. While Redis is away, the last ones hold."""

        async def learn() -> None:
            with suppress(AbsaError):
                lifetime = await self._redis.totals([Parts([LIFETIME])])
                volumes = lifetime.counts.sum(axis=(0, 2)).tolist()
                self.archive.spellings = Spellings(zip(lifetime.cells.names, volumes, strict=False))
                lasting = min(len(lifetime.cells.names) * SPELLINGS_S_A_NAME, SPELLINGS_MAX_S)
                self._learn_again_at = time.monotonic() + lasting

        if (now := time.monotonic()) >= self._learn_again_at:
            if not self._learning or self._learning.done():
                self._learning, self._learning_since = asyncio.create_task(learn()), now
            await asyncio.wait(
                [self._learning], timeout=max(self._learning_since + SPELLINGS_WAIT_S - now, 0)
            )

    async def aclose(self) -> None:
        await cancel_all([self._learning] if self._learning else [])
        await self.reader.aclose()
        await asyncio.to_thread(self.archive.close)

    async def coverage(self) -> Coverage:
        try:
            held = await asyncio.wait_for(self.archive.run(coverage, self.archive.archive), COVERAGE_WAIT_S)
        except TimeoutError:
            return Coverage(None, "it does not answer", None, "")
        return held._replace(problem=held.problem and for_viewers(held.problem))

    async def entities(self, query: parameters.EntitiesQuery) -> tuple[list[Any], int, dict[str, Any]]:
        """A page of the lifetime totals, how many entities there are, and any doubts."""
        page, view = slice(query.offset, query.offset + query.limit), await self._view(query.filter, "UTC")
        ranges = [view.timeline.lifetime().parts]
        if query.entity:
            names = [query.entity] if (await view.counts.mentions([query.entity], ranges)).any() else []
        else:
            totals = await view.counts.totals(ranges)
            names = [totals.cells.names[row] for row in rank_lifetime(totals).tolist()]
        [mentions], aspects = await asyncio.gather(
            view.counts.mentions(names[page], ranges), view.counts.aspects(names[page], ranges, None)
        )
        items = [
            {
                "entity": name,
                "mentions": by_polarity(counts),
                "aspects": {label: by_polarity(each[0]) for label, each in sorted(aspects[name].items())},
            }
            for name, counts in zip(names[page], mentions, strict=True)
        ]
        view.note(ranges)
        return items, len(names), await self._doubts(view)

    async def overview(self, query: parameters.RankingQuery, limit: int) -> schemas.Overview:
        view, periods = await self._periods(query)
        # A search also finds entities that have been quiet in both periods.
        ever = view.timeline.lifetime().parts if query.q.strip() else Parts()
        totals = await view.counts.totals([*periods.with_lead_in, ever])
        ranked = Totals(totals.cells, totals.counts[[0, 1, 3]])
        rows, everyone = rank(ranked, query, periods.is_partial(totals.counts)), totals.counts.sum(axis=1)
        volumes, all_mentions = totals.counts[0].sum(axis=1), int(everyone[0].sum())
        entities = [
            schemas.Ranked(
                entity=totals.cells.names[row],
                share=round(100 * int(volumes[row]) / all_mentions, 2) if all_mentions else None,
                **periods.compare(totals.counts[:, row]),
            )
            for row in rows[query.offset : query.offset + limit]
        ]
        return schemas.Overview(
            **await self._range_fields(view, periods),
            **periods.compare(everyone),
            active=int(np.count_nonzero(volumes)),
            matches=len(rows),
            entities=entities,
        )

    async def summary(self, query: parameters.SummaryQuery) -> schemas.Summary:
        (view, periods), entity = await self._periods(query), query.entity
        counted, aspects, unread = await asyncio.gather(
            view.counts.mentions([entity], periods.with_lead_in),
            view.counts.aspects([entity], periods.ranges, None),
            view.extra(view.archive.unread(view.scope([entity]), periods.now.interval)),
        )
        mentions, labels = counted[:2, 0], in_use(aspects[entity])
        if not mentions.any() and not await self._is_known(view, entity):
            raise HTTPException(404, "no post has mentioned this entity")
        whole = sum(labels.values(), np.zeros_like(mentions))
        causes = Causes(labels, mentions, await view.voices(entity, periods, mentions))

        def describe(aspect: str, own: frozenset[str]) -> dict[str, Any]:
            counts = sum((labels[label] for label in own), np.zeros_like(whole))
            return {
                "aspect": aspect,
                "opinions": sentiment(counts[0]),
                "previous": periods.earlier(counts),
                "contribution": causes.contribution(own),
                "explains": causes.explains(own),
            }

        def with_parts(group: str) -> schemas.AspectGroup:
            own = [label for label in labels if group_of(label) == group]
            parts = [schemas.AspectSummary(**describe(label, frozenset([label]))) for label in own]
            return schemas.AspectGroup(**describe(group, frozenset(own)), parts=parts)

        return schemas.Summary(
            **await self._range_fields(view, periods),
            **periods.compare(counted[:, 0]),
            entity=entity,
            unread=unread,
            opinions=sentiment(whole[0]),
            previous_opinions=periods.earlier(whole),
            aspects=list(map(with_parts, roll_up(labels))),
            cause=causes.leading(),
        )

    async def comparison(self, query: parameters.CompareQuery) -> schemas.Comparison:
        (view, periods), entities = await self._periods(query), list(dict.fromkeys(query.entity))
        mentions, aspects, complaints = await asyncio.gather(
            view.counts.mentions(entities, periods.with_lead_in),
            view.counts.aspects(entities, [periods.now.parts], None),
            view.extra(view.complaints(entities, periods.now.interval)),
        )
        view.note([Parts((), [periods.now.interval] if complaints else [])])
        columns = []
        for row, entity in enumerate(entities):
            labels = in_use(aspects[entity])
            columns.append(
                schemas.Column(
                    entity=entity,
                    **periods.compare(mentions[:, row]),
                    aspects={label: sentiment(counts[0]) for label, counts in labels.items()},
                    groups={group: sentiment(counts[0]) for group, counts in roll_up(labels).items()},
                    complaints=shares(complaints[entity]) if complaints else None,
                )
            )
        return schemas.Comparison(**await self._range_fields(view, periods), entities=columns)

    async def series(self, query: parameters.SeriesQuery) -> schemas.Series:
        entities = list(dict.fromkeys(query.entity))
        view = await self._view(query.filter, query.tz, by_redis=bool(entities), as_one=True)
        timeline, span = view.timeline, query.span(view.timeline)
        if span.is_lifetime:
            span = timeline.history(await self._dates(view, entities), query.step)
        step = query.step or timeline.choose_step(span)
        pieces = timeline.steps(span, step)
        ranges = [piece.parts for _, piece in pieces]
        if not entities:
            counts = await view.archive.posts(ranges, query.aspect)
        elif query.aspect:
            aspects = await view.counts.aspects(entities, ranges, query.aspect)
            nothing = np.zeros((len(pieces), 3), np.int64)
            counts = np.stack([sum(aspects[entity].values(), nothing) for entity in entities], axis=1)
        else:
            counts = await view.counts.mentions(entities, ranges)
        view.note(ranges)
        names: list[str | None] = [*entities] or [None]
        points = []
        for (begins, piece), row in zip(pieces, counts, strict=True):
            time, start, end = map(moment, (begins, piece.start, piece.end))
            points += [
                schemas.Point(entity=entity, time=time, start=start, end=end, **figures(each))
                for entity, each in zip(names, row, strict=True)
            ]
        fields = await self._range_fields(
            view, Periods(span, None), *(piece.rounded_to for _, piece in pieces)
        )
        return schemas.Series(**fields, step=step, points=points)

    async def search(self, query: parameters.ScopedQuery) -> schemas.Found:
        entity = query.entity
        view, periods = await self._periods(query, by_redis=bool(entity))
        ranges = periods.with_lead_in
        counts, unread = await asyncio.gather(
            view.counts.mentions([entity], ranges) if entity else view.archive.posts(ranges),
            view.extra(view.archive.unread(view.scope(query.scope), periods.now.interval)),
        )
        fields = await self._range_fields(view, periods)
        return schemas.Found(**fields, **periods.compare(counts[:, 0]), entity=entity, unread=unread)

    async def breakdown(self, query: parameters.BreakdownQuery) -> schemas.Breakdown:
        view, (span, *_) = await self._periods(query, by_redis=False)
        found, distinct = await view.archive.breakdown(
            view.scope(query.scope), span.interval, query.by, query.aspect, query.limit
        )
        rows = [schemas.BreakdownRow(value=value, mentions=sentiment(each)) for value, each in found.items()]
        fields = await self._range_fields(view, Periods(span, None))
        return schemas.Breakdown(**fields, by=query.by, distinct=distinct, rows=rows)

    async def filters(self, query: parameters.FiltersQuery) -> schemas.Filters:
        view, (span, *_) = await self._periods(query, by_redis=False)
        posts, unread, found = await view.archive.fields(
            view.scope(query.entity or "posts"), span.interval, query.limit
        )
        offered = [
            schemas.FilterField(
                name=name,
                distinct=distinct,
                values=[schemas.Value(value=value, posts=count) for value, count in values],
            )
            for name, distinct, values in found
        ]
        fields = await self._range_fields(view, Periods(span, None))
        return schemas.Filters(**fields, posts=posts, unread=unread, fields=offered)

    async def posts(self, query: parameters.PostsQuery) -> schemas.Posts:
        listing = query.listing(self.archive)
        with cursor_checked():
            after = Position.from_cursor(query.cursor) if query.cursor is not None else None
        (items, following), held = await asyncio.gather(listing.page(query.limit, after), self.coverage())
        return schemas.Posts(
            enabled=self.settings.text_days > 0,
            max_days=self.settings.text_days,
            notes=held.notes(listing.interval[0]),
            items=items,
            next=following.to_cursor() if following else None,
        )

    async def alerts(self, query: parameters.AlertsQuery) -> schemas.Page:
        start, end = query.exact_span("all").interval
        with cursor_checked():
            page = await self._alerts.find(query.entity, start, end, query.limit, query.cursor)
        posts = {}
        if keys := [key for alert in page.items for key in alert["examples"]]:
            with suppress(Unavailable):  # the alerts are worth showing without them
                posts = await self.archive.run(by_keys, self.archive.archive, keys)
        for alert in page.items:
            alert["examples"] = [posts[key] for key in alert["examples"] if posts.get(key, {}).get("text")]
        return schemas.Page(enabled=self.settings.alerts.enabled, items=page.items, next=page.next)

    async def _view(self, wanted: Filter, zone: str, by_redis: bool = True, as_one: bool = False) -> View:
        """With no filter, Redis counts the whole buckets: it is quicker, and may reach further back."""
        held, archive = await self.coverage(), ArchiveCounts(self.archive, wanted, as_one)
        since: float | None = held.complete_since or 0
        counts: Counts = archive
        if by_redis := by_redis and not wanted:
            counts = Sum(self._redis, archive)
            if not held.version:  # it cannot be read
                counts, since = self._redis, None
            elif held.problem or held.behind != 0:
                since = math.inf
        timeline = Timeline(self.settings.store if by_redis else None, ZoneInfo(zone), time.time(), since)
        notes = []
        if by_redis and (whole := await self.reader.whole_entities()) is not None:
            counts = Overflow(counts, whole) if held.version else counts
            notes = held.notes(time.time()) if held.version else [NO_OVERFLOW]
        spellings, has_overflow = self.archive.spellings, isinstance(counts, Overflow)
        counts = Merged(counts, spellings) if spellings else counts
        return View(timeline, counts, archive, held, by_redis, spellings, notes, has_overflow)

    async def _periods(self, query: parameters.CountsQuery, by_redis: bool = True) -> tuple[View, Periods]:
        view = await self._view(query.filter, query.tz, by_redis)
        return view, Periods.of(view.timeline, query.span(view.timeline))

    async def _is_known(self, view: View, entity: str) -> bool:
        archived = ArchiveCounts(self.archive, Filter())
        if not view.uses_redis and (await archived.mentions([entity], [Parts((), [EVER])])).any():
            return True
        return bool(await self.reader.lifetime([entity]))

    async def _dates(self, view: View, entities: list[str]) -> list[int]:
        """Among them, the first and the last that there is something to draw at."""
        entities = view.spellings.of(*entities)
        scope: Scope = entities or "posts"
        extent = view.archive.extent(scope, view.timeline.now)
        view.note([Parts((), [EVER])])
        if not view.uses_redis:
            return await extent
        dates, days = await asyncio.gather(view.extra(extent), self._redis.days(entities))
        return [date for date in (*(dates or ()), *days) if date < view.timeline.now]

    async def _doubts(self, view: View) -> dict[str, Any]:
        problems = (await self.reader.health()).problems if view.uses_redis else []
        return {"problems": problems, "notes": list(dict.fromkeys(view.notes))}

    async def _range_fields(
        self, view: View, periods: Periods, *rounded: Resolution | None
    ) -> dict[str, Any]:
        view.note(periods.ranges)
        return {"range": periods.describe(*rounded), **await self._doubts(view)}


@contextmanager
def cursor_checked() -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise BadQuery("cursor: should be the `next` of an earlier page") from None


def by_polarity(counts: Table) -> dict[str, int]:
    return dict(zip(SIGNS, counts.tolist(), strict=True))


def shares(complaints: Complaints) -> schemas.Complaints:
    def of(counts: Counter[str]) -> dict[str, schemas.Share]:
        return {
            aspect: schemas.Share(posts=posts, share=round(100 * posts / complaints.posts, 2))
            for aspect, posts in counts.most_common()
        }

    return schemas.Complaints(
        posts=complaints.posts, aspects=of(complaints.labels), groups=of(complaints.groups)
    )


def in_use(aspects: Mapping[str, Table]) -> dict[str, Table]:
    """Those that count something, the most discussed first."""
    ordered = sorted(aspects.items(), key=lambda each: (-each[1][0].sum(), each[0]))
    return {aspect: counts for aspect, counts in ordered if counts.any()}


def roll_up(labels: Mapping[str, Table]) -> dict[str, Table]:
    groups: dict[str, Table] = {}
    for label, counts in labels.items():
        groups[group_of(label)] = groups.get(group_of(label), 0) + counts
    return in_use(groups)
