"""The API's responses. The OpenAPI description is made from these, and from the opinion record's schema."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from worker.store.collectors import CollectorStatus
from worker.store.layout import Resolution
from worker.web.timeline import Step


class Error(BaseModel):
    error: str
    position: int | None = Field(default=None, description="Of the fault in `text`, in code points from 0")


class PolarityCounts(BaseModel):
    positive: int
    neutral: int
    negative: int


class PostCounts(PolarityCounts):
    total: int = Field(description="Less than their sum if a post has opinions of two polarities")


class Lifetime(BaseModel):
    entity: str
    mentions: PolarityCounts
    aspects: dict[str, PolarityCounts]


class Sentiment(PolarityCounts):
    total: int
    net: float | None = Field(description="Positive less negative, in percent of the total")
    margin: float | None = Field(description="Half of the 95% interval of `net`")
    uncertain: bool = Field(description="Whether the total is under 30")


class Change(BaseModel):
    volume: float | None = Field(
        description="In percent, at equal length. Null if mentions began after the previous period did"
    )
    net: float | None = Field(description="In points")
    uncertain: bool = Field(description="Whether chance alone could explain the change in `net`")


class Period(BaseModel):
    start: datetime
    end: datetime


class Range(Period):
    """What was counted, which may differ from what was asked. For `all`, it starts in 1970."""

    rounded_to: Resolution | None = Field(description="The UTC bucket that an edge had to move to, if any")
    previous: Period | None = Field(default=None, description="What `change` compares with, if it is kept")


class Noted(BaseModel):
    notes: list[str] = Field(description="What the archive lacks of this answer")


class Ranged(Noted):
    range: Range
    problems: list[str] = Field(description="Why the counts may be wrong. Empty when they can be trusted")


class Compared(BaseModel):
    mentions: Sentiment
    previous: Sentiment | None
    change: Change | None


class Ranked(Compared):
    entity: str
    share: float | None = Field(description="Of voice: in percent of all entities' mentions")


class Overview(Ranged, Compared):
    active: int = Field(description="How many entities were mentioned in the range")
    matches: int = Field(description="How many entities all the pages hold")
    entities: list[Ranked]


class AspectSummary(BaseModel):
    aspect: str
    opinions: Sentiment
    previous: Sentiment | None
    contribution: float | None = Field(description="Its part of the change in all opinions' `net`, in points")
    explains: bool = Field(description="Whether the contribution is beyond chance, for so many aspects")


class AspectGroup(AspectSummary):
    """The aspects that share the part before #."""

    parts: list[AspectSummary]


class Cause(BaseModel):
    name: str = Field(description="A label, a group, or an attribute across groups such as #PRICES")
    aspect: str = Field(description="What to ask `/posts` for: of an attribute, its label that moved most")
    contribution: float
    is_overall: bool = Field(description="Whether only remarks on the whole moved, such as HOTEL#GENERAL")


class Found(Ranged, Compared):
    entity: str | None
    unread: int | None = Field(description="Posts in a language that the model cannot read, if known")


class Summary(Found):
    entity: str
    opinions: Sentiment = Field(description="Of all its aspects together")
    previous_opinions: Sentiment | None
    aspects: list[AspectGroup]
    cause: Cause | None = Field(description="What moved that `net` most, if anything did beyond chance")


class Share(BaseModel):
    posts: int = Field(description="With a negative opinion on it")
    share: float = Field(description="In percent of the entity's posts")


class Complaints(BaseModel):
    posts: int = Field(description="The entity's posts in the archive")
    aspects: dict[str, Share]
    groups: dict[str, Share]


class Column(BaseModel):
    entity: str
    mentions: Sentiment
    previous: Sentiment | None
    change: Change | None
    aspects: dict[str, Sentiment] = Field(description="By label")
    groups: dict[str, Sentiment] = Field(description="By the part before #")
    complaints: Complaints | None = Field(description="Null if the archive cannot say")


class Comparison(Ranged):
    entities: list[Column]


class Point(Sentiment, Period):
    time: datetime = Field(description="Where its step begins. It counts `start` to `end`")
    entity: str | None


class Series(Ranged):
    step: Step
    points: list[Point]


class BreakdownRow(BaseModel):
    value: str = Field(description="Empty for the posts that lack the field")
    mentions: Sentiment


class Breakdown(Ranged):
    by: str
    distinct: int = Field(description="How many values there are, of which `rows` has the commonest")
    rows: list[BreakdownRow]


class Value(BaseModel):
    value: str
    posts: int


class FilterField(BaseModel):
    name: str
    distinct: int = Field(description="How many values there are, of which `values` has the commonest")
    values: list[Value]


class Filters(Ranged):
    posts: int
    unread: int
    fields: list[FilterField] = Field(description="Each as if `where` did not name it")


class Page(BaseModel):
    enabled: bool = Field(description="False if the settings switch these off")
    items: list[dict[str, Any]] = Field(description="Newest first")
    next: str | None = Field(description="The `cursor` of the next page. Null on the last")


class Posts(Page, Noted):
    items: list[dict[str, Any]] = Field(description="Records, each with its `key`, `topic` and `copies`")
    max_posts: int = Field(default=2**53 - 1, description="The archive has no bound")
    max_days: float = Field(description="For how long after its analysis a text is kept")


class ArchiveStatus(BaseModel):
    behind: int | None = Field(description="Records that wait to be archived, if known")
    problem: str | None = Field(description="Why none is being archived")
    complete_since: datetime | None = Field(description="Set if it may lack earlier posts")


State = Literal["lost", "no_worker", "stalled", "catching_up", "unknown", "new", "ok"]


class Waiting(BaseModel):
    analysis: int | None = Field(description="Messages in the inputs, if Kafka says")
    counting: int = Field(description="Records in the opinions topic")


class Status(BaseModel):
    now: datetime
    state: State = Field(description="The first of these that holds. `lost`: Redis had more, as by a restart")
    warnings: list[str] = Field(description="A sentence for each that holds, but for `new` and `ok`")
    workers: int | None = Field(description="How many run, if Kafka says")
    waiting: Waiting = Field(description="In offsets, so roughly. 0 while the workers keep up")
    is_new: bool = Field(description="Whether no post was ever analysed")
    updated: datetime | None = Field(description="When the counts last took in a batch")
    version: str = Field(description="Differs once any count does")
    behind: int = Field(description="All that is `waiting`")
    unreadable: int = Field(description="Records that were skipped as foreign")
    problems: list[str]
    archive: ArchiveStatus
    collectors: list[CollectorStatus]
    signed_in: bool = Field(description="Whether a token guards this server")


class Model(BaseModel):
    name: str
    domains: list[str]
    max_text_length: int = Field(description="Of `/analyze`, in code points")
