"""The queries behind the API's routes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from fastapi import HTTPException

from worker.alerts.store import AlertStore
from worker.settings import Settings
from worker.store.buckets import BucketRange, Table
from worker.store.cache import BucketCache, Totals
from worker.store.layout import LIFETIME, Resolution
from worker.store.posts import PostReader
from worker.store.reader import EntityCounts, Reader
from worker.web import parameters, schemas
from worker.web.errors import BadQuery
from worker.web.measures import compare, contribution, figures, rank, rank_lifetime, sentiment
from worker.web.timeline import Span, Timeline, coarsest, moment


class Periods(NamedTuple):
    now: Span
    before: Span | None

    @classmethod
    def of(cls, timeline: Timeline, span: Span) -> Self:
        return cls(span, timeline.before(span))

    @property
    def ranges(self) -> list[BucketRange]:
        return [self.now.buckets, self.before.buckets if self.before else []]

    def compare(self, counts: Table) -> dict[str, Any]:
        """Rounding may leave the two periods of unequal length, which is no change in volume."""
        return compare(counts[0], counts[1], self.now.length / self.before.length if self.before else None)

    def earlier(self, counts: Table) -> schemas.Sentiment | None:
        return sentiment(counts[1]) if self.before else None

    def describe(self, *rounded: Resolution | None) -> schemas.Range:
        now, before = self
        return schemas.Range(
            start=moment(now.start),
            end=moment(now.end),
            rounded_to=coarsest(now.rounded_to, *rounded),
            previous=schemas.Period(start=moment(before.start), end=moment(before.end)) if before else None,
        )


class Queries:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.reader = Reader(settings)
        self._cache = BucketCache("mentions", settings.serve.cache_mb * 2**20)
        self._posts = PostReader(self.reader.store)
        self._alerts = AlertStore(self.reader.store)

    async def aclose(self) -> None:
        await self.reader.aclose()

    async def entities(self, query: parameters.EntitiesQuery) -> tuple[list[EntityCounts], int]:
        """A page of the lifetime totals, and how many entities there are."""
        page = slice(query.offset, query.offset + query.limit)
        if query.entity:
            found = await self.reader.lifetime([query.entity])
            return found[page], len(found)
        totals = await self._totals([[LIFETIME]])
        rows = rank_lifetime(totals)
        return await self.reader.lifetime([totals.cells.names[row] for row in rows[page]]), len(rows)

    async def overview(self, query: parameters.RankingQuery, limit: int) -> schemas.Overview:
        periods = Periods.of(*query.locate(self.settings.store))
        # A search also finds entities that have been quiet in both periods.
        totals = await self._totals([*periods.ranges, [LIFETIME] if query.q.strip() else []])
        rows, everyone = rank(totals, query), totals.counts.sum(axis=1)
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
            **await self._range_fields(periods),
            **periods.compare(everyone),
            active=int(np.count_nonzero(volumes)),
            matches=len(rows),
            entities=entities,
        )

    async def summary(self, query: parameters.SummaryQuery) -> schemas.Summary:
        periods, entity = Periods.of(*query.locate(self.settings.store)), query.entity
        mentions = (await self.reader.sum_mentions([entity], periods.ranges))[:, 0]
        if not mentions.any() and not await self.reader.lifetime([entity]):
            raise HTTPException(404, "no post has mentioned this entity")
        labels = in_use((await self.reader.sum_aspects([entity], periods.ranges))[entity])
        whole = sum(labels.values(), np.zeros_like(mentions))

        def describe(aspect: str, counts: Table) -> dict[str, Any]:
            points, explains = contribution(counts, whole)
            return {
                "aspect": aspect,
                "opinions": sentiment(counts[0]),
                "previous": periods.earlier(counts),
                "contribution": points,
                "explains": explains,
            }

        def parts(group: str) -> list[schemas.AspectSummary]:
            own = [(label, counts) for label, counts in labels.items() if group_of(label) == group]
            return [schemas.AspectSummary(**describe(*each)) for each in own]

        return schemas.Summary(
            **await self._range_fields(periods),
            **periods.compare(mentions),
            entity=entity,
            opinions=sentiment(whole[0]),
            previous_opinions=periods.earlier(whole),
            aspects=[
                schemas.AspectGroup(**describe(group, counts), parts=parts(group))
                for group, counts in roll_up(labels).items()
            ],
        )

    async def comparison(self, query: parameters.CompareQuery) -> schemas.Comparison:
        periods = Periods.of(*query.locate(self.settings.store))
        entities = list(dict.fromkeys(query.entity))
        mentions = await self.reader.sum_mentions(entities, periods.ranges)
        aspects = await self.reader.sum_aspects(entities, [periods.now.buckets])
        columns = []
        for row, entity in enumerate(entities):
            labels = in_use(aspects[entity])
            columns.append(
                schemas.Column(
                    entity=entity,
                    **periods.compare(mentions[:, row]),
                    aspects={label: sentiment(counts[0]) for label, counts in labels.items()},
                    groups={group: sentiment(counts[0]) for group, counts in roll_up(labels).items()},
                )
            )
        return schemas.Comparison(**await self._range_fields(periods), entities=columns)

    async def series(self, query: parameters.SeriesQuery) -> schemas.Series:
        if query.range == "all":
            query = query.model_copy(update={"range": "1y"})
        timeline, span = query.locate(self.settings.store)
        step = query.step or timeline.choose_step(span)
        pieces, entities = timeline.steps(span, step), list(dict.fromkeys(query.entity))
        ranges = [piece.buckets for _, piece in pieces]
        if query.aspect:
            aspects = await self.reader.sum_aspects(entities, ranges, partial(falls_under, query.aspect))
            nothing = np.zeros((len(pieces), 3), np.int64)
            counts = np.stack([sum(aspects[entity].values(), nothing) for entity in entities], axis=1)
        else:
            counts = await self.reader.sum_mentions(entities, ranges)
        points = []
        for (begins, piece), row in zip(pieces, counts, strict=True):
            time, start, end = map(moment, (begins, piece.start, piece.end))
            points += [
                schemas.Point(entity=entity, time=time, start=start, end=end, **figures(each))
                for entity, each in zip(entities, row, strict=True)
            ]
        fields = await self._range_fields(Periods(span, None), *(piece.rounded_to for _, piece in pieces))
        return schemas.Series(**fields, step=step, points=points)

    async def posts(self, query: parameters.PostFilter, limit: int, cursor: str | None) -> schemas.Posts:
        store = self.settings.store
        start, end = query.locate(store)[1].bounds
        with cursor_checked():
            page = await self._posts.find(
                query.entity, query.aspect, query.polarity, start, end, limit, cursor
            )
        return schemas.Posts(
            enabled=store.max_posts > 0,
            max_posts=store.max_posts * store.shards,
            max_days=store.max_post_days,
            items=page.items,
            next=page.next,
        )

    async def alerts(self, query: parameters.AlertsQuery) -> schemas.Page:
        timeline, span = query.locate(self.settings.store)
        start, end = (span if query.range or query.start else timeline.lifetime()).bounds
        with cursor_checked():
            page = await self._alerts.find(query.entity, start, end, query.limit, query.cursor)
        return schemas.Page(enabled=self.settings.alerts.enabled, items=page.items, next=page.next)

    async def _totals(self, ranges: list[BucketRange]) -> Totals:
        return await self.reader.read(lambda buckets: self._cache.sum(buckets, ranges))

    async def _range_fields(self, periods: Periods, *rounded: Resolution | None) -> dict[str, Any]:
        return {"range": periods.describe(*rounded), "problems": (await self.reader.health()).problems}


@contextmanager
def cursor_checked() -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise BadQuery("cursor: should be the `next` of an earlier page") from None


def group_of(label: str) -> str:
    return label.partition("#")[0] or label


def falls_under(aspect: str, label: str) -> bool:
    return aspect in (label, group_of(label))


def in_use(aspects: Mapping[str, Table]) -> dict[str, Table]:
    """Those that count something, the most discussed first."""
    ordered = sorted(aspects.items(), key=lambda each: (-each[1][0].sum(), each[0]))
    return {aspect: counts for aspect, counts in ordered if counts.any()}


def roll_up(labels: Mapping[str, Table]) -> dict[str, Table]:
    groups: dict[str, Table] = {}
    for label, counts in labels.items():
        groups[group_of(label)] = groups.get(group_of(label), 0) + counts
    return in_use(groups)
