from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.bootstrap import difference, ratio

COUNTS = st.integers(1, 6).flatmap(lambda asked: st.tuples(st.integers(0, asked), st.just(asked)))


def test_intervals_are_those_of_drawing_the_posts_one_by_one():
    random = np.random.default_rng(1)
    asked = random.integers(1, 6, 400)
    first = random.binomial(asked, random.beta(2, 1, 400))
    second = np.maximum(first - random.binomial(1, 0.2, 400), 0)
    drawn = random.integers(0, 400, (4000, 400))
    for found, numerators in (
        (ratio(Counter(zip(first.tolist(), asked.tolist(), strict=True))), first),
        (
            difference(Counter(map(tuple, np.stack([first, asked, second, asked], 1).tolist()))),
            first - second,
        ),
    ):
        expected = np.quantile(100 * numerators[drawn].sum(1) / asked[drawn].sum(1), [0.025, 0.975])
        assert (found.low, found.high) == pytest.approx(expected, abs=0.3)
        assert found.value == pytest.approx(100 * numerators.sum() / asked.sum())


@given(st.lists(COUNTS, min_size=1))
def test_order_of_the_posts_changes_nothing_and_a_model_never_beats_itself(posts):
    assert ratio(Counter(posts)) == ratio(Counter(reversed(posts)))
    gain = difference(Counter(post + post for post in posts))
    assert (gain.value, gain.low, gain.high, gain.significant) == (0, 0, 0, False)


def test_a_few_posts_that_lean_one_way_are_not_significant():
    assert [difference({(1, 1, 0, 1): posts}).significant for posts in (1, 5, 6)] == [False, False, True]


def test_equal_models_differ_significantly_about_one_time_in_twenty():
    random = np.random.default_rng(2)
    kinds = (1, 1, 1, 1), (1, 1, 0, 1), (0, 1, 1, 1), (0, 1, 0, 1)
    trials = random.multinomial(300, [0.7, 0.1, 0.1, 0.1], 400).tolist()
    assert 5 <= sum(difference(dict(zip(kinds, posts, strict=True))).significant for posts in trials) <= 32


def test_nothing_to_score_is_none():
    assert (ratio({}), ratio({(0, 0): 3}), difference({(1, 1, 0, 0): 3})) == (None, None, None)
