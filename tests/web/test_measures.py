import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.web.measures import compare, contribution, sentiment

counts = st.lists(st.integers(0, 500), min_size=3, max_size=3)


@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=8))
def test_contributions_add_up_to_the_change(aspects):
    tables = np.array(aspects)
    whole = tables.sum(axis=0)
    parts = [contribution(table, whole)[0] for table in tables]
    if whole.sum(axis=1).all():
        assert sum(parts) == pytest.approx(sentiment(whole[0]).net - sentiment(whole[1]).net, abs=0.06)
    else:
        assert set(parts) == {None}


def test_a_sore_point_that_comes_up_more_often_explains_the_fall():
    steady, sore = np.array([[800, 0, 200], [800, 0, 200]]), np.array([[40, 0, 360], [5, 0, 45]])
    points, explains = contribution(sore, steady + sore)
    assert explains and points < -30
    assert not contribution(steady, steady + sore)[1]


@pytest.mark.parametrize("size", [10, 30, 1000])
def test_the_margin_holds_the_truth_about_95_times_in_100(size):
    samples = map(sentiment, np.random.default_rng(1).multinomial(size, [0.7, 0.1, 0.2], 2000))
    assert 0.92 < np.mean([abs(each.net - 50) <= each.margin for each in samples]) < 0.985


def test_chance_is_seldom_called_a_change():
    pairs = np.random.default_rng(1).multinomial(200, [0.5, 0.2, 0.3], (1000, 2))
    assert np.mean([not compare(*pair, 1)["change"].uncertain for pair in pairs]) < 0.07


def test_a_longer_period_is_no_rise_in_volume():
    assert compare(np.array([102, 0, 0]), np.array([100, 0, 0]), 1.02)["change"].volume == 0
