import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from absa_nn import AbsaError, Mention
from worker.analysis.watchlist.scanner import Spans
from worker.analysis.watchlist.watchlist import Watchlist
from worker.sections import EntitySettings


class ByText(Watchlist):
    def find(self, texts):
        """A list of mentions for each text, and one of keywords."""
        both = [[] for _ in texts], [[] for _ in texts]
        for lists, places in zip(both, super().find(texts), strict=True):
            for text, *found in zip(places.texts, places.names, places.starts, places.ends, strict=True):
                lists[text].append(Mention(*found))
        return both


def watchlist(entities, aspects=None):
    return ByText({name: EntitySettings(**each) for name, each in entities.items()}, aspects or {}, 256)


WATCHLIST = watchlist(
    {
        "acme": {
            "aliases": ["Acme", "#FlyHigh"],
            "exclude": ["acme thread"],
            "ids": ["B0X"],
            "accounts": ["acme_help"],
        },
        "acme-air": {"aliases": ["Acme Air"]},
        "apple": {"exclude": ["pie"]},
        "others": {
            "aliases": ["Citroën", "Weißbier", "AT&T", "C++", "McDonald's", "Coca-Cola", "HP", "Işık"]
        },
        "abroad": {"aliases": ["华为", "ソニー", "バンダ", "삼성", "Яндекс", "سامسونج", "टाटा"]},
        "Bag King": {},
    },
    {"BAGGAGE": ["bag", "bags", "carry on"], "FEES": ["bag fee"]},
)


def spelled(text, found):
    return [(name, text[start:end]) for name, start, end in found]


def mentions(text):
    return spelled(text, WATCHLIST.find(["padding", text])[0][1])


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("ACME is fine", "ACME"),
        ("love Ácmé!", "Ácmé"),
        ("love Acme\u0301!", "Acme\u0301"),
        ("Ａｃｍｅ rocks", "Ａｃｍｅ"),
        ("𝐀𝐜𝐦𝐞 rocks", "𝐀𝐜𝐦𝐞"),
        ("Ac\u00adme", "Ac\u00adme"),
        ("Acme's lid", "Acme"),
        ("Acme’s lid", "Acme"),
        ("Acme™ kettle", "Acme"),
        ("👨‍👩‍👧❤️Acme😡", "Acme"),
        ("ﬁne… Straße  \n Acme", "Acme"),
        ("我爱Acme手机", "Acme"),
        ("thanks@acme you lost it", "@acme"),
        (".@Acme hi", "@Acme"),
        ("@ACME_help hi", "@ACME_help"),
        ("#acme", "#acme"),
        ("＃Acme", "＃Acme"),
        ("#AcmeGrinder", "#Acme"),
        ("#SoDoneWithAcmeToday", "Acme"),
        ("#ACMEGrinder", "#ACME"),
        ("#acme2027", "#acme"),
        ("#done_with_acme", "acme"),
        ("#acmefail", "#acme"),
        ("#ilovemyacme", "acme"),
        ("#flyhigh", "#flyhigh"),
        ("Acme.com is down", "Acme"),
        ("an acme thread bolt, from Acme", "Acme"),
    ],
)
def test_a_mention_is_found_with_its_span(text, span):
    assert mentions(text) == [("acme", span)]


@pytest.mark.parametrize(
    "span",
    [
        "citroen",
        "WEISSBIER",
        "at&t",
        "C++",
        "mcdonalds",
        "McDonald’s",
        "coca  cola",
        "#CocaCola",
        "ISIK",
        "ЯНДЕКС",
    ],
)
def test_other_spellings_of_an_alias_match(span):
    assert [found for _, found in mentions(f"so, {span}.")] == [span]


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("我买了华为手机", "华为"),
        ("ｿﾆｰのカメラ", "ｿﾆｰ"),
        ("これはﾊﾞﾝﾀﾞです", "ﾊﾞﾝﾀﾞ"),
        ("삼성은 좋다", "삼성"),
        ("آبل وسامسونج", "وسامسونج"),
        ("टाटा अच्छा", "टाटा"),
    ],
)
def test_names_match_in_other_scripts(text, span):
    assert mentions(text) == [("abroad", span)]


@pytest.mark.parametrize(
    "text",
    [
        "acmes, placme, acme2 and acmeé",
        "@acme_fan @AcmeHater",
        "#pineapple #applesauce #php",
        "fly high",
        "see https://t.example/acme and www.acme.example",
        "write to bob@acme.example",
        "an ACME  thread, #AcmeThread",
        "apple and cinnamon pie",
        "at t, C, яндексы, टाट, ハンタ",
    ],
)
def test_what_only_looks_like_a_name_does_not_match(text):
    assert mentions(text) == []


