"""What counts as a jump. The worker and the simulation both use this rule."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.sections import AlertSettings

Numbers = NDArray[Any]

BASELINE_WINDOWS = 12  # the recent baseline is this many windows long: an hour, by default
WARM_UP_WINDOWS = 3  # an entity that has been heard of for less has no baseline yet
PAST_DAYS = 7


class Baseline(NamedTuple):
    rate: Numbers  # negative mentions a minute
    dispersion: Numbers  # their variance over their mean; 1 if they come independently


def daily_baseline(same_hours: Numbers) -> Baseline:
    """From this hour's count on past days (the last axis). The median leaves out an earlier crisis."""
    rate = np.median(same_hours, axis=-1) / 60 if same_hours.shape[-1] else np.zeros(same_hours.shape[:-1])
    return Baseline(rate, np.ones_like(rate))


def full_baseline(minutes: Numbers, same_hours: Numbers) -> Baseline:
    """The higher of the rate just before the window, and the rate at this time of day."""
    total = minutes.sum(axis=-1) + 1  # silence does not prove a rate of zero
    # Reposts come in clumps. Steps between minutes show that, and unlike the variance they ignore a trend.
    dispersion = np.square(np.diff(minutes)).sum(axis=-1) / (2 * total)
    rate = np.maximum(total / minutes.shape[-1], daily_baseline(same_hours).rate)
    return Baseline(rate, np.maximum(dispersion, 1))


def is_jump(negative: Numbers, minutes: Numbers | float, usual: Baseline, rule: AlertSettings) -> Numbers:
    """Whether that many negative mentions, in a window that long, are too many."""
    expected = np.maximum(usual.rate * minutes, 1e-9)
    # Poisson's likelihood ratio, which unlike (count - mean) / deviation holds for small counts.
    deviance = 2 * (negative * np.log(np.maximum(negative, 1) / expected) - (negative - expected))
    jumped: Numbers = (
        (negative >= rule.min_negative)
        & (negative >= rule.min_ratio * expected)
        & (deviance >= rule.min_sigmas**2 * usual.dispersion)
    )
    return jumped
