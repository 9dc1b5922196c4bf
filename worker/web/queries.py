"""The queries behind the API's routes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from fastapi import HTTPException

from worker.store.archive.counts import ArchiveCounts
from worker.store.archive.listing import Position
from worker.store.archive.selection import EVER, Filter, Scope
from worker.store.cache import Totals
from worker.store.counts import Parts, group_of
from worker.web import parameters, schemas
from worker.web.causes import Causes
from worker.web.errors import BadQuery
from worker.web.measures import figures, rank, rank_lifetime, sentiment
from worker.web.periods import Periods
from worker.web.rollups import by_polarity, in_use, roll_up, shares
from worker.web.sources import Sources
from worker.web.timeline import moment
from worker.web.view import View


class Queries(Sources):
    async def entities(self, query: parameters.EntitiesQuery) -> tuple[list[Any], int, dict[str, Any]]:
        """A page of the lifetime totals, how many entities there are, and any doubts."""
        page, view = slice(query.offset, query.offset + query.limit), await self.view(query.filter, "UTC")
        ranges = [view.timeline.lifetime().parts]
        if query.entity:
            names = asked = [query.entity]
        else:
            totals = await view.counts.totals(ranges)
            names = [totals.cells.names[row] for row in rank_lifetime(totals).tolist()]
            asked = names[page]
        [mentions], aspects = await asyncio.gather(
            view.counts.mentions(asked, ranges), view.counts.aspects(asked, ranges, None)
        )
        if query.entity:
            names = asked if mentions.any() else []
            mentions = mentions[: len(names)][page]
        items = [
            {
                "entity": name,
                "mentions": by_polarity(counts),
                "aspects": {label: by_polarity(each[0]) for label, each in sorted(aspects[name].items())},
            }
            for name, counts in zip(names[page], mentions, strict=True)
        ]
        view.note(ranges)
        return items, len(names), await view.doubts()

    async def overview(self, query: parameters.RankingQuery, limit: int) -> schemas.Overview:
        view, periods = await self.periods(query)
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
            **await view.range_fields(periods),
            **periods.compare(everyone),
            active=int(np.count_nonzero(volumes)),
            matches=len(rows),
            entities=entities,
        )

    async def summary(self, query: parameters.SummaryQuery, by_redis: bool = True) -> schemas.Summary:
        (view, periods), entity = await self.periods(query, by_redis), query.entity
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
            **await view.range_fields(periods),
            **periods.compare(counted[:, 0]),
            entity=entity,
            unread=unread,
            opinions=sentiment(whole[0]),
            previous_opinions=periods.earlier(whole),
            aspects=list(map(with_parts, roll_up(labels))),
            cause=causes.leading(),
        )

    async def comparison(self, query: parameters.CompareQuery) -> schemas.Comparison:
        (view, periods), entities = await self.periods(query), list(dict.fromkeys(query.entity))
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
        return schemas.Comparison(**await view.range_fields(periods), entities=columns)

    async def series(self, query: parameters.SeriesQuery, by_redis: bool = True) -> schemas.Series:
        entities = list(dict.fromkeys(query.entity))
        view = await self.view(query.filter, query.tz, by_redis and bool(entities), as_one=True)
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
        fields = await view.range_fields(Periods(span, None), *(piece.rounded_to for _, piece in pieces))
        return schemas.Series(**fields, step=step, points=points)

    async def search(self, query: parameters.ScopedQuery) -> schemas.Found:
        entity = query.entity
        view, periods = await self.periods(query, by_redis=bool(entity))
        ranges = periods.with_lead_in
        counts, unread = await asyncio.gather(
            view.counts.mentions([entity], ranges) if entity else view.archive.posts(ranges),
            view.extra(view.archive.unread(view.scope(query.scope), periods.now.interval)),
        )
        fields = await view.range_fields(periods)
        return schemas.Found(**fields, **periods.compare(counts[:, 0]), entity=entity, unread=unread)

    async def breakdown(self, query: parameters.BreakdownQuery) -> schemas.Breakdown:
        view, (span, *_) = await self.periods(query, by_redis=False)
        found, distinct = await view.archive.breakdown(
            view.scope(query.scope), span.interval, query.by, query.aspect, query.limit
        )
        rows = [schemas.BreakdownRow(value=value, mentions=sentiment(each)) for value, each in found.items()]
        fields = await view.range_fields(Periods(span, None))
        return schemas.Breakdown(**fields, by=query.by, distinct=distinct, rows=rows)

    async def filters(self, query: parameters.FiltersQuery) -> schemas.Filters:
        view, (span, *_) = await self.periods(query, by_redis=False)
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
        fields = await view.range_fields(Periods(span, None))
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

    async def _is_known(self, view: View, entity: str) -> bool:
        archived = ArchiveCounts(self.archive, Filter())
        if not view.reader and (await archived.mentions([entity], [Parts((), [EVER])])).any():
            return True
        return bool(await self.reader.lifetime([entity]))

    async def _dates(self, view: View, entities: list[str]) -> list[int]:
        """Among them, the first and the last that there is something to draw at."""
        entities = view.spellings.of(*entities)
        scope: Scope = entities or "posts"
        extent = view.archive.extent(scope, view.timeline.now)
        view.note([Parts((), [EVER])])
        if not view.reader:
            return await extent
        dates, days = await asyncio.gather(view.extra(extent), self.redis.days(entities))
        return [date for date in (*(dates or ()), *days) if date < view.timeline.now]


@contextmanager
def cursor_checked() -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise BadQuery("cursor: should be the `next` of an earlier page") from None
