import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.web.chance import z_score
from worker.web.measures import SCORES, compare, sentiment

counts = st.lists(st.integers(0, 5) | st.integers(0, 10**8), min_size=3, max_size=3)


@pytest.mark.parametrize("size", [10, 30, 1000])
def test_the_margin_holds_the_truth_about_95_times_in_100(size):
    samples = map(sentiment, np.random.default_rng(1).multinomial(size, [0.7, 0.1, 0.2], 2000))
    assert 0.92 < np.mean([abs(each.net - 50) <= each.margin for each in samples]) < 0.985


@pytest.mark.parametrize("sizes", [(1, 300), (3, 3), (5, 100), (12, 12), (28, 28), (200, 200), (30, 5000)])
@pytest.mark.parametrize("shares", [(0.5, 0.2, 0.3), (0.9, 0, 0.1), (0.03, 0.95, 0.02)])
def test_chance_is_seldom_called_a_change(sizes, shares):
    pairs = np.random.default_rng(1).multinomial(sizes, shares, (1000, 2))
    assert np.mean([not compare(*pair, 1)["change"].uncertain for pair in pairs]) < 0.06


@pytest.mark.parametrize(("size", "is_uncertain"), [(1, True), (2, True), (5, False), (28, False)])
def test_praise_that_turns_to_blame_is_a_change_in_all_but_the_least_samples(size, is_uncertain):
    assert compare(np.array([0, 0, size]), np.array([size, 0, 0]), 1)["change"].uncertain == is_uncertain


@given(counts, counts)
def test_swapping_the_periods_turns_the_z_score_round(now, before):
    assert z_score(now, before, SCORES) == pytest.approx(-z_score(before, now, SCORES), abs=1e-3)


def test_a_longer_period_is_no_rise_in_volume():
    assert compare(np.array([102, 0, 0]), np.array([100, 0, 0]), 1.02)["change"].volume == 0
