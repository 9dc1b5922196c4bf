"""The API's responses as files."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, tzinfo
from typing import Any

from fastapi import HTTPException, Response
from starlette.types import Receive, Scope, Send

from absa_nn import AbsaError
from worker.logs import describe
from worker.spreadsheets import to_csv
from worker.store.archive import export
from worker.store.counts import group_of
from worker.web import schemas
from worker.web.parameters import NOTES_HEADER

log = logging.getLogger(__name__)

FIGURES = tuple(schemas.Sentiment.model_fields)
MEDIA_TYPES: dict[export.Format, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/jsonl",
}
STREAMS_AT_ONCE = 4
STALLED_S = 300
# A proxy may hide that the connection broke. With its quote left open, this is neither CSV, JSON nor Parquet.
BROKEN_OFF = b'"ERROR: this file is incomplete\n'


class CsvResponse(Response):
    media_type = MEDIA_TYPES["csv"]


def notes_header(notes: Sequence[str]) -> dict[str, str]:
    return {NOTES_HEADER: "; ".join(notes).encode("unicode_escape").decode()} if notes else {}


def attachment(file_name: str, notes: Sequence[str]) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_name}"', **notes_header(notes)}


def download(
    name: str, of: schemas.Noted, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> CsvResponse:
    return CsvResponse(to_csv(header, rows), headers=attachment(f"{name}.csv", of.notes))


class Stream(Response):
    """Made as it is sent, on a thread of its own. A failure before its first piece gives an error status."""

    def __init__(
        self, name: str, kind: export.Format, sheet: Callable[[], export.Sheet], notes: Sequence[str]
    ) -> None:
        self.media_type, self.background = MEDIA_TYPES[kind], None
        self.init_headers(attachment(f"{name}.{kind}", notes))
        self._pieces = export.write(sheet, kind)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (limit := scope["state"]["stream_limit"]).locked():
            raise HTTPException(429, f"{STREAMS_AT_ONCE} exports are running: try again when one has ended")
        thread, left = ThreadPoolExecutor(1, "export"), asyncio.create_task(disconnection(receive))

        async def following() -> bytes | None:
            return await asyncio.wrap_future(thread.submit(next, self._pieces, None))

        async def send_body(piece: bytes, more: bool = True) -> None:
            async with asyncio.timeout(STALLED_S):
                await send({"type": "http.response.body", "body": piece, "more_body": more})

        try:
            async with limit:
                piece = await following()
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                try:
                    while piece is not None and not left.done():
                        await send_body(piece)
                        piece = await following()
                except TimeoutError:
                    log.warning("An export was not read for %d s, and was dropped", STALLED_S)
                except Exception as fault:
                    log.error(
                        "An export broke off: %s", fault if isinstance(fault, AbsaError) else describe(fault)
                    )
                    await send_body(BROKEN_OFF)
                else:  # without this the server drops the connection, which a client reports
                    await send_body(b"", more=False)
        finally:
            left.cancel()
            thread.submit(self._pieces.close)
            thread.shutdown(wait=False)


async def disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def figure_values(figures: schemas.Sentiment) -> list[Any]:
    return [getattr(figures, name) for name in FIGURES]


def edges(period: schemas.Period, zone: tzinfo) -> tuple[datetime, datetime]:
    return period.start.astimezone(zone), period.end.astimezone(zone)


def of_overview(overview: schemas.Overview, zone: tzinfo) -> CsvResponse:
    def row(each: schemas.Ranked) -> list[Any]:
        change = (each.change.volume, each.change.net) if each.change else (None, None)
        return [each.entity, *when, *figure_values(each.mentions), each.share, *change]

    when = edges(overview.range, zone)
    header = ["entity", "start", "end", *FIGURES, "share", "volume_change", "net_change"]
    return download("entities", overview, header, map(row, overview.entities))


def of_aspects(comparison: schemas.Comparison, zone: tzinfo) -> CsvResponse:
    def complaints(column: schemas.Column, aspect: str) -> tuple[Any, Any]:
        if not column.complaints:
            return None, None
        found = column.complaints.aspects.get(aspect)
        return (found.posts, found.share) if found else (0, 0.0)

    when = edges(comparison.range, zone)
    rows = (
        [column.entity, group_of(aspect), aspect, *when, *figure_values(figures), *complaints(column, aspect)]
        for column in comparison.entities
        for aspect, figures in column.aspects.items()
    )
    header = ["entity", "group", "aspect", "start", "end", *FIGURES, "complaint_posts", "complaint_share"]
    return download("aspects", comparison, header, rows)


def of_series(series: schemas.Series, zone: tzinfo) -> CsvResponse:
    rows = ([point.entity, *edges(point, zone), *figure_values(point)] for point in series.points)
    return download("series", series, ["entity", "start", "end", *FIGURES], rows)


def of_breakdown(breakdown: schemas.Breakdown, zone: tzinfo) -> CsvResponse:
    when = edges(breakdown.range, zone)
    rows = ([breakdown.by, row.value, *when, *figure_values(row.mentions)] for row in breakdown.rows)
    return download("breakdown", breakdown, ["by", "value", "start", "end", *FIGURES], rows)
