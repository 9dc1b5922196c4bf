"""The names of keys and fields. This is a stored format: worker/store/README.md describes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, cast

from absa_nn.results import Polarity
from worker.sections import StoreSettings

FORMAT = "v1"
DAY_S = 86_400

SIGNS: dict[Polarity, str] = {"positive": "+", "neutral": "=", "negative": "-"}
POLARITIES = {sign: polarity for polarity, sign in SIGNS.items()}

Resolution = Literal["minute", "hour", "day"]
WIDTHS_S: dict[Resolution, int] = {"minute": 60, "hour": 3600, "day": DAY_S}

Kind = Literal["mentions", "aspects"]  # the two hashes of each bucket
LIFETIME = "total"  # stands where a bucket's name does


class Bucket(NamedTuple):
    resolution: Resolution
    start: int  # epoch seconds

    def __str__(self) -> str:
        return f"{self.resolution}:{self.start}"

    @classmethod
    def parse(cls, name: str) -> Self:
        resolution, start = name.split(":")
        return cls(cast(Resolution, resolution), int(start))


def oldest_starts(settings: StoreSettings, now: float) -> dict[Resolution, int]:
    """The start of the oldest bucket that is kept, at each resolution."""
    days = (settings.minute_buckets_days, settings.hour_buckets_days, settings.day_buckets_days)
    return {
        resolution: int(now - kept * DAY_S) // width * width
        for (resolution, width), kept in zip(WIDTHS_S.items(), days, strict=True)
    }


class PostKeys(NamedTuple):
    """Where 0.2.0 kept posts. They move to the archive."""

    records: str
    places: str
    shelves: str
    sizes: str
    ages: str


def root_key(prefix: str, shard: int) -> str:
    return f"{prefix}:{FORMAT}:{{{shard}}}:root"


@dataclass(frozen=True)
class Keys:
    """The keys of one generation of one shard. No text from a post is ever part of a key."""

    prefix: str
    shard: int
    generation: str

    @property
    def root(self) -> str:
        return root_key(self.prefix, self.shard)

    @property
    def state(self) -> str:
        return self.named("state")

    @property
    def buckets(self) -> str:
        return self.named("buckets")

    @property
    def cells(self) -> str:
        return self.named("cells")

    @property
    def window(self) -> str:
        return self.named("window")

    @property
    def sizes(self) -> str:
        return self.named("sizes")

    @property
    def snapshots(self) -> str:
        return self.named("snapshots")

    @property
    def deferred(self) -> str:
        return self.named("deferred")

    @property
    def unsettled(self) -> str:
        return self.named("unsettled")

    @property
    def old_window(self) -> tuple[str, ...]:
        """The two hashes of 0.2.0's window, and then their names while their posts move to ours."""
        return tuple(
            self.named(f"{name}:{age}") for name in ("posts", "moving") for age in ("newer", "older")
        )

    @property
    def old_posts(self) -> PostKeys:
        return PostKeys(*(self.named(f"kept:{name}") for name in PostKeys._fields))

    def counts(self, period: str) -> tuple[str, str]:
        """The hashes of mentions and of aspects, for LIFETIME or a bucket's name."""
        return self.hash("mentions", period), self.hash("aspects", period)

    def hash(self, kind: Kind, period: str) -> str:
        return self.named(f"{kind}:{period}")

    def named(self, name: str) -> str:
        return f"{self.prefix}:{FORMAT}:{{{self.shard}}}:{self.generation}:{name}"


def offset_field(topic_id: str, partition: int) -> str:
    return f"offset:{topic_id}:{partition}"


def goal_field(topic_id: str, partition: int) -> str:
    """Where the partition ended when a worker last took it up."""
    return f"goal:{topic_id}:{partition}"


def mended_field(topic_id: str, partition: int) -> str:
    """How far the archive has looked for versions whose earlier ones had left the window."""
    return f"mended:{topic_id}:{partition}"


def whole_field(topic_id: str, partition: int) -> str:
    """From this offset on, every record was counted: compaction had removed none."""
    return f"whole:{topic_id}:{partition}"


def first_field(topic_id: str, partition: int) -> str:
    """After a gap: where counting resumed."""
    return f"first:{topic_id}:{partition}"


def mention_cell(entity: str, sign: str) -> str:
    return entity + sign


def mention_cells(entities: Iterable[str]) -> list[str]:
    """Three an entity, in the order of SIGNS."""
    return [mention_cell(entity, sign) for entity in entities for sign in SIGNS.values()]


def aspect_cell(entity: str, aspect: str, sign: str) -> str:
    """The length says where the entity ends, so names need no escaping and cannot collide."""
    return f"{len(entity)}:{entity}{aspect}{sign}"


def parse_mention_cell(cell: str) -> tuple[str, Polarity]:
    return cell[:-1], POLARITIES[cell[-1]]


def parse_aspect_cell(cell: str) -> tuple[str, str, Polarity]:
    length, _, names = cell.partition(":")
    cut = int(length)
    return names[:cut], names[cut:-1], POLARITIES[cell[-1]]
