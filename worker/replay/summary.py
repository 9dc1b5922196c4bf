"""All that a replay found. As it stands, it is the JSON that `--json` prints."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from worker.replay.comparison import Agreement, EntityShift
    from worker.replay.scores import Scores


@dataclass(frozen=True)
class PartitionRange:
    topic: str
    partition: int
    start: int
    end: int


@dataclass(frozen=True)
class Export:
    posts: int
    domain: str
    other_domains: list[str]  # whose posts were left out


@dataclass
class Summary:
    version: int = 1
    model: str = ""
    baseline: str | None = None  # a model's name, or "published"
    published_by: dict[str, int] = field(default_factory=dict)  # the records compared, by their model
    since: str | None = None
    until: str | None = None
    stretches: list[PartitionRange] = field(default_factory=list)
    messages: int = 0
    records: int = 0
    deletions: int = 0
    refused: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by reason
    notices: list[str] = field(default_factory=list)
    scores: "Scores | None" = None
    scores_of_records: "Scores | None" = None  # beside the published opinions, which can be asked nothing
    comparison: "Agreement | None" = None
    entities: "list[EntityShift] | None" = None
    unsure: Export | None = None
