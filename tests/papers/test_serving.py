"""What holds for every architecture holds for both papers'."""

import shutil

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_nn import AbsaError, Analyzer, Mention
from absa_nn.models.folder import CONFIG, FILES
from tests.papers.made_up import absa, write_reviews
from worker.settings import load_settings
from worker.store.reader import read_report

PIECES = [
    "the seat felt poor",
    "es genial",
    "pero",
    ". ",
    ",",
    " ",
    "\n",
    "屏幕",
    "#",
    "@",
    "\0",
    "_",
    "🙂",
    "x",
]


@pytest.fixture(scope="module", params=["insight", "gti"])
def folder(request):
    return request.getfixturevalue(f"{request.param}_folder")


@pytest.fixture(scope="module")
def analyzer(folder):
    return Analyzer.load(folder)


@pytest.fixture
def posts_file(tmp_path, folder):
    is_spanish = orjson.loads((folder / CONFIG).read_bytes())["architecture"] == "gti"
    post = {
        "id": "1",
        "text": "Hoy es horrible" if is_spanish else "Today the seat felt awful",
        "entity": "acme",
    }
    (tmp_path / "posts.jsonl").write_bytes(orjson.dumps(post))
    return tmp_path / "posts.jsonl"


@st.composite
def posts(draw):
    text, mentions, keywords = "", [], []
    for piece in draw(
        st.lists(st.sampled_from([*PIECES, "Acme", "Bolt", "bell", "http://a.b/"]), max_size=25)
    ):
        if piece in ("Acme", "Bolt", "bell"):
            (keywords if piece == "bell" else mentions).append(Mention(piece, len(text), len(text) + 4))
        text += piece
    return text, draw(st.sampled_from([None, "Acme", "shop"])), mentions, keywords


@settings(max_examples=60)
@given(st.lists(posts(), min_size=1, max_size=4))
def test_a_result_is_whole_and_does_not_depend_on_its_neighbours(analyzer, batch):
    def analyze(some):
        texts, subjects, mentions, keywords = zip(*some, strict=True)
        return analyzer.analyze(texts, subjects=subjects, mentions=mentions, keywords=keywords)

    for post, result in zip(batch, analyze(batch), strict=True):
        text, subject, mentions, _ = post
        assert [result] == analyze([post])
        assert list(result.entities) == list(
            dict.fromkeys(filter(None, [subject, *(m.name for m in mentions)]))
        )
        for opinion in result.opinions:
            assert opinion.entity in (result.entities or [None])
            assert (
                0 <= opinion.sentence[0] <= opinion.evidence[0] < opinion.evidence[1] <= opinion.sentence[1]
            )
            assert (opinion.sentence[1] <= len(text), 0 <= opinion.confidence <= 1) == (True, True)


def test_a_text_with_no_words_is_neutral(analyzer):
    (result,) = analyzer.analyze([" "], subjects=["acme"])
    assert (result.polarity, result.entities, result.opinions) == ("neutral", {"acme": "neutral"}, [])


def test_analyze_writes_its_records(folder, posts_file):
    record = orjson.loads(absa("analyze", posts_file, "--model", folder).stdout)
    assert record["model"].startswith("model@")
    assert record["entities"] == [{"name": "acme", "polarity": "negative"}]
    assert record["opinions"][0]["entity"] == "acme"


def test_the_worker_serves_it(folder, posts_file, make_config, start_absa, name):
    config = make_config(model=str(folder))
    worker = start_absa("worker", "--config", config)
    assert absa("send", posts_file, "--topic", f"{name}-posts", "--config", config).exit_code == 0
    worker.wait_until(lambda: read_report(load_settings(config)).entities, 120)
    (counted,) = read_report(load_settings(config)).entities
    assert (counted["entity"], counted["mentions"]["negative"]) == ("acme", 1)
    assert "Loaded model model@" in worker.log.read_text()


@pytest.mark.parametrize("file", FILES)
def test_a_cut_file_is_a_clear_error(folder, file, tmp_path):
    copied = shutil.copytree(folder, tmp_path / "copy")
    (copied / file).write_bytes((copied / file).read_bytes()[:100])
    with pytest.raises(AbsaError, match="cannot read the model"):
        Analyzer.load(copied)


@pytest.mark.parametrize("change", [{"architecture": "rnn"}, {"settings": {}, "aspect_settings": {"x": 1}}])
def test_a_config_from_elsewhere_is_a_clear_error(folder, change, tmp_path):
    copied = shutil.copytree(folder, tmp_path / "copy")
    (copied / CONFIG).write_bytes(orjson.dumps(orjson.loads((copied / CONFIG).read_bytes()) | change))
    with pytest.raises(AbsaError, match="cannot read the model"):
        Analyzer.load(copied)


def test_a_cnn_cannot_start_from_one(folder, tmp_path):
    result = absa("train", write_reviews(tmp_path / "a.xml"), "--model", folder, "--out", tmp_path / "out")
    assert (result.exit_code, "this needs a cnn" in result.stderr) == (1, True)
