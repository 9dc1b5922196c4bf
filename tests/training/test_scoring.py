import pytest

from training import scoring

P, U, N = "positive", "neutral", "negative"
DECISIONS = [(P, P), (P, P), (P, N), (N, N), (N, U), (None, P)]


def test_aspect_f1_is_micro_averaged_and_counts_aspects_found_where_there_are_none():
    gold, found = [{"a", "b"}, {"a"}, set()], [{"a"}, {"a", "c"}, {"b", "c"}]
    assert scoring.aspect_f1(gold, found) == pytest.approx(50)  # precision 2/5, recall 2/3


def test_a_conflict_is_a_miss():
    assert scoring.accuracy(DECISIONS) == pytest.approx(50)


def test_macro_measures_run_over_the_gold_polarities():
    assert scoring.mean_recall(DECISIONS) == pytest.approx(100 * (2 / 3 + 1 / 2) / 2)
    assert scoring.macro_f1(DECISIONS) == pytest.approx(100 * (4 / 6 + 2 / 4) / 2)


def test_nothing_to_score_is_none():
    assert {
        scoring.aspect_f1([], []),
        scoring.accuracy([]),
        scoring.macro_f1([]),
        scoring.mean_recall([]),
    } == {None}
