import random
from dataclasses import replace
from hashlib import sha256

import orjson
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_nn import AbsaError, Analyzer, Mention, Result
from absa_nn.models.folder import BUNDLED, read_folder
from absa_nn.models.languages import Languages
from absa_nn.models.registry import load_model
from absa_nn.text.language import detect
from absa_nn.text.segment import segment
from absa_nn.text.tokenise import Tokenizer
from training.documents import Corpus, Document, Passage
from training.evaluate import evaluate
from training.languages import learned_languages, record_languages

UNREAD = {
    "ko": "배송이 너무 느리고 앱이 자꾸 꺼져요",
    "hi": "यह फोन बहुत खराब है और बैटरी नहीं चलती",
    "el": "Η εφαρμογή κολλάει συνέχεια",
    "he": "השירות היה גרוע מאוד",
    "vi": "Giao hàng quá chậm, sản phẩm rất tệ",
    "sv": "Appen är dålig och fungerar inte",
    "fi": "Sovellus kaatuu koko ajan, todella huono",
    "tl": "Ang bagal ng delivery at sira pa yung item",
    "uk": "Додаток постійно вилітає, дуже погано",
    "fa": "این برنامه خیلی بد است و کار نمی‌کند",
    "ur": "یہ ایپ بہت خراب ہے اور کام نہیں کرتی",
    "sw": "Huduma ni mbaya sana na sijapokea mzigo wangu",
}
READ = {
    "en": "The app keeps crashing and nobody answers",
    "es": "La aplicación no funciona y nadie responde",
    "ru": "Приложение постоянно вылетает, очень плохо",
    "ar": "الخدمة سيئة جدا ولا أنصح به",
    "zh": "物流太慢了，等了两个星期才收到",
    "ja": "配送がとても遅くて最悪でした",
    "th": "แอปใช้งานไม่ได้เลย แย่มาก",
    "pl": "Aplikacja ciągle się zawiesza, nie polecam",
    "hi": "yeh phone bahut bekar hai bhai",
}
SWEDISH = [UNREAD["sv"], "Leveransen var väldigt långsam", "Jag är mycket nöjd med deras kundtjänst"]


def documents(texts, polarity=None):
    return [Document((Passage(text, {}),), polarity) for text in texts]


def test_a_post_that_cannot_be_read_is_a_neutral_mention(analyzer):
    texts = [f"{text} Zenith" for text in UNREAD.values()]
    results = analyzer.analyze(
        texts,
        subjects=["acme"] * len(texts),
        mentions=[[Mention("zenith", len(text) - 6, len(text))] for text in texts],
        keywords=[[Mention("MINE", 0, 2)]] * len(texts),
    )
    entities = {"acme": "neutral", "zenith": "neutral"}
    assert results == [Result("neutral", entities, [], lang, unread=True) for lang in UNREAD]


def test_known_languages_are_named_and_read(analyzer):
    results = analyzer.analyze(list(READ.values()))
    assert [(each.lang, each.unread, bool(each.opinions)) for each in results] == [
        (lang, False, True) for lang in READ
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Dålig app",
        "최악",
        "#최악",
        "5일만에고장",
        "giao hang qua cham, khong hai long",
        "Galaxy S24 배터리 최악",
    ],
)
def test_short_mixed_and_unaccented_posts_are_unread_too(analyzer, text):
    assert analyzer.analyze([text])[0].unread


def test_short_slangy_and_mixed_posts_in_a_known_language_are_read(analyzer):
    texts = [
        "", "😍😍", "ok", "10/10", "meh", "lmaooo ngl dis app bussin fr", "jajajaja q wena", "Soooo gooood",
        "love it ¯\\_(ツ)_/¯ ಠ_ಠ", "Thanks Zlatan Ibrahimović, great show", "𝐠𝐫𝐞𝐚𝐭 𝐩𝐡𝐨𝐧𝐞",
        "Loved the 비빔밥 at this place", "so good #방탄소년단 #정국 #지민", "@björn_åkesson https://t.example/ä",
    ]  # fmt: skip
    results = analyzer.analyze(texts)
    assert [text for text, result in zip(texts, results, strict=True) if result.unread] == []
    assert [result.lang for result in results[:4]] == [None] * 4


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters()) | st.sampled_from([*UNREAD.values(), *READ.values()]), min_size=1))
def test_detection_takes_any_text_and_depends_on_it_alone(texts):
    def found(batch):
        return list(zip(*detect(segment(batch), READ), strict=True))

    assert found(texts) == [found([text])[0] for text in texts]


def test_unread_posts_leave_their_neighbours_alone(analyzer):
    texts = [*UNREAD.values(), *READ.values()]
    random.Random(0).shuffle(texts)
    assert analyzer.analyze(texts) == [analyzer.analyze([text])[0] for text in texts]


@pytest.fixture
def stored():
    return read_folder(BUNDLED, lambda stored: stored)


def test_scores_are_of_what_users_get(analyzer):
    corpus = Corpus(documents(UNREAD.values(), "neutral"))
    assert evaluate(analyzer._model, corpus, "general").polarity_accuracy == 100


def test_training_records_the_languages_that_it_can_learn(stored, tmp_path):
    notices, base = [], Languages.of(stored)
    labelled = documents([*SWEDISH * 10, *[UNREAD["ko"]] * 10, UNREAD["fi"]])
    languages = learned_languages(labelled, base, Tokenizer.from_json(stored.tokenizer), notices.append)
    assert set(languages) == base.read | {"sv"}
    assert ["'ko'" in notice for notice in notices] == [True]

    stored.write(tmp_path)
    record_languages(tmp_path, languages)
    results = Analyzer.load(tmp_path).analyze([UNREAD["sv"], UNREAD["fi"], READ["en"]])
    assert [result.unread for result in results] == [False, True, False]


def test_a_folder_that_was_tuned_before_languages_were_recorded_reads_what_it_was_tuned_on(
    stored, analyzer, monkeypatch
):
    del stored.config["languages"]
    monkeypatch.setattr(
        "absa_nn.models.languages._FIRST_TOKENIZER", sha256(stored.tokenizer).hexdigest()[:16]
    )
    tokenizer, embeddings = Tokenizer.from_json(stored.tokenizer), stored.weights["embeddings"]
    added = torch.zeros(len(embeddings), 16, dtype=torch.int8)
    added[tokenizer.encode(segment([*SWEDISH, UNREAD["ko"]]).words).ids, 3] = 1
    languages = Languages.of(replace(stored, weights={"embeddings": torch.cat([embeddings, added], 1)}))
    texts = ["Deras kundtjänst är väldigt dålig idag", UNREAD["fi"], UNREAD["ko"], READ["es"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analyzer._model, "languages", languages)
        assert [result.unread for result in analyzer.analyze(texts)] == [False, True, True, False]


def test_a_malformed_list_of_languages_is_a_clear_error(stored, tmp_path):
    stored.write(tmp_path)
    (tmp_path / "config.json").write_bytes(orjson.dumps(stored.config | {"languages": "en"}))
    with pytest.raises(AbsaError, match="Expected `array`"):
        load_model(tmp_path, torch.device("cpu"))
