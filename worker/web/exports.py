"""The API's responses as CSV files."""

from collections.abc import Iterable, Sequence
from typing import Any

from fastapi import Response

from worker.spreadsheets import to_csv
from worker.web import schemas
from worker.web.parameters import PostFilter
from worker.web.queries import falls_under, group_of

FIGURES = tuple(schemas.Sentiment.model_fields)


class CsvResponse(Response):
    media_type = "text/csv"


def download(name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> CsvResponse:
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return CsvResponse(to_csv(header, rows), headers=disposition)


def figure_values(figures: schemas.Sentiment) -> list[Any]:
    return [getattr(figures, name) for name in FIGURES]


def of_overview(overview: schemas.Overview) -> CsvResponse:
    def row(each: schemas.Ranked) -> list[Any]:
        change = (each.change.volume, each.change.net) if each.change else (None, None)
        when = overview.range.start, overview.range.end
        return [each.entity, *when, *figure_values(each.mentions), each.share, *change]

    header = ["entity", "start", "end", *FIGURES, "share", "volume_change", "net_change"]
    return download("entities", header, map(row, overview.entities))


def of_aspects(comparison: schemas.Comparison) -> CsvResponse:
    when = comparison.range.start, comparison.range.end
    rows = (
        [column.entity, group_of(aspect), aspect, *when, *figure_values(figures)]
        for column in comparison.entities
        for aspect, figures in column.aspects.items()
    )
    return download("aspects", ["entity", "group", "aspect", "start", "end", *FIGURES], rows)


def of_series(series: schemas.Series) -> CsvResponse:
    rows = ([point.entity, point.start, point.end, *figure_values(point)] for point in series.points)
    return download("series", ["entity", "start", "end", *FIGURES], rows)


def of_posts(posts: Iterable[dict[str, Any]], query: PostFilter) -> CsvResponse:
    def row(post: dict[str, Any]) -> list[Any]:
        polarity = next((each["polarity"] for each in post["entities"] if each["name"] == query.entity), None)
        opinions = "; ".join(
            f"{opinion['aspect']} {opinion['polarity']}"
            for opinion in post["opinions"]
            if opinion["entity"] == query.entity
            and (not query.aspect or falls_under(query.aspect, opinion["aspect"]))
        )
        return [query.entity, polarity, opinions, *map(post.get, copied)]

    copied = ("created_at", "id", "author", "lang", "url", "text")
    return download("posts", ["entity", "polarity", "opinions", *copied], map(row, posts))
