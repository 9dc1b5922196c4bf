import numpy as np
import orjson
import pytest
import torch

from absa_nn import Analyzer, Mention
from absa_nn.models.folder import CONFIG, TOKENIZER, WEIGHTS, read_folder
from absa_nn.models.insight.folder import InsightFolder
from absa_nn.models.insight.words import tokenise_whole
from absa_nn.models.registry import load_model
from absa_nn.text.mmseg import Mmseg
from tests.papers.made_up import SMALL, absa, write_reviews, write_tweets
from training.documents import AspectLabel, Corpus, Document, Passage
from training.evaluate import mark
from training.papers.insight import fit

BRAKES, SADDLE = "BRAKES#QUALITY", "SADDLE#RIDE_COMFORT"


@pytest.fixture
def train(tmp_path):
    def run(*options, corpus=None):
        corpus = corpus or write_reviews(tmp_path / "bikes.xml")
        return absa("train", corpus, "--arch", "insight", "--out", tmp_path / "out", *SMALL, *options)

    return run


def verdicts(result):
    return [(opinion.entity, opinion.aspect, opinion.polarity) for opinion in result.opinions]


def test_it_learns_both_tasks_and_is_scored_like_any_model(insight_folder, tmp_path):
    unseen = write_reviews(tmp_path / "unseen.xml", ["In the rain"])
    scores = orjson.loads(absa("evaluate", unseen, "--model", insight_folder, "--json").stdout)
    assert min(scores["aspect_f1"], scores["polarity_accuracy"]) > 90


def test_a_task_that_it_lacks_is_null(insight_folder, tmp_path):
    result = absa("evaluate", write_tweets(tmp_path / "tweets.xml"), "--model", insight_folder, "--json")
    scores = orjson.loads(result.stdout)
    assert (scores["aspect_f1"], scores["polarity_accuracy"]) == (None, None)


def test_each_entity_gets_the_opinions_of_its_own_sentence(insight_folder):
    text = "Acme the brakes felt great. Later we rode home. Bolt the seat felt awful."
    mentions = [Mention("acme", 0, 4), Mention("bolt", 48, 52)]
    (result,) = Analyzer.load(insight_folder).analyze([text], mentions=[mentions])
    assert verdicts(result) == [("acme", BRAKES, "positive"), ("bolt", SADDLE, "negative")]
    assert (result.polarity, result.entities) == ("neutral", {"acme": "positive", "bolt": "negative"})
    assert text[slice(*result.opinions[1].sentence)] == "Bolt the seat felt awful."


def test_a_keyword_is_an_aspect_that_the_polarity_network_judges(insight_folder):
    (result,) = Analyzer.load(insight_folder).analyze(
        ["Today the bell felt awful."], subjects=["acme"], keywords=[[Mention("BELL#GENERAL", 10, 14)]]
    )
    assert ("acme", "BELL#GENERAL", "negative") in verdicts(result)


def test_serving_and_scoring_split_a_long_sentence_where_training_cuts_it(insight_folder):
    text = "later we rode home " * 30 + "today the seat felt awful"
    (result,) = Analyzer.load(insight_folder).analyze([text])
    assert (None, SADDLE, "negative") in verdicts(result)
    assert result.opinions[-1].sentence == (0, len(text))
    assert len(tokenise_whole([text], Mmseg({}), 12)[0]) == 12
    document = Document((Passage(text, {"general": [AspectLabel(SADDLE, "negative")]}),))
    (marks,) = mark(load_model(insight_folder, torch.device("cpu")), Corpus([document]), "general")
    assert marks.found_aspects == [{opinion.aspect for opinion in result.opinions}]
    assert marks.of_aspects == [("negative", "negative")]


def test_english_has_one_embedding_space_and_chinese_two_and_a_dictionary(insight_folder, train, tmp_path):
    english = orjson.loads((insight_folder / TOKENIZER).read_bytes())
    assert (english["aspect_words"], english["chinese"], "comfort" in english["words"]) == (None, {}, True)
    corpus = tmp_path / "zh.xml"
    label = '<Opinion category="DISPLAY#QUALITY" polarity="positive"/>'
    corpus.write_text(f"<R><sentence><text>这屏幕非常清晰</text>{label}</sentence></R>", "utf-8")
    assert "Too little data" in train("--epochs", 1, corpus=corpus).stdout
    chinese = orjson.loads((tmp_path / "out" / TOKENIZER).read_bytes())
    assert (chinese["words"], chinese["aspect_words"]) == (
        ["这", "屏幕", "非常", "清晰"],
        ["display", "quality"],
    )


def test_the_variants_train_and_load(train, tmp_path):
    assert (
        train("--epochs", 2, "--set", "average_pooling=true", "--set", "aspect_dimensions=4").exit_code == 0
    )
    polarity = read_folder(tmp_path / "out", InsightFolder.parse).polarity_network
    assert (polarity.aspect_words.embedding_dim, polarity.output.in_features) == (4, 2 * 3 * 16)
    assert len(Analyzer.load(tmp_path / "out").analyze(["The seat felt poor."] * 70)) == 70


def test_pretrained_vectors_start_the_embeddings_and_set_their_size(train, tmp_path):
    (tmp_path / "glove.txt").write_text("the 9 9 9\n. . . 1 1 1\nseat -9 9 -9\nunused 0 0 0\n")
    assert train("--epochs", 1, "--vectors", tmp_path / "glove.txt").exit_code == 0
    folder = read_folder(tmp_path / "out", InsightFolder.parse)
    rows = folder.aspect_network.words.weight.detach()[folder.words.ids(["seat", "."])]
    np.testing.assert_allclose(rows, [[-9, 9, -9], [0, 0, 0]], atol=0.5)


def test_a_search_keeps_the_best_of_its_trials(train, tmp_path, monkeypatch):
    def second_is_best(task, settings, *arguments):
        tried.append(settings)
        return fit.Fitted(float(len(tried) % 3 == 2), task.untrained(settings))

    tried = []
    monkeypatch.setattr(fit, "fit", second_is_best)
    assert train("--search", 2).exit_code == 0
    assert len(set(tried)) == 3
    assert read_folder(tmp_path / "out", InsightFolder.parse).polarity_network.settings == tried[4]


def test_training_stops_early_and_keeps_the_best_epoch(train, tmp_path, monkeypatch):
    def weights(scores, epochs):
        for task in fit.Task.__args__:
            monkeypatch.setattr(task, "score", lambda *_, left=list(scores): left.pop(0))
        assert train("--epochs", epochs, "--set", "patience=2").exit_code == 0
        return (tmp_path / "out" / WEIGHTS).read_bytes()

    assert weights([1, 3, 2, 3], epochs=15) == weights([1, 3], epochs=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "filter=3"], "unknown field `filter`"),
        (["--set", "dropout=1"], "dropout"),
        (["--set", "one_space=true", "--set", "aspect_dimensions=5"], "leave out one_space"),
        (["--vectors", "{folder}/model.safetensors"], "GloVe's text format"),
        (["--vectors", "missing.txt"], "No such file"),
        (["--model", "{folder}"], "--model is for --arch cnn"),
    ],
)
def test_a_mistake_gets_one_line(train, insight_folder, options, cause):
    result = train(*(option.format(folder=insight_folder) for option in options))
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_a_corpus_without_aspects_is_refused(train, tmp_path):
    assert "labelled with aspects" in train(corpus=write_tweets(tmp_path / "tweets.xml")).stderr
    assert not (tmp_path / "out" / CONFIG).exists()
