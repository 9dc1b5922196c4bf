import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from absa_nn import AbsaError, Mention
from absa_nn.analyzer import BATCH_BYTES
from absa_nn.columns import NOWHERE, Findings, Places
from absa_nn.models.cnn import network
from absa_nn.text.quotations import LONGEST_QUOTATION

PHRASES = [
    "the pasta was wonderful", "rude staff", "Acme", "Bolt", "but", ",", ".", "!", "\n", "😡",
    "👨\u200d👩\u200d👧", "очень вкусно", "服务很差。",
    "no", "bag", "#soslow", "la comida es cara", "https://a.co/1", "\x00", "�", " ", "&amp;", "and",
]  # fmt: skip
POSTS = st.lists(st.sampled_from(PHRASES), max_size=12).map(" ".join)


def find(pattern, texts, name=None):
    return [[Mention(name or m[0], *m.span()) for m in re.finditer(pattern, text)] for text in texts]


def watched(analyzer, texts, **options):
    keywords = find(r"\bbags?\b", texts, "BAGGAGE#GENERAL")
    return analyzer.analyze(texts, mentions=find("Acme|Bolt|Cogs", texts), keywords=keywords, **options)


def verdicts(result):
    return {(opinion.entity, opinion.polarity) for opinion in result.opinions}


def test_each_aspect_gets_its_own_polarity_and_evidence(analyzer):
    text = "Great pasta, rude waiter."
    (result,) = analyzer.analyze([text], domain="restaurants")
    found = {opinion.aspect: opinion for opinion in result.opinions}
    assert {aspect: opinion.polarity for aspect, opinion in found.items()} == {
        "FOOD#QUALITY": "positive",
        "SERVICE#GENERAL": "negative",
    }
    assert "pasta" in text[slice(*found["FOOD#QUALITY"].evidence)]
    assert "waiter" in text[slice(*found["SERVICE#GENERAL"].evidence)]
    assert all(opinion.sentence == (0, 25) and 0.5 < opinion.confidence <= 1 for opinion in result.opinions)


@pytest.mark.parametrize(
    "text",
    [
        "The waiters were very rude.",
        "Los camareros fueron muy antipáticos.",
        "Les serveurs sont très désagréables.",
        "De bediening was onvriendelijk.",
        "Обслуживание ужасное.",
        "Garsonlar çok kaba ve ilgisizdi.",
        "الخدمة سيئة جدا.",
        "服务员态度很差。",
    ],
)
def test_one_model_reads_all_eight_languages(analyzer, text):
    (result,) = analyzer.analyze([text], "restaurants")
    assert ("SERVICE#GENERAL", "negative") in {(o.aspect, o.polarity) for o in result.opinions}


def test_the_last_sentence_of_a_long_review_is_analysed(analyzer):
    text = "We came on a Tuesday. " * 5000 + "The waiter was horribly rude."
    last = analyzer.analyze([text], "restaurants")[0].opinions[-1]
    assert (last.aspect, text[slice(*last.sentence)]) == ("SERVICE#GENERAL", "The waiter was horribly rude.")


def test_the_end_of_a_very_long_sentence_is_analysed(analyzer):
    text = "and then we sat at the " * 5000 + "table where the waiter was horribly rude"
    found = {opinion.aspect: opinion for opinion in analyzer.analyze([text])[0].opinions}
    assert found["SERVICE#GENERAL"].polarity == "negative"
    (opinion,) = analyzer.analyze([text], "restaurants")[0].opinions  # whose verdict so much filler dilutes
    assert opinion.aspect == "SERVICE#GENERAL" and opinion.evidence[0] >= len(text) - LONGEST_QUOTATION


@pytest.mark.parametrize(
    ("text", "polarity"),
    [
        ("Awful", "negative"),  # shorter than a filter
        ("I have no complaints about the hotel", "positive"),
        ("😍😍", "positive"),
        ("🤬", "negative"),
        ("🤦🏽‍♂️", "negative"),
        ("Am I going to shop there again? no", "negative"),
        ("THIS IS SOOOO BAAAAD", "negative"),
        ("@help #worstserviceever", "negative"),
        ("la comida was absolutely deliciosa", "positive"),
    ],
)
def test_social_text_is_read_as_it_is_meant(analyzer, text, polarity):
    assert analyzer.analyze([text])[0].polarity == polarity


@pytest.mark.parametrize(
    "text", ["", " \n", "Is Acme open on Sundays?", "Acme will hold its annual meeting in Lisbon on 3 May."]
)
def test_news_questions_and_silence_carry_no_opinion(analyzer, text):
    (result,) = watched(analyzer, [text])
    assert (result.polarity, result.opinions) == ("neutral", [])
    assert set(result.entities.values()) <= {"neutral"}


def test_each_entity_gets_what_is_said_of_it(analyzer):
    (result,) = watched(analyzer, ["left Acme, it was awful; Bolt is wonderful"])
    assert result.entities == {"Acme": "negative", "Bolt": "positive"}
    assert verdicts(result) == {("Acme", "negative"), ("Bolt", "positive")}


def test_a_comma_between_opposed_entities_is_no_list(analyzer):
    (result,) = watched(analyzer, ["If you hate Acme, Bolt is great"])
    assert ("Bolt", "positive") in verdicts(result)
    assert ("Acme", "positive") not in verdicts(result)


@given(texts=st.lists(POSTS, max_size=6))
def test_a_general_post_that_is_not_neutral_towards_its_subject_has_an_opinion(analyzer, texts):
    results = analyzer.analyze(texts, subjects=["acme"] * len(texts))
    assert all(result.opinions for result in results if result.entities["acme"] != "neutral")


