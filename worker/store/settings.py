"""The settings of the aggregates in Redis."""

from pathlib import Path

from pydantic import Field

from worker.section import Section

CENTURY_DAYS = 36_500


class StoreSettings(Section):
    prefix: str = Field(default="absa", pattern=r"^[A-Za-z0-9_.:-]{1,100}$")  # a brace would change the slot
    shards: int = Field(default=1, ge=1, le=1024)

    # How long the buckets of each width are kept. The days cover a year and the year before it.
    minute_buckets_days: float = Field(default=2, gt=0, le=CENTURY_DAYS)
    hour_buckets_days: float = Field(default=35, gt=0, le=CENTURY_DAYS)
    day_buckets_days: float = Field(default=800, gt=0, le=CENTURY_DAYS)

    # A post can be replaced or deleted until this many more have reached its shard, or for this long.
    window_posts: int = Field(default=2_000_000, ge=1)
    window_days: float = Field(default=30, gt=0, le=CENTURY_DAYS)

    # The post store, whose bounds are for each shard. The age runs from a post's analysis.
    max_posts: int = Field(default=100_000, ge=0)  # 0 switches it off
    max_post_days: float = Field(default=30, gt=0, le=CENTURY_DAYS)

    # For a rediss:// URL.
    ca_file: Path | None = None  # trusted besides the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
