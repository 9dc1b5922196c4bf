import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_nn import Mention
from absa_nn.text.clauses import Clauses
from absa_nn.text.quotations import LONGEST_QUOTATION, on_word_boundaries, shortened
from absa_nn.text.segment import segment


def quoted(analyzer, text, field="evidence", **options):
    spans = {
        each.aspect.partition("#")[0]: getattr(each, field)
        for each in analyzer.analyze([text], **options)[0].opinions
    }
    return {aspect: span and text[slice(*span)] for aspect, span in spans.items()}


@pytest.mark.parametrize(
    "clauses",
    [
        ["The room was clean, ", "but the staff were rude"],
        ["We waited for two hours ", "and nobody came to help us"],
        ["The food and the service were poor"],
        ["Check-in at 5:30 cost 1,200 - ", "far too much"],
        ["物流太慢了，", "包装也破了 ", "差评"],
        ["Вкусно, ", "но дорого"],
    ],
)
def test_a_sentence_is_cut_into_clauses(clauses):
    segments = segment(["ends in a pause,", "".join(clauses)])
    starts = segments.starts[Clauses(segments).words[1:-1]].tolist()
    assert [segments.words.text[a:b] for a, b in zip(starts, [*starts[1:], -1], strict=True)] == clauses


def test_evidence_is_a_whole_clause_and_the_target_is_the_thing_judged(analyzer):
    text = "@help I came in on Monday, but the staff were really rude! https://t.example/1"
    assert quoted(analyzer, text) == {"SERVICE": "the staff were really rude"}
    assert quoted(analyzer, text, "target") == {"SERVICE": "staff"}
    assert quoted(analyzer, "I love it", "target") == {"OVERALL": None}


def test_a_lone_word_is_quoted_with_its_neighbour(analyzer):
    text = "They open at noon. Terrible."
    opinion = analyzer.analyze([text])[0].opinions[-1]
    assert (text[slice(*opinion.evidence)], text[slice(*opinion.sentence)]) == (text[:-1], text)
    assert set(quoted(analyzer, "They open at noon.\nTerrible.").values()) == {"Terrible"}


def test_a_keyword_is_its_opinions_target(analyzer):
    options = {"keywords": [[Mention("BAG", 12, 20)]]}
    assert quoted(analyzer, "You lost my hand bag, awful", "target", **options)["BAG"] == "hand bag"


def test_chinese_is_quoted_in_whole_clauses_and_words(analyzer):
    assert quoted(analyzer, "物流太慢了，等了两个星期才收到")["DELIVERY"].endswith("等了两个星期才收到")
    assert quoted(analyzer, "屏幕非常清晰", "target")["QUALITY"] == "屏幕"


@pytest.mark.parametrize(
    ("text", "word"), [("等了两个星期才收到", "收到"), ("このバッテリーは弱い", "バッテリー")]
)
def test_a_character_widens_to_its_word(text, word):
    segments = segment([text])
    for at in range(text.index(word), text.index(word) + len(word)):
        (span,) = on_word_boundaries(segments, segments.spans([at], [at]))
        assert segments.words.text[slice(*span)] == word


@pytest.mark.parametrize(
    "words", [["slow ", "delivery ", "again "], ["อาหาร", "อร่อย", "บริการ"], ["星期", "收到", "物流"]]
)
def test_a_long_quotation_is_cut_between_words(words):
    segments = segment(["".join(words) * 60])
    whole = segments.spans([0], [len(segments.words) - 1])
    for anchor in (1, 203, 207, whole[0, 1] - 1):
        ((start, end),) = shortened(segments, whole, [anchor])
        text = segments.words.text[start:end]
        assert LONGEST_QUOTATION - 20 < len(text) <= LONGEST_QUOTATION
        assert text.startswith(tuple(words)) and text.endswith(tuple(map(str.strip, words)))


PIECES = [
    "awful",
    "the staff",
    "物流",
    "差",
    " ",
    " ",
    ", ",
    "!",
    "\n",
    " but ",
    "@a",
    "😡",
    "x" * 150,
    "\ud83d",
    "(",
]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), max_size=4))
def test_spans_nest_are_bounded_and_depend_on_their_text_alone(analyzer, texts):
    for text, result in zip(texts, analyzer.analyze(texts), strict=True):
        assert [result] == analyzer.analyze([text])
        for opinion in result.opinions:
            (first, last), (start, end) = opinion.sentence, opinion.evidence
            assert 0 <= first <= start < end <= min(last, start + LONGEST_QUOTATION) <= len(text)
            assert opinion.target is None or first <= opinion.target[0] < opinion.target[1] <= last
