from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from absa_nn import Mention
from absa_nn.columns import NOWHERE, Places
from absa_nn.text.normalise import ENTITY, URL
from absa_nn.text.scope import Scopes
from absa_nn.text.segment import segment

AWKWARD = st.text("ab A.!?\n'\"@#:)(¿好。😡\u200d\ufe0f🇪я؟\x00\ud800", max_size=30)


def sentences(text):
    found = segment([text])
    edges = [*np.flatnonzero(found.begins_sentence), len(found.words)]
    return [found.words.text[found.starts[first] : found.ends[end - 1]] for first, end in pairwise(edges)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Great pasta.", "Rude waiter!", "Why?"],
        ["we waited.", "nobody came"],
        ["Dr. Lee paid $3.50 at J. Smith's.", "Fine."],
        ['He said "never again."', '"Fine," I said.'],
        ["Thanks a lot. 😡😡", "Bye :)"],
        ["I said no.", "They laughed."],
        ["See acme.com for more...", "Or not"],
        ["Muy rico.", "¿Volveré?", "¡Claro!"],
        ["Еда вкусная.", "Официант грубый!"],
        ["هل الغرفة نظيفة؟", "نعم."],
        ["菜很好吃。", "服务很差！", "“不会再来。”"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    assert sentences(" ".join(expected)) == expected


def test_stops_need_no_space_after_them():
    assert sentences("Good.Bad!ugly") == ["Good.", "Bad!", "ugly"]


def test_a_chinese_full_stop_leaves_no_empty_sentence():
    assert sentences("很好。不错。。。\n\n") == ["很好。", "不错。。。"]


def test_each_line_is_a_sentence():
    assert sentences("Title.\n\n- fast\r\n- cheap") == ["Title.", "- fast", "- cheap"]


def test_words_keep_their_apostrophes_tags_and_joined_emoji():
    words = list(segment(["don't @Bob #SoBad 👨‍👩‍👧👍🏽🇪🇸 好吃 :-( https://a.co/x?y=1."]).words)
    assert words == ["don't", "@Bob", "#SoBad", "👨‍👩‍👧", "👍🏽", "🇪🇸", "好", "吃", ":-(", URL, "."]


def test_a_mention_is_one_word_even_inside_another():
    found = segment(["#ILoveAcme Big Co. is"], Places.of([[Mention("acme", 6, 10), Mention("big", 11, 18)]]))
    assert list(found.words) == ["#ILove", ENTITY, ENTITY, "is"]
    assert found.begins_sentence.sum() == 1


@given(st.lists(AWKWARD | st.text(max_size=30), max_size=5))
def test_a_text_is_cut_the_same_alone_or_in_company(texts):
    def cuts(found, text):
        own = found.texts_of(np.arange(len(found.words))) == text
        shift = found.text_starts[text]
        return np.stack([found.starts - shift, found.ends - shift, found.begins_sentence])[:, own].tolist()

    together = segment(texts)
    for at, text in enumerate(texts):
        alone = cuts(segment([text]), 0)
        assert cuts(together, at) == alone
        assert all(0 <= start < end <= len(text) for start, end in zip(alone[0], alone[1], strict=True))
        assert alone[2][:1] in ([], [1])


def test_scopes_keep_to_sentences_that_a_contest_gives():
    given = replace(segment(["Great food. Really. rude staff nice view"]), sentence_words=np.array([0, 7, 9]))
    assert Scopes(given, NOWHERE).clause_words.tolist() == [0, 7, 9]
