"""The routes under /api/v1. Their docstrings go into the OpenAPI description."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer

from worker.web import answers, exports, parameters
from worker.web.exports import CsvResponse
from worker.web.queries import Queries
from worker.web.timeline import moment
from worker.web.trial import Trial

PREFIX = "/api/v1"
POSTS_A_READ = 100


async def get_queries(request: Request) -> AsyncIterator[Queries]:
    async with request.state.turns:
        yield request.state.queries


async def get_trial(request: Request) -> Trial:
    trial: Trial = request.state.trial
    return trial


Asked = Annotated[Queries, Depends(get_queries, scope="function")]
Tried = Annotated[Trial, Depends(get_trial)]

JSON_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
router = APIRouter(
    prefix=PREFIX,
    # Only for the description: the guard checks the token, before any route.
    dependencies=[Depends(HTTPBearer(auto_error=False, description="serve.token, if one is set"))],
    responses={
        "4XX": {"description": "The request is refused", "content": JSON_ERROR},
        503: {"description": "Redis or the model cannot be had", "content": JSON_ERROR},
    },
)


def vouch(problems: list[str], query: parameters.Anyway) -> None:
    """For answers with no place to say that they are doubtful."""
    if problems and not query.anyway:
        raise HTTPException(
            409, f"the totals may be wrong: {'; '.join(problems)}. Add anyway=true to get them"
        )


@router.get("/entities", response_model=list[answers.Lifetime])
async def entities(
    query: Annotated[parameters.EntitiesQuery, Query()], queries: Asked, request: Request, response: Response
) -> Any:
    """Lifetime totals, the most mentioned first, as `absa report --json` gives them.

    `X-Total-Count` says how many entities there are, and `Link` leads to the next page.
    """
    vouch((await queries.reader.health()).problems, query)
    page, total = await queries.entities(query)
    response.headers["X-Total-Count"] = str(total)
    if (following := query.offset + query.limit) < total:
        response.headers["Link"] = (
            f'<?{request.url.include_query_params(offset=following).query}>; rel="next"'
        )
    return page


@router.get("/overview")
async def overview(query: Annotated[parameters.OverviewQuery, Query()], queries: Asked) -> answers.Overview:
    """Entities ranked over a range, with share of voice and the change on the period before."""
    return await queries.overview(query, query.limit)


@router.get("/summary", responses={404: {"model": answers.Error, "description": "No such entity"}})
async def summary(query: Annotated[parameters.SummaryQuery, Query()], queries: Asked) -> answers.Summary:
    """One entity over a range: its mentions, its aspects, and what each did to its sentiment."""
    return await queries.summary(query)


@router.get("/compare")
async def compare(query: Annotated[parameters.CompareQuery, Query()], queries: Asked) -> answers.Comparison:
    """Several entities over a range, with their aspects."""
    return await queries.comparison(query)


@router.get("/series")
async def series(query: Annotated[parameters.SeriesQuery, Query()], queries: Asked) -> answers.Series:
    """Mentions, or the opinions on an aspect, over time: a point for each step and entity."""
    return await queries.series(query)


@router.get("/posts")
async def posts(query: Annotated[parameters.PostsQuery, Query()], queries: Asked) -> answers.Posts:
    """The opinion records behind a number, as far as the post store still holds them."""
    return await queries.posts(query, query.limit, query.cursor)


@router.get("/alerts")
async def alerts(query: Annotated[parameters.AlertsQuery, Query()], queries: Asked) -> answers.Page:
    """Jumps in negative mentions, with example posts. With no range: all that are kept."""
    return await queries.alerts(query)


@router.get("/status")
async def status(queries: Asked) -> answers.Status:
    """How fresh the counts are, and whether they can be trusted."""
    health = await queries.reader.health()
    return answers.Status(
        now=moment(int(time.time())),
        updated=moment(health.updated) if health.updated else None,
        version=health.version,
        behind=health.behind,
        unreadable=health.unreadable,
        problems=health.problems,
        signed_in=queries.settings.serve.token is not None,
    )


@router.get("/model")
async def model(trial: Tried) -> answers.Model:
    """The model that `/analyze` uses. The first call to either loads it, which takes seconds."""
    return await trial.model()


@router.post("/analyze", response_model=answers.Record)
async def analyze(text: parameters.Text, trial: Tried) -> Any:
    """The opinion record of a text. Nothing is stored or counted."""
    return await trial.analyze(text)


@router.get("/overview.csv", response_class=CsvResponse)
async def overview_csv(query: Annotated[parameters.OverviewExport, Query()], queries: Asked) -> CsvResponse:
    """`/overview`: a row an entity."""
    answer = await queries.overview(query, query.limit)
    vouch(answer.problems, query)
    return await asyncio.to_thread(exports.of_overview, answer)


@router.get("/aspects.csv", response_class=CsvResponse)
async def aspects_csv(query: Annotated[parameters.AspectsExport, Query()], queries: Asked) -> CsvResponse:
    """`/compare`: a row an entity and aspect."""
    answer = await queries.comparison(query)
    vouch(answer.problems, query)
    return exports.of_aspects(answer)


@router.get("/series.csv", response_class=CsvResponse)
async def series_csv(query: Annotated[parameters.SeriesExport, Query()], queries: Asked) -> CsvResponse:
    """`/series`: a row a point."""
    answer = await queries.series(query)
    vouch(answer.problems, query)
    return exports.of_series(answer)


@router.get("/posts.csv", response_class=CsvResponse)
async def posts_csv(query: Annotated[parameters.PostsExport, Query()], queries: Asked) -> CsvResponse:
    """`/posts`: a row a post, the newest first."""
    found: list[dict[str, Any]] = []
    cursor = None
    while len(found) < query.limit:
        page = await queries.posts(query, min(POSTS_A_READ, query.limit - len(found)), cursor)
        found += page.items
        if not (cursor := page.next):
            break
    return await asyncio.to_thread(exports.of_posts, found, query)
