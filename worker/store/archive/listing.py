"""Pages of posts, the newest or the farthest reaching first."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from worker.store.archive.reading import ArchiveReader
from worker.store.archive.rows import RECORD_COLUMNS, to_record
from worker.store.archive.selection import SENIORITY, Filter, Scope, Selection
from worker.store.counts import Interval
from worker.store.layout import SIGNS

Item = dict[str, Any]
Order = Literal["newest", "reach"]
ORDER_BY: dict[Order, str] = {
    "newest": "created_at DESC, version DESC",
    "reach": "reach DESC, created_at DESC, version DESC",
}
FAMILIES_A_READ = 400


class Position(NamedTuple):
    """Of a post in its list. It never changes, so posts that come or go meanwhile move no page's edge."""

    reach: float  # 0 in a list by date
    date: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    version: int

    def to_cursor(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()

    @classmethod
    def from_cursor(cls, cursor: str) -> "Position":
        """A bad one is a ValueError."""
        position = msgspec.msgpack.decode(base64.urlsafe_b64decode(cursor), type=cls)
        if position.version < 0:
            raise ValueError("not a cursor")
        return position


class Entry(NamedTuple):
    position: Position
    entity: str
    copy: int
    copies: int = 1


def to_item(record: Item, copies: int) -> Item:
    return record | {"topic": record["key"].partition("/")[0], "copies": copies}


@dataclass(frozen=True)
class Listing:
    """The posts behind a number. With an aspect, `polarity` is the opinion's."""

    reader: ArchiveReader
    entity: str | None
    interval: Interval
    wanted: Filter
    aspect: str | None = None
    polarity: str | None = None
    order: Order = "newest"

    @cached_property
    def names(self) -> list[str]:
        return self.reader.spellings.of(self.entity) if self.entity else []

    def name_in(self, mentioned: Collection[str]) -> str | None:
        """The entity, as a post that mentions these spells it."""
        return next((name for name in self.names if name in mentioned), self.entity)

    def select(self) -> Selection:
        scope: Scope = self.names or "posts"
        return self.reader.select(scope, [self.interval], self.wanted)

    def fits(self, selection: Selection) -> str:
        """The condition on a post's row."""
        sign = selection.bind(self.polarity, "String") if self.polarity else None
        if not self.aspect:
            return f"{selection.polarity} = {sign}" if sign else "1"
        check = selection.falls_under(self.aspect) + (f" AND sign = {sign}" if sign else "")
        fits = f"arrayExists((aspect, sign) -> {check}, aspects, aspect_polarities)"
        if self.entity:
            return fits
        others = selection.all_rows("is_first = 0", fits, every_entity=True)
        return f"({fits} OR version IN (SELECT version {others}))"

    async def counts(self) -> dict[str, int]:
        """How many posts it has of each polarity, and in all. A post may both praise and fault an aspect."""
        selection, signs = self.select(), {"total": None} | {sign: sign for sign in SIGNS}
        each = (f"countIf({replace(self, polarity=sign).fits(selection)})" for sign in signs.values())
        [found] = await self.reader.query(f"SELECT {', '.join(each)} {selection.rows()}", selection)
        return dict(zip(signs, found, strict=True))

    async def page(self, limit: int, after: Position | None = None) -> tuple[list[Item], Position | None]:
        """Records, and the position to go on from, if there are more."""
        if self.wanted.distinct:
            entries = await self._seniors(limit + 1, after)
        else:
            entries = await self._entries(limit + 1, after)
        shown = entries[:limit]
        return await self._records(shown), shown[-1].position if len(entries) > limit else None

    @property
    def _entry(self) -> str:
        reach = "reach" if self.order == "reach" else "0"
        return f"(toFloat64({reach}), toUInt32(created_at), version), entity, copy"

    async def _entries(self, limit: int, after: Position | None) -> list[Entry]:
        """With `distinct`, the first of each family of copies."""
        selection = self.select()
        conditions = [self.fits(selection)]
        if after:
            date, version = selection.time(after.date), selection.bind(after.version, "UInt64")
            later = f"created_at <= {date} AND (created_at < {date} OR version < {version})"
            reach = selection.bind(after.reach, "Float64")
            conditions.append(
                later if self.order == "newest" else f"(reach < {reach} OR reach = {reach} AND {later})"
            )
        rows = selection.all_rows(*conditions)
        most = f"{'LIMIT 1 BY copy' if self.wanted.distinct else ''} LIMIT {selection.bind(limit, 'UInt32')}"
        sql = f"SELECT {self._entry} {rows} ORDER BY {ORDER_BY[self.order]} {most}"
        return [Entry(Position(*row[0]), *row[1:]) for row in await self.reader.query(sql, selection)]

    async def _seniors(self, limit: int, after: Position | None) -> list[Entry]:
        """Only the families that show up next are gathered, since gathering all would take seconds."""
        found: list[Entry] = []
        while len(found) < limit and (met := await self._entries(FAMILIES_A_READ, after)):
            selection = self.select()
            families = selection.bind([entry.copy for entry in met], "Array(UInt64)")
            sql = f"""SELECT argMin(({self._entry}, {self.fits(selection)}), {SENIORITY}), count()
                {selection.all_rows(f"copy IN {families}")} GROUP BY copy"""
            last = met[-1].position if len(met) == FAMILIES_A_READ else None
            for (place, entity, copy, does_fit), copies in await self.reader.query(sql, selection):
                if does_fit and (not after or place < after) and (not last or place >= last):
                    found.append(Entry(Position(*place), entity, copy, copies))
            if not (after := last):
                break
        return sorted(found, reverse=True)[:limit]

    async def _records(self, entries: Sequence[Entry]) -> list[Item]:
        if not entries:
            return []
        selection = self.reader.select("posts", [self.interval], Filter())
        places = [(entry.entity, *entry.position[1:]) for entry in entries]
        listed = selection.bind(places, "Array(Tuple(String, DateTime('UTC'), UInt64))")
        rows = selection.all_rows(f"(entity, created_at, version) IN {listed}", every_entity=True)
        sql = f"SELECT version, {RECORD_COLUMNS} {rows}"
        text_since = self.reader.archive.text_since()
        records = {
            version: to_record(row, text_since) for version, *row in await self.reader.query(sql, selection)
        }
        return [
            to_item(record, entry.copies)
            for entry in entries
            if (record := records.get(entry.position.version))  # unless it was deleted just now
        ]
