import asyncio
import re
import time
from contextlib import closing, suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.archive.helpers import put
from tests.store.opinions import opinion_record
from worker.settings import Settings
from worker.store.archive.database import Archive
from worker.store.archive.reading import ArchiveReader
from worker.store.archive.search import BadSearch, parse
from worker.store.archive.selection import EVER, Filter
from worker.store.words import fold_name

# Each word as it is written, and as the reference reads it.
WORDS = {"bag": "bag", "BAGS": "bags", "lost": "lost", "Café": "cafe", "cafe\u0301s": "cafes", "ПОЁТ": "поет"}
GAPS = (" ", ", ", "_", "\n", " — ", "!! ", "😡")
HAN = "北京烤鸭"
SENTENCES = {
    "istanbul": "İSTANBUL’da a crème brûlée wasn’t 5% off: Straße 😡",
    "chinese": "我的iPhone手机电池很差，客服也不理人",
    "japanese": "ﾊﾞｯﾃﾘｰの減りが早い。サービスは良い",
    "thai": "อาหารอร่อยมากแต่บริการช้า",
    "arabic": "الغُرْفَة نظيفة لكن الإنترنت بطيء والخدمة سيئة",
    "sql": "'); DROP TABLE posts; -- {p0:String} %s \\",
}


def made_up(number):
    """A text, and its words. Its number's digits choose them."""
    words = [list(WORDS)[number // 6**place % 6] for place in range(1 + number % 4)]
    text = "".join(word + GAPS[(number + place) % len(GAPS)] for place, word in enumerate(words))
    han = "".join(HAN[number // 4**place % 4] for place in range(number % 5))
    return text + han, [WORDS[word] for word in words], han


POSTS = {str(number): made_up(number) for number in range(0, 1296, 5)}


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    texts = {key: text for key, (text, *_) in POSTS.items()}
    path = tmp_path_factory.mktemp("search") / "archive"
    with Archive(Settings(archive={"path": path})) as archive, closing(ArchiveReader(archive)) as reader:
        for stream, (topic, some) in enumerate({"made-up": texts, "real": SENTENCES}.items(), 1):
            put(
                archive, [(f"{topic}/{key}".encode(), opinion_record(text=some[key])) for key in some], stream
            )
        gone = opinion_record(text="lost bag")
        put(archive, [(b"made-up/deleted", gone), (b"made-up/edited", gone)], 3)
        put(archive, [(b"made-up/deleted", None), (b"made-up/edited", None)], 3, first=2)

        def find(query, topic):
            selection = reader.select("posts", [EVER], Filter({"topic": [topic]}, parse(query)))
            sql = f"SELECT key {selection.rows()}"
            assert sql.isascii() and not re.search("DROP|bag|lost", sql)
            return sorted(key.partition("/")[2] for (key,) in asyncio.run(reader.query(sql, selection)))

        yield find


def phrase(words, is_prefix):
    """A query, and the reference's test of a post's words."""
    wanted = " " + " ".join(WORDS[word] for word in words) + ("" if is_prefix else " ")
    query = (words[0] if len(words) == 1 else f'"{" ".join(words)}"') + "*" * is_prefix
    return query, lambda post: wanted in f" {' '.join(post[1])} "


def joined(parts, operator, test):
    return f"({operator.join(query for query, _ in parts)})", lambda post: test(
        fits(post) for _, fits in parts
    )


TERMS = st.builds(phrase, st.lists(st.sampled_from(list(WORDS)), min_size=1, max_size=3), st.booleans())
TERMS |= st.text(HAN, min_size=1, max_size=3).map(lambda han: (han, lambda post: han in post[2]))
QUERIES = TERMS
for _ in range(2):
    signed = QUERIES | QUERIES.map(lambda part: (f"-{part[0]}", lambda post: not part[1](post)))
    several = st.lists(signed, min_size=1, max_size=3)
    QUERIES = several.map(lambda parts: joined(parts, " ", all)) | several.map(
        lambda parts: joined(parts, " OR ", any)
    )


@settings(max_examples=120)
@given(QUERIES)
def test_a_search_finds_what_a_plain_reference_finds(find, case):
    query, fits = case
    assert find(query, "made-up") == sorted(key for key, post in POSTS.items() if fits(post))


def test_or_joins_only_its_neighbours(find):
    assert find("lost bag OR café", "made-up") == find("lost AND (bag OR café)", "made-up")
    assert find("lost bag OR café", "made-up") != find("(lost bag) OR café", "made-up")


@pytest.mark.parametrize(
    ("key", "found", "missed"),
    [
        (
            "istanbul",
            "istanbul ıstanbul CREME “creme brulee” wasn't strasse 5% 😡 bru* & ",
            "stanbul brul 😀",
        ),
        ("chinese", "电池 差 IPHONE手机 手机电池很差 客服 iphone", "电话 池电 差客"),
        ("japanese", "バッテリー サービス 早い", "ハッテリー 遅い"),
        ("thai", "อร่อย บริการ ช้า", "อรอย เร็ว"),
        ("arabic", "الغرفة غرفه انترنت خدمة الخدمة نظي* «الانترنت_بطيء_خدمة»", "غرف الفندق"),
        ("sql", '"\'); DROP TABLE posts; --" {p0:String} %s', "\\N"),
    ],
)
def test_case_accents_and_scripts(find, key, found, missed):
    assert find(found, "real") == [key]
    assert find(" OR ".join(missed.split()), "real") == []


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ('lost ▸"bag', "never closed"),
        ("lost ▸(bag", "never closed"),
        ("lost bag▸)", "never opened"),
        ("▸OR bag", "each side"),
        ("bag ▸OR", "each side"),
        ("bag OR ▸OR case", "each side"),
        ("lug▸*age", "end a word"),
        ("▸*", "end a word"),
        ("▸?!", "no word"),
        ("bag ▸-!", "leave out"),
        ("(((((▸(a))))))", "5 deep"),
        ("a " * 32 + "▸b", "32 words"),
        ("a" * 500 + "▸b", "500 characters"),
    ],
)
def test_a_bad_query_is_shown_where(query, says):
    with pytest.raises(BadSearch, match=says) as refusal:
        parse(query.replace("▸", ""))
    position = query.index("▸")
    assert refusal.value.position == position
    assert query[max(position - 3, 0) : position + 3] in str(refusal.value)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"\"()*- \\\0'%{", "OR", "AND", "a", "鸭"]) | st.characters(codec="utf-8")))
@example(["-", "-", "a"])
def test_any_query_is_answered_or_refused(find, parts):
    with suppress(BadSearch):
        assert set(find("".join(parts), "real")) <= set(SENTENCES)


def test_an_expired_text_matches_no_search_before_it_is_erased(find, monkeypatch):
    assert find("-absent", "real") == sorted(SENTENCES)
    monkeypatch.setattr(Archive, "text_since", lambda _: int(time.time()) + 1)
    assert find("-absent", "real") == find("istanbul", "real") == []


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("cafe", "CAFÉ Nero"),
        ("istanbul", "İstanbul Air"),
        ("luigi's", "Luigi’s"),
        ("北京", "北京烤鸭"),
        ("c++", "C++"),
    ],
)
def test_names_fold_like_texts(part, name):
    assert fold_name(part) in fold_name(name)
    assert fold_name(part) not in fold_name("Cisco")
