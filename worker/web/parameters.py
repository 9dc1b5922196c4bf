"""What a request may ask, with its limits. An unknown parameter is an error, never silently ignored."""

import time
from datetime import datetime
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

import tzdata  # noqa: F401  # slim systems lack the zones, or old names that browsers send (Asia/Calcutta)
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from absa_nn.results import Polarity
from worker.sections import StoreSettings
from worker.web.timeline import PRESETS_S, Preset, Span, Step, Timeline

MAX_COMPARED = 8
MAX_TEXT = 10_000

Name = Annotated[str, Field(min_length=1, max_length=1000)]
Names = Annotated[
    list[Name], Field(min_length=1, max_length=MAX_COMPARED, description="Repeat it for each entity")
]
Aspect = Annotated[Name | None, Field(description="A label such as FOOD#QUALITY, or FOOD for all under it")]
Cursor = Annotated[str | None, Field(max_length=4000, description="The `next` of the page before")]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Sort = Literal["volume", "net", "volume_change", "net_change", "name"]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AnywayFlag(Parameters):
    anyway: bool = Field(default=False, description="Answer even if the totals may be wrong")


class RangeQuery(Parameters):
    range: Preset | Literal["all"] | None = Field(
        default=None,
        description="The time up to now. Without `start`, 7d. A series of `all` is of the last year",
    )
    start: datetime | None = Field(
        default=None, description="RFC 3339, epoch seconds or milliseconds, or a date or time in `tz`"
    )
    end: datetime | None = Field(default=None, description="Like `start`, and excluded. Default: now")
    tz: str = Field(default="UTC", max_length=64, description="An IANA time zone, where days begin")

    @field_validator("tz")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("should be an IANA time zone, such as Europe/Madrid") from None
        return name

    @field_validator("start", "end")
    @classmethod
    def _plausible(cls, given: datetime | None) -> datetime | None:
        if given and not 1970 <= given.year < 9999:
            raise ValueError("should lie between the years 1970 and 9998")
        return given

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if self.range and (self.start or self.end):
            raise ValueError("give range, or start and end, not both")
        if self.end and not self.start:
            raise ValueError("end needs start")
        return self

    def locate(self, store: StoreSettings) -> tuple[Timeline, Span]:
        timeline = Timeline(store, ZoneInfo(self.tz), time.time())
        if self.range == "all":
            return timeline, timeline.lifetime()

        def seconds(given: datetime) -> int:
            return int(given.replace(tzinfo=given.tzinfo or timeline.zone).timestamp())

        start = seconds(self.start) if self.start else timeline.now - PRESETS_S[self.range or "7d"]
        end = seconds(self.end) if self.end else max(timeline.now, start + 1)
        return timeline, timeline.span(start, end)


class EntitiesQuery(AnywayFlag):
    entity: Name | None = Field(default=None, description="Only this one")
    limit: int = Field(default=100, ge=1, le=1000)
    offset: Offset = 0


class RankingQuery(RangeQuery):
    q: str = Field(default="", max_length=1000, description="Part of a name, in any case")
    sort: Sort = "volume"
    order: Literal["desc", "asc"] = "desc"
    offset: Offset = 0


class OverviewQuery(RankingQuery):
    limit: int = Field(default=25, ge=1, le=1000)


class SummaryQuery(RangeQuery):
    entity: Name


class CompareQuery(RangeQuery):
    entity: Names


class SeriesQuery(CompareQuery):
    aspect: Aspect = None
    step: Step | None = Field(default=None, description="Default: one that gives up to 100 points")


class PostFilter(RangeQuery):
    entity: Name
    aspect: Aspect = None
    polarity: Polarity | None = Field(default=None, description="Of the aspect, or else towards the entity")


class PostsQuery(PostFilter):
    limit: int = Field(default=20, ge=1, le=100)
    cursor: Cursor = None


class AlertsQuery(RangeQuery):
    entity: Name | None = None
    limit: int = Field(default=20, ge=1, le=100)
    cursor: Cursor = None


class OverviewExport(RankingQuery, AnywayFlag):
    limit: int = Field(default=100_000, ge=1, le=100_000)


class AspectsExport(CompareQuery, AnywayFlag):
    pass


class SeriesExport(SeriesQuery, AnywayFlag):
    pass


class PostsExport(PostFilter):
    limit: int = Field(default=5000, ge=1, le=5000)


class Text(Parameters):
    text: str = Field(max_length=MAX_TEXT)
    domain: Name = "general"
    entity: Name | None = Field(default=None, description="What the text is about, if that is known")