@pytest.mark.parametrize("domain", ["general", "restaurants"])
def test_one_aspect_can_have_two_verdicts_in_a_sentence(analyzer, domain):
    text = "Our first waitress was charming, but the second waitress was rude."
    opinions = [
        each for each in analyzer.analyze([text], domain)[0].opinions if each.aspect == "SERVICE#GENERAL"
    ]
    assert [(each.polarity, text[slice(*each.evidence)]) for each in opinions] == [
        ("positive", "Our first waitress was charming"),
        ("negative", "the second waitress was rude"),
    ]


@pytest.mark.parametrize("span", [(5, 9), (-1, 1), (1, 1)])
def test_a_mention_outside_its_text_is_a_clear_error(analyzer, span):
    with pytest.raises(ValueError, match="within its text"):
        analyzer.analyze(["ab", "more text"], mentions=[[Mention("x", *span)], []])


def test_mentions_out_of_order_are_a_clear_error(analyzer):
    with pytest.raises(ValueError, match="in order"):
        analyzer.analyze(["Acme or Bolt"], mentions=[[Mention("bolt", 8, 12), Mention("acme", 0, 4)]])


def test_a_rival_does_not_take_the_mood_of_the_sentence_before(analyzer):
    blamed, praised = watched(
        analyzer, ["Acme lost my bag. Flying Bolt next time.", "Loved Acme! Bolt is next door."]
    )
    assert blamed.entities["Acme"] == "negative" != blamed.entities["Bolt"]
    assert praised.entities == {"Acme": "positive", "Bolt": "neutral"}


def test_entities_named_together_share_an_opinion(analyzer):
    (result,) = watched(analyzer, ["Acme and Bolt have terrible customer service"])
    assert verdicts(result) == {("Acme", "negative"), ("Bolt", "negative")}


def test_a_sentence_with_no_name_is_about_the_last_one_named(analyzer):
    (result,) = watched(analyzer, ["I love Acme. Then I tried Bolt. The staff were rude."])
    assert [o.entity for o in result.opinions if o.aspect == "SERVICE#GENERAL"] == ["Bolt"]


def test_a_review_stays_on_its_subject(analyzer):
    (result,) = watched(analyzer, ["I usually go to Bolt. The staff here were rude."], subjects=["luigis"])
    assert list(result.entities) == ["luigis", "Bolt"]
    assert [o.entity for o in result.opinions if o.aspect == "SERVICE#GENERAL"] == ["luigis"]


def test_a_name_does_not_sway_its_score(analyzer):
    names = ("Wonderful Awesome", "Horrible Failures")
    results = analyzer.analyze([f"{name} opens at 9" for name in names], mentions=[[Mention("x", 0, 17)]] * 2)
    assert results[0] == results[1]


def test_a_repeated_word_is_judged_at_each_use(analyzer):
    first, second = watched(
        analyzer,
        ["The old bag was lovely. The new bag is terrible.", "I flew Acme on Monday. Acme is terrible."],
    )
    assert [o.polarity for o in first.opinions if o.aspect == "BAGGAGE#GENERAL"] == ["positive", "negative"]
    assert second.entities == {"Acme": "negative"}


def test_spans_count_code_points_after_emoji(analyzer):
    text = "👨‍👩‍👧 🇪🇸 𝒲e came. The waiter was rude."
    opinion = analyzer.analyze([text], "restaurants")[0].opinions[-1]
    assert text[slice(*opinion.sentence)] == "The waiter was rude."


@given(texts=st.lists(POSTS, max_size=6))
def test_a_result_does_not_depend_on_its_neighbours(analyzer, texts):
    together = watched(analyzer, texts)
    assert together == [watched(analyzer, [text])[0] for text in texts]
    for text, result in zip(texts, together, strict=True):
        for opinion in result.opinions:
            assert (
                0
                <= opinion.sentence[0]
                <= opinion.evidence[0]
                < opinion.evidence[1]
                <= opinion.sentence[1]
                <= len(text)
            )
            assert opinion.entity in (result.entities or [None])


def test_results_keep_their_order_across_batches(analyzer):
    rng = random.Random(0)
    texts = [" ".join(rng.choices(PHRASES, k=rng.randrange(30))) for _ in range(3000)]
    assert watched(analyzer, texts[::-1])[::-1] == watched(analyzer, texts)


def test_columns_hold_the_same_results_across_batches(analyzer, monkeypatch):
    rng = random.Random(1)
    texts = [" ".join(rng.choices(PHRASES, k=rng.randrange(12))) for _ in range(200)]
    subjects = rng.choices([None, "Acme", "luigis"], k=len(texts))
    expected = watched(analyzer, texts, subjects=subjects)
    monkeypatch.setitem(BATCH_BYTES, "cpu", 300)
    monkeypatch.setitem(network.TOKENS_AT_ONCE, "cpu", 130)
    places = map(Places.of, (find("Acme|Bolt", texts), find(r"\bbag\b", texts, "BAGGAGE#GENERAL")))
    findings = analyzer.tabulate(texts, "general", subjects, *places)
    assert findings.results() == Findings.of(expected).results() == expected
    assert analyzer.tabulate([], "general", [], NOWHERE, NOWHERE).results() == []


def test_a_keyword_that_covers_only_blanks_gives_no_opinion(analyzer):
    assert analyzer.analyze(["Awful.  "], keywords=[[Mention("X", 6, 8)]]) == analyzer.analyze(["Awful."])


def test_an_unknown_domain_names_the_known_ones(analyzer):
    with pytest.raises(AbsaError, match=r"'cars'.*restaurants"):
        analyzer.analyze(["x"], "cars")


def test_a_bare_string_is_not_taken_for_a_list_of_letters(analyzer):
    with pytest.raises(TypeError, match="list of texts"):
        analyzer.analyze("Great pasta")
