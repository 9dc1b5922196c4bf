"""The alert rule on simulated traffic: how many fivefold spikes it catches, and its false alerts."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rich import box
from rich.table import Table
from tqdm import tqdm

from worker.alerts.rule import BASELINE_WINDOWS, PAST_DAYS, Baseline, Numbers, full_baseline, is_jump
from worker.sections import AlertSettings

SEED = 7  # the defaults were chosen on seed 1
VOLUMES = (0.1, 0.5, 1, 2, 3, 5, 10, 20, 50, 100, 1000)  # an entity's negative mentions a minute, on average
MONTHS = 20
SPIKES_A_MONTH = 100
SPIKE, WITHIN_S = 5, 300
ASPECT_SHARES = (0.4, 0.25, 0.15, 0.1, 0.1)
DAYS, DAY_MINUTES = 30, 1440
REPOSTS = {"independent": 0, "clumped": 0.5}  # the mean number that come with a post


class Month:
    """One entity's negative mentions between one check and the next, after a week of history."""

    def __init__(self, volume: float, reposts: float, rule: AlertSettings, draw: np.random.Generator) -> None:
        self.rule, self.reposts, self.draw = rule, reposts, draw
        self.checks = round(60 / rule.check_every_s)  # a minute
        days = np.arange((PAST_DAYS + DAYS) * DAY_MINUTES) / DAY_MINUTES
        rate = 1 + 0.6 * np.sin(2 * np.pi * (days + draw.random()))  # the peak is four times the trough
        for deviation, every_days in ((0.2, 1), (0.15, 15 / DAY_MINUTES)):  # daily and short-term variation
            knots = np.arange(0, days[-1] + 1, every_days)
            rate *= np.interp(days, knots, draw.lognormal(0, deviation, len(knots)))
        self.rate = np.repeat(rate * volume / rate.mean() / self.checks, self.checks)
        self.first = PAST_DAYS * DAY_MINUTES * self.checks
        aspects = [self.posts(self.rate * share) for share in ASPECT_SHARES]
        self.series = [np.sum(aspects, axis=0), *aspects]

    def posts(self, rate: Numbers) -> Numbers:
        counts: Numbers = self.draw.poisson(rate / (1 + self.reposts))
        if self.reposts:
            counts[counts > 0] += self.draw.negative_binomial(counts[counts > 0], 1 / (1 + self.reposts))
        return counts

    def jumps(self, counts: Numbers, checks: Numbers, extra: Numbers | int = 0) -> Numbers:
        """What the worker would find at the end of each of these steps, from the buckets that it reads."""
        rule, minutes = self.rule, counts.reshape(-1, self.checks).sum(axis=1)
        so_far = np.concatenate([[0], counts.cumsum()])
        starts = checks // self.checks - rule.window_minutes
        negative = so_far[checks + 1] - so_far[starts * self.checks] + extra
        length = (checks + 1) / self.checks - starts
        span = BASELINE_WINDOWS * rule.window_minutes
        mean = (so_far[starts * self.checks] - so_far[(starts - span) * self.checks]) / span
        found = is_jump(negative, length, Baseline(mean, np.ones(1)), rule)  # quick, and rules out no jump
        recent = sliding_window_view(minutes, span)[starts[found] - span]
        past = (checks[found] // self.checks // 60)[:, None] - 24 * np.arange(1, PAST_DAYS + 1)
        usual = full_baseline(recent, minutes.reshape(-1, 60).sum(axis=1)[past])
        found[found] = is_jump(negative[found], length[found], usual, rule)
        return found

    def false_alerts(self) -> int:
        """For the entity or any of its aspects."""
        checks = np.arange(self.first, len(self.rate))
        alerts, calm_again = 0, 0.0
        for check in checks[np.any([self.jumps(counts, checks) for counts in self.series], axis=0)]:
            if check >= calm_again:
                alerts, calm_again = alerts + 1, check + self.rule.cooldown_minutes * self.checks
        return alerts

    def caught(self) -> int:
        """Of spikes at any time of day, each on its own. One check is lost to a spike's start between two."""
        steps = int(WITHIN_S / self.rule.check_every_s) - 1
        checks = self.draw.integers(self.first, len(self.rate) - steps, (SPIKES_A_MONTH, 1)) + np.arange(
            steps
        )
        extra = self.posts(self.rate[checks] * (SPIKE - 1)).cumsum(axis=1)
        return int(self.jumps(self.series[0], checks, extra).any(axis=1).sum())


def simulate(volume: float, reposts: float, rule: AlertSettings, months: int, seed: int) -> dict[str, float]:
    draw = np.random.default_rng([seed, int(volume * 1000)])
    each = (Month(volume, reposts, rule, draw) for _ in range(months))
    caught, false = np.sum([(month.caught(), month.false_alerts()) for month in each], axis=0).tolist()
    return {
        "caught_percent": round(100 * caught / months / SPIKES_A_MONTH, 1),
        "false_alerts_a_month": round(false / months, 2),
    }


def measure() -> dict[str, Any]:
    rows = [
        {"negative_a_minute": volume}
        | {
            name: simulate(volume, reposts, AlertSettings(), MONTHS, SEED)
            for name, reposts in REPOSTS.items()
        }
        for volume in tqdm(VOLUMES, "Simulating", unit="volume", leave=False, disable=None)
    ]
    return {"seed": SEED, "months": MONTHS, "spikes": MONTHS * SPIKES_A_MONTH, "volumes": rows}


def show(run: dict[str, Any]) -> Table:
    caption = (
        f"Each from {run['months']} simulated months of one entity, and {run['spikes']:,} fivefold spikes."
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
    headings = ["Caught in 5 min", "False a month", "With reposts: caught", "False a month"]
    for heading in ("Negative a minute", *headings):
        table.add_column(heading, justify="right")
    for row in run["volumes"]:
        pairs = [(f"{row[n]['caught_percent']}%", f"{row[n]['false_alerts_a_month']:.2f}") for n in REPOSTS]
        table.add_row(f"{row['negative_a_minute']:,}", *(cell for pair in pairs for cell in pair))
    return table
