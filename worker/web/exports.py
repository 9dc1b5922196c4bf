"""Answers as CSV, safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from fastapi import Response

from worker.web import answers
from worker.web.parameters import PostFilter
from worker.web.queries import falls_under, group_of

FIGURES = tuple(answers.Sentiment.model_fields)
FORMULA_STARTS = tuple("=+-@＝＋－＠")


class CsvResponse(Response):
    media_type = "text/csv"


def download(name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> CsvResponse:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would start a cell in the middle of a post.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(map(cell, row) for row in rows)
    # Without the byte order mark, Excel does not take it for UTF-8.
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return CsvResponse(text.getvalue().encode("utf-8-sig"), headers=disposition)


def cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value[:1] in ("\t", "\r")):
        return "'" + value
    return value


def spread(figures: answers.Sentiment) -> list[Any]:
    return [getattr(figures, name) for name in FIGURES]


def of_overview(overview: answers.Overview) -> CsvResponse:
    def row(each: answers.Ranked) -> list[Any]:
        change = (each.change.volume, each.change.net) if each.change else (None, None)
        when = overview.range.start, overview.range.end
        return [each.entity, *when, *spread(each.mentions), each.share, *change]

    header = ["entity", "start", "end", *FIGURES, "share", "volume_change", "net_change"]
    return download("entities", header, map(row, overview.entities))


def of_aspects(comparison: answers.Comparison) -> CsvResponse:
    when = comparison.range.start, comparison.range.end
    rows = (
        [column.entity, group_of(aspect), aspect, *when, *spread(figures)]
        for column in comparison.entities
        for aspect, figures in column.aspects.items()
    )
    return download("aspects", ["entity", "group", "aspect", "start", "end", *FIGURES], rows)


def of_series(series: answers.Series) -> CsvResponse:
    rows = ([point.entity, point.start, point.end, *spread(point)] for point in series.points)
    return download("series", ["entity", "start", "end", *FIGURES], rows)


def of_posts(posts: Iterable[dict[str, Any]], query: PostFilter) -> CsvResponse:
    def row(post: dict[str, Any]) -> list[Any]:
        towards = next((each["polarity"] for each in post["entities"] if each["name"] == query.entity), None)
        opinions = "; ".join(
            f"{opinion['aspect']} {opinion['polarity']}"
            for opinion in post["opinions"]
            if opinion["entity"] == query.entity
            and (not query.aspect or falls_under(query.aspect, opinion["aspect"]))
        )
        return [query.entity, towards, opinions, *map(post.get, copied)]

    copied = ("created_at", "id", "author", "lang", "url", "text")
    return download("posts", ["entity", "polarity", "opinions", *copied], map(row, posts))