def test_the_longest_name_wins_and_an_exclusion_spares_other_entities():
    assert mentions("Acme Air, #AcmeAir, @AcmeAir, Acme pie") == [
        ("acme-air", "Acme Air"),
        ("acme-air", "#AcmeAir"),
        ("acme-air", "@AcmeAir"),
        ("acme", "Acme"),
    ]
    assert mentions("#AcmeVsApple") == [("acme", "#Acme"), ("apple", "Apple")]


def test_a_name_is_not_found_across_two_texts():
    assert WATCHLIST.find(["Coca", "Cola", "Ac", "me", "", "#", "Acmes"])[0] == [[]] * 7


def test_a_name_is_an_alias_only_where_there_are_none():
    found, _ = watchlist({"target": {"aliases": ["@Target"]}, "Zenith": {}}).find(["on target, zenith"])
    assert [mention.name for mention in found[0]] == ["Zenith"]


def test_keywords_are_found_outside_names():
    text = "Bag King: BAGS lost, a bag fee, carry-on, baggy #LostBag"
    assert spelled(text, WATCHLIST.find([text])[1][0]) == [
        ("BAGGAGE", "BAGS"),
        ("FEES", "bag fee"),
        ("BAGGAGE", "bag"),
        ("BAGGAGE", "carry-on"),
        ("BAGGAGE", "Bag"),
    ]


def test_a_posts_entity_is_looked_up_by_name_alias_and_id():
    written = ["acme", " ÁCME ", "#flyhigh", "B0X", "b0x", "ACME-AIR", "luigis"]
    assert [WATCHLIST.look_up(each) for each in written] == ["acme"] * 4 + [None, "acme-air", None]


@pytest.mark.parametrize(
    ("entities", "aspects", "cause"),
    [
        ({"a": {"aliases": ["Peña"]}, "b": {"aliases": ["PENA"]}}, {}, "'a' and 'b' both have the alias"),
        ({"a": {"ids": ["1"]}, "b": {"ids": ["1"]}}, {}, "both have the id"),
        ({"a": {"aliases": [" "]}}, {}, "entities.a.aliases"),
        ({"a": {"exclude": ["A"]}}, {}, "both an alias and an exclusion"),
        ({"a" * 257: {}}, {}, "1 to 256 characters"),
        ({}, {"BAGS": []}, "at least one keyword"),
    ],
)
def test_a_broken_watchlist_is_refused_with_its_cause(entities, aspects, cause):
    with pytest.raises(AbsaError, match=cause):
        watchlist(entities, aspects)


def test_ten_thousand_entities_in_a_large_alphabet_each_find_their_own_name():
    names = [chr(0x4E00 + number) + chr(0x8000 + number % 7000) for number in range(10_000)]
    found, _ = watchlist({name: {} for name in names}).find([f"a {name}。" for name in names])
    assert found == [[(name, 2, 4)] for name in names]


PIECES = st.sampled_from(
    ["Acme", "acme thread", "pie", "apple", "#", "@", " ", "ß", "😀", "\u0301", "\0", "华为", "bag"]
)


@given(st.lists(st.lists(PIECES | st.text(max_size=2), max_size=12).map("".join), max_size=6))
def test_spans_are_ordered_and_independent_of_the_batch(texts):
    found, keywords = WATCHLIST.find(texts)
    for text, own, own_keywords in zip(texts, found, keywords, strict=True):
        assert WATCHLIST.find([text]) == ([own], [own_keywords])
        assert all(0 <= start < end <= len(text) for _, start, end in [*own, *own_keywords])
        assert all(left.end <= right.start for left, right in pairwise(own))


@given(st.sets(st.text("abc", min_size=1, max_size=3), min_size=1), st.text("abcABC .,", max_size=30))
def test_whole_words_match_as_a_regular_expression_would(names, text):
    [found], _ = watchlist({name: {} for name in names}).find([text])
    words = [(word[0], *word.span()) for word in re.finditer(r"\w+", text.lower())]
    assert list(found) == [word for word in words if word[0] in names]


@given(st.text(min_size=1, max_size=6), st.text(max_size=8))
def test_any_alias_is_refused_or_finds_itself(alias, text):
    try:
        one = watchlist({"one": {"aliases": [alias]}})
    except AbsaError:
        return
    assert [mention.name for mention in one.find([text, f"({alias})"])[0][1]][:1] == ["one"]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6)), max_size=12))
def test_of_overlapping_spans_the_first_and_longest_stays(spans):
    found = Spans.from_flat(
        [edge for start, size in spans for edge in (0, start, start + size)]
    ).in_text_order()
    expected, free = [], 0
    for start, end in zip(found.starts, found.ends, strict=True):
        expected.append(start >= free)
        free = end if start >= free else free
    assert found.without_overlaps().tolist() == expected
