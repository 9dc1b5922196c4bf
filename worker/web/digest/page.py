"""A digest as one HTML page, which has no script and fetches nothing."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import jinja2

from worker.web.digest import wording
from worker.web.digest.contents import Brand, Digest
from worker.web.timeline import STEPS_S

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
BAR_PIXELS = 56
ROOMY_BARS = 9  # so many have room for their figures on a phone
LABELS = {"1d": "%a %-d", "1w": "%-d %b", "1mo": "%b", "3mo": "%b %Y", "1y": "%Y", "6h": "%a %H:%M"}


class Bar(NamedTuple):
    label: str
    figure: str
    heights: list[int]  # positive, neutral and negative
    is_partial: bool


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    source = (files(__package__) / "digest.html").read_text("utf-8")
    # Gmail cuts a message off at 102 kB, so the template's indents go.
    return environment.from_string(re.sub(r"\n\s*", "", source))


def render(digest: Digest, dashboard_url: str | None) -> str:
    return _template().render(
        digest=digest, say=wording, bars=bars, dashboard_url=dashboard_url, policy=POLICY
    )


def bars(brand: Brand, zone: str) -> Iterator[Bar]:
    scale = BAR_PIXELS / max(1, *(point.total for point in brand.points))
    is_roomy = len(brand.points) <= ROOMY_BARS
    for at, point in enumerate(brand.points):
        label = point.time.astimezone(ZoneInfo(zone)).strftime(LABELS.get(brand.step, "%H:%M"))
        counts = point.positive, point.neutral, point.negative
        is_short = (point.end - point.start).total_seconds() < 0.9 * STEPS_S[brand.step]
        yield Bar(
            label if is_roomy or at % 2 else "",
            f"{point.total:,}" if is_roomy else "",
            [max(round(count * scale), count > 0) for count in counts],
            is_short and at in (0, len(brand.points) - 1),
        )
