"""In each rule's case the rules before it tie."""

from hypothesis import given
from hypothesis import strategies as st

from absa_nn.models.insight.words import tokenise_whole
from absa_nn.text.mmseg import Mmseg


def cut(run, words, **frequencies):
    return " ".join(Mmseg(dict.fromkeys(words.split(), 1) | frequencies).cut(run))


def test_rule_1_takes_the_longest_chunk():
    # Seven characters, against the five of 研究生 命 起.
    assert cut("研究生命起源说", "研究 研究生 生命起 源说") == "研究 生命起 源说"


def test_rule_2_takes_the_longest_words_on_average():
    # Two words of 1 and 4 beat three of 2, 2 and 1, though those vary less.
    assert cut("大学生活动", "大学 生活 学生活动") == "大 学生活动"


def test_rule_3_takes_the_least_variance():
    # 2, 2, 2 against 3, 1, 2, which rule 4 would prefer.
    assert cut("研究生命起源", "研究 研究生 生命 起源", 命=1000) == "研究 生命 起源"


def test_rule_4_takes_the_freest_single_characters():
    words = "主要 要是 因为"
    assert cut("主要是因为", words, 主=10, 是=1000) == "主要 是 因为"
    assert cut("主要是因为", words, 主=1000, 是=10) == "主 要是 因为"


@given(st.text("甲乙丙", max_size=30), st.lists(st.text("甲乙丙", min_size=1, max_size=4)))
def test_the_words_spell_the_run_and_are_known_or_single(run, dictionary):
    words = Mmseg(dict.fromkeys(dictionary, 2)).cut(run)
    assert "".join(words) == run
    assert all(len(word) == 1 or word in dictionary for word in words)


def test_tokens_are_lower_case_cut_off_and_never_join_across_a_space_or_a_text():
    texts = ["这iPhone屏幕很好", "屏 幕屏", "幕", "", "A B C D E F"]
    assert tokenise_whole(texts, Mmseg({"屏幕": 1}), 5) == [
        ["这", "iphone", "屏幕", "很", "好"],
        ["屏", "幕", "屏"],
        ["幕"],
        [],
        ["a", "b", "c", "d", "e"],
    ]
