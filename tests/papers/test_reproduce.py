from pathlib import Path
from statistics import fmean

import pytest
import torch

from absa_nn.models.folder import WEIGHTS
from absa_nn.models.gti import taggers
from absa_nn.models.gti.features import GROUPS
from absa_nn.models.insight.settings import Settings
from absa_nn.models.registry import load_model
from absa_nn.results import GENERAL
from tests.papers.made_up import absa, write_reviews, write_tweets
from training.evaluate import evaluate
from training.papers import reproduce, runs
from training.papers.gti import train
from training.papers.published import PAIRS
from training.readers import read_corpus


@pytest.fixture
def without_tagger(monkeypatch):
    monkeypatch.setitem(taggers.MODULES, "spacy", ("no_such_tagger",))
    monkeypatch.setattr(train, "COSTS", (0.02,))


def test_the_published_figures_have_the_papers_means():
    assert [round(fmean(each), 1) for each in zip(*(pair.paper for pair in PAIRS), strict=True)] == [
        47.5,
        77.1,
    ]


def test_it_prints_every_table_and_trains_again_only_what_changed(tmp_path, monkeypatch, without_tagger):
    def run():
        result = absa("reproduce", tmp_path, "--out", out, "--vectors", tmp_path / "glove.txt")
        assert result.exit_code == 0, result.output
        return result.stdout, {path: path.stat().st_mtime_ns for path in out.glob(f"*/{WEIGHTS}")}

    out, pair = tmp_path / "out", PAIRS[0]
    monkeypatch.setattr(reproduce, "PAIRS", [pair])
    monkeypatch.setattr(runs, "Settings", lambda: Settings(dimensions=8, filters=4, epochs=1))
    write_reviews(tmp_path / pair.file("train"))
    write_reviews(tmp_path / pair.file("test"), ["In the rain"])
    write_tweets(tmp_path / runs.STOMPOL_TRAINING)
    write_tweets(tmp_path / runs.STOMPOL_TEST, ["Sabemos que"])
    (tmp_path / "glove.txt").write_text("the 1 2 3\n")

    report, first = run()
    for expected in (
        "English restaurants",
        "58.3",
        "88.1",
        "68.1",
        "glove.txt",
        "+ negations",
        "Default model",
    ):
        assert expected in report
    assert ((out / "tables.md").read_text(), "<svg" in (out / "plot.svg").read_text()) == (report, True)
    (out / "insight-english-restaurants" / runs.RECEIPT).unlink()  # as if it was interrupted
    again, second = run()
    assert again == report
    assert [path.parent.name for path in first if first[path] != second[path]] == [
        "insight-english-restaurants"
    ]


def test_a_missing_corpus_is_named_before_any_training(tmp_path):
    result = absa("reproduce", tmp_path, "--out", tmp_path / "out", "--only", "insight")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert str(Path(PAIRS[0].file("train"))) in result.stderr


def test_gti_with_lemmas_only_beats_the_commonest_label_on_stompol(shared, tmp_path, without_tagger):
    run = runs.gti_run("simplemma", GROUPS, shared / "data", tmp_path)
    run.ensure_trained(print)
    scores = evaluate(load_model(run.folder, torch.device("cpu")), read_corpus(run.test, GENERAL), GENERAL)
    # It gets 368 right, 56.3%, with the cost that cross-validation picks; the commonest label gets 51.2.
    # The target is 59.5, which neither this nor the 59.3 with spaCy's tags meets. The paper's own figure is
    # not quoted, since our copy lacks its tables.
    assert (scores.polarity_decisions, scores.polarity_accuracy >= 56.2) == (654, True)
