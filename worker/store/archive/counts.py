"""Counts from the archive: those that Redis has too, under any filter, and those that only posts can give."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from worker.attribute_names import FILTER_NAMES
from worker.store.archive.reading import ArchiveReader
from worker.store.archive.selection import IS_UNREAD, Filter, Scope, Selection
from worker.store.buckets import Table
from worker.store.cache import CellIndex, Totals
from worker.store.counts import Aspects, Interval, Parts
from worker.store.layout import SIGNS

OPINIONS = "ARRAY JOIN aspects AS aspect, aspect_polarities AS sign"
TAGS = "ARRAY JOIN tags AS tag"
MAX_VOICES = 20_000  # a period, which bounds the time and memory of grouping them
GROUP = "if(position(label, '#') > 1, substringIndex(label, '#', 1), label)"


class Complaints(NamedTuple):
    posts: int
    labels: Counter[str]  # the posts with a negative opinion on each
    groups: Counter[str]


class Voices(NamedTuple):
    """Posts with opinions, in two periods."""

    posts: Table  # (period,)
    topics: dict[str, Table]  # by LABEL, GROUP# and #ATTRIBUTE: (period, the post's balance on it)


class Field(NamedTuple):
    name: str
    distinct: int
    values: list[tuple[str, int]]  # the commonest, with their posts


class Fields(NamedTuple):
    posts: int
    unread: int
    fields: list[Field]


def by_polarity(column: str) -> str:
    return ", ".join(f"countIf({column} = '{polarity}')" for polarity in SIGNS)


class ArchiveCounts:
    """With `as_one`, the ranges are steps of one period, in all of which a post's copies count once."""

    def __init__(self, reader: ArchiveReader, wanted: Filter, as_one: bool = False) -> None:
        self._reader, self._wanted, self._as_one = reader, wanted, as_one

    async def totals(self, ranges: Sequence[Parts]) -> Totals:
        rows, cells = await self._count("mentions", ranges, "entity"), CellIndex()
        return Totals(cells, tabulate(rows, cells.rows([row[1] for row in rows]), ranges, len(cells.names)))

    async def mentions(self, entities: Sequence[str], ranges: Sequence[Parts]) -> Table:
        rows = await self._count(entities, ranges, "entity")
        return tabulate(rows, [entities.index(row[1]) for row in rows], ranges, len(entities))

    async def aspects(self, entities: Sequence[str], ranges: Sequence[Parts], under: str | None) -> Aspects:
        tables: Aspects = {
            entity: defaultdict(lambda: np.zeros((len(ranges), len(SIGNS)), np.int64)) for entity in entities
        }
        for index, entity, label, *counts in await self._count(
            entities, ranges, "entity, aspect", under or ""
        ):
            tables[entity][label][index] += counts
        return tables

    async def posts(self, ranges: Sequence[Parts], aspect: str | None = None) -> Table:
        """(range, 1, polarity), of every post or of their opinions on an aspect."""
        rows = await self._count("posts", ranges, "''", aspect)
        return tabulate(rows, [0] * len(rows), ranges, 1)

    async def unread(self, scope: Scope, interval: Interval) -> int:
        selection = self._select(scope, interval)
        [[count]] = await self._reader.query(f"SELECT count() {selection.rows(IS_UNREAD)}", selection)
        return int(count)

    async def extent(self, scope: Scope, now: int) -> list[int]:
        """The dates of the first and the last post so far, if there is any."""
        selection = self._select(scope, (1, now))
        sql = f"SELECT toUInt32(min(created_at)), toUInt32(max(created_at)) {selection.all_rows()}"
        return [date for row in await self._reader.query(sql, selection) for date in row if date]

    async def breakdown(
        self, scope: Scope, interval: Interval, name: str, aspect: str | None, limit: int
    ) -> tuple[dict[str, Table], int]:
        """The counts of a field's commonest values, and how many values it has."""
        selection = self._select(scope, interval)
        if name == "intent":  # the one field of which a post may have several
            tag = f"arrayJoin(if(empty({selection.tags(name)} AS own), [''], own))"
        else:
            tag = selection.tags(name, "arrayFirst")
        counts, rows = self._counted(selection, aspect)
        sql = f"""SELECT {tag} AS value, count() OVER (), {counts} {rows}
            GROUP BY value ORDER BY count() DESC, value LIMIT {selection.bind(limit, "UInt32")}"""
        found = await self._reader.query(sql, selection)
        return {row[0].partition(":")[2]: np.array(row[2:]) for row in found}, found[0][1] if found else 0

    async def complaints(self, entities: Sequence[str], interval: Interval) -> dict[str, Complaints]:
        selection = self._select(entities, interval)
        # Posts with the same opinions are counted first, since the work on labels is slow.
        faulted = "arrayFilter((_, sign) -> sign = 'negative', aspects, aspect_polarities)"
        sql = f"""SELECT entity, item, sum(posts)
            FROM (SELECT entity, {faulted} AS labels, count() AS posts {selection.rows()} GROUP BY ALL)
            ARRAY JOIN arrayDistinct(arrayConcat(
                [(0, '')], arrayMap(label -> (1, label), labels), arrayMap(label -> (2, {GROUP}), labels)
            )) AS item GROUP BY entity, item"""
        found: dict[str, list[Counter[str]]] = {name: [Counter(), Counter(), Counter()] for name in entities}
        for entity, (kind, label), posts in await self._reader.query(sql, selection):
            found[entity][kind][label] = posts
        return {name: Complaints(posts[""], *rest) for name, (posts, *rest) in found.items()}

    async def voices(
        self, names: Sequence[str], now: Interval, before: Interval, posts: Sequence[int]
    ) -> Voices:
        """Of a period that has many `posts`, it reads a sample, which stays the same as more arrive."""
        selection = self._reader.select(names, [now, before], self._wanted)
        period = f"created_at < {selection.time(now[0])}"
        strides = ", ".join(str(2 ** (count // MAX_VOICES).bit_length()) for count in posts)
        sampled = f"intHash64(version) % [{strides}][1 + ({period})] = 0"
        alike = f"""SELECT {period} AS period, aspects, aspect_polarities, count() AS posts
            {selection.rows(sampled, apart=period)} GROUP BY ALL"""
        attribute = "substring(label, greatest(position(label, '#'), 1))"
        sql = f"""SELECT period, topic, sumIf(n, balance > 0), sumIf(n, balance = 0), sumIf(n, balance < 0)
            FROM (
                SELECT period, kind, topic, any(posts) AS n,
                    sum((sign = 'positive') - (sign = 'negative')) AS balance
                FROM (SELECT *, cityHash64(aspects, aspect_polarities) AS kind FROM ({alike}))
                ARRAY JOIN aspects AS label, aspect_polarities AS sign
                ARRAY JOIN ['', label, {GROUP} || '#', {attribute}] AS topic GROUP BY period, kind, topic
            ) GROUP BY period, topic"""
        topics: dict[str, Table] = defaultdict(lambda: np.zeros((2, len(SIGNS)), np.int64))
        for index, topic, *counts in await self._reader.query(sql, selection):
            topics[topic][index] = counts
        return Voices(topics[""].sum(axis=1), dict(topics))

    async def fields(self, scope: Scope, interval: Interval, limit: int) -> Fields:
        """A field's own filter does not apply to it, so that its other values can be offered."""
        where = self._wanted.where

        async def count(only: str | None) -> Sequence[Sequence[Any]]:
            wanted = replace(self._wanted, where={name: where[name] for name in where if name != only})
            selection = self._reader.select(scope, [interval], wanted)
            chosen = f"startsWith(tag, {selection.bind(f'{only}:', 'String')})" if only else "1"
            sql = f"""SELECT substringIndex(tag, ':', 1) AS name, tag, posts,
                    count() OVER own, sum(posts) OVER own
                FROM (SELECT tag, count() AS posts {selection.rows(chosen, join=TAGS)} GROUP BY tag)
                WINDOW own AS (PARTITION BY name)
                ORDER BY posts DESC, tag LIMIT {selection.bind(limit, "UInt32")} BY name"""
            return await self._reader.query(sql, selection)

        rows, *unfiltered = await asyncio.gather(*map(count, [None, *where]))
        totals = {name: total for name, *_, total in rows}  # each post has one topic
        found: dict[str, Field] = {}
        for name, tag, posts, distinct, _ in chain((row for row in rows if row[0] not in where), *unfiltered):
            found.setdefault(name, Field(name, distinct, [])).values.append((tag.partition(":")[2], posts))
        names = [*FILTER_NAMES, *sorted(found.keys() - {"", *FILTER_NAMES})]
        return Fields(
            totals.get("topic", 0), totals.get("", 0), [found[name] for name in names if name in found]
        )

    def _select(self, scope: Scope, interval: Interval) -> Selection:
        return self._reader.select(scope, [interval], self._wanted)

    def _counted(self, selection: Selection, aspect: str | None, apart: str = "0") -> tuple[str, str]:
        """Three counts, and their rows: mentions, or the opinions on an aspect, or on any if that is ''."""
        if aspect is None:
            return by_polarity(selection.polarity), selection.rows(apart=apart)
        chosen = selection.falls_under(aspect) if aspect else "1"
        return by_polarity("sign"), selection.rows(chosen, join=OPINIONS, every_entity=True, apart=apart)

    async def _count(
        self, scope: Scope, ranges: Sequence[Parts], keys: str, aspect: str | None = None
    ) -> list[Sequence[Any]]:
        """Rows of a range's index, the keys and three counts. Ranges that overlap take a query each."""

        async def count(owners: dict[Interval, int]) -> list[Sequence[Any]]:
            if not (owners and scope):
                return []
            selection = self._reader.select(scope, list(owners), self._wanted)
            by_edge = {end: -1 for _, end in owners} | {start: index for (start, _), index in owners.items()}
            edge = f"roundDown(toUInt32(created_at), {selection.bind(sorted(by_edge), 'Array(UInt32)')})"
            counts, rows = self._counted(selection, aspect, "0" if self._as_one else edge)
            found = await self._reader.query(
                f"SELECT {edge}, {keys}, {counts} {rows} GROUP BY ALL", selection
            )
            return [(by_edge[start], *rest) for start, *rest in found if by_edge[start] >= 0]

        owners = [(interval, index) for index, each in enumerate(ranges) for interval in each.intervals]
        layers: list[dict[Interval, int]] = []
        for interval, index in sorted(owners):
            if not layers or interval[0] < next(reversed(layers[-1]))[1]:
                layers.append({})
            layers[-1][interval] = index
        return [row for rows in await asyncio.gather(*map(count, layers)) for row in rows]


def tabulate(rows: list[Sequence[Any]], columns: list[int], ranges: Sequence[Parts], width: int) -> Table:
    table = np.zeros((len(ranges), width, len(SIGNS)), np.int64)
    if rows:
        np.add.at(table, ([row[0] for row in rows], columns), [row[-len(SIGNS) :] for row in rows])
    return table
