from itertools import pairwise

import pytest
import tokenizers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from absa_nn.models.folder import BUNDLED, TOKENIZER
from absa_nn.text import tokenise
from absa_nn.text.lexicon import WORD_START
from absa_nn.text.normalise import plain_words
from absa_nn.text.segment import segment
from absa_nn.text.strings import Strings
from absa_nn.text.tokenise import Tokenizer


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("TERRIBLE", "terrible"),
        ("ＧＲＥＡＴ", "great"),
        ("𝗯𝗮𝗱", "bad"),
        ("increíble", "increible"),
        ("İYİ", "iyi"),
        ("مُمْتَـــاز", "ممتاز"),
        ("goooood", "good"),
        ("baaaaad", "bad"),
        ("sooooo", "so"),
        ("didn’t", "did not"),
        ("dont", "do not"),
        ("can't", "can not"),
        ("thx", "thanks"),
        ("xq", "porque"),
        ("@anyone", "<user>"),
        ("#NeverAgain", "never again"),
        ("#worstserviceever", "worst service ever"),
        ("#muy_malo", "muy malo"),
        ("👍🏿", "👍"),
        ("🤦‍♀️", "🤦 ♀"),
        (":-)", "🙂"),
        (":(((", "🙁"),
        ("!!!!!!", "! !"),
    ],
)
def test_a_word_reads_as_what_it_stands_for(written, plain, tokenizer):
    assert " ".join(plain_words([written], tokenizer.lexicon)[0]) == plain


def test_no_text_can_forge_a_placeholder(tokenizer):
    assert max(tokenizer.encode(segment(["<entity> <url> <pad>"]).words).ids < len(tokenise.RESERVED)) == 0


@given(text=st.text())
def test_every_word_has_a_token(tokenizer, text):
    words = segment([text]).words
    tokens = tokenizer.encode(words)
    assert len(tokens.word_starts) == len(words) + 1
    assert tokens.word_starts[-1] == len(tokens.ids)


@pytest.fixture(scope="module")
def library():
    return tokenizers.Tokenizer.from_file(str(BUNDLED / TOKENIZER)).model


@settings(max_examples=500)
@given(word=st.text("aaeginost0", min_size=2) | st.text("ивоналمية好ǂʘ-", min_size=2) | st.text(min_size=2))
def test_subwords_are_those_of_the_tokenizers_library(tokenizer, library, word):
    word = "".join(filter(str.isalnum, word))
    assume(len(word) > 1 and library.token_to_id(WORD_START + word) is None)  # a known word is never cut
    ids, _ = tokenizer.lexicon.spell(Strings.of([word]))
    assert ids.tolist() == [token.id for token in library.tokenize(WORD_START + word)]


def test_the_vocabulary_is_saved_as_the_tokenizers_library_saves_it(tokenizer):
    theirs = tokenizers.Tokenizer(tokenizers.models.Unigram(tokenizer.pieces, tokenise.UNKNOWN))
    assert tokenizer.to_json() == theirs.to_str().encode()


def spelled(tokenizer, words):
    tokens = tokenizer.encode(words)
    return [tokens.ids[first:end].tolist() for first, end in pairwise(tokens.word_starts)]


LOOKALIKES = [
    "good", "GOOD", "Gôod", "doog", "goood", "thx", "THX", "İyi", "ΟΔΟΣ", "#NeverAgain", "#neveragain", "@",
    "@a", "@b", "@" + "b" * 70, "x" * 64 + "good", "x" * 64 + "doog", "https://a.co", "1914", "ab",
]  # fmt: skip


@given(parts=st.lists(st.sampled_from(LOOKALIKES) | st.text(max_size=8)))
def test_a_cached_word_has_the_tokens_of_its_own_spelling(tokenizer, parts):
    words = segment([" ".join(parts)]).words
    assert spelled(tokenizer, words) == [tokenizer.spell(Strings.of([word])).ids.tolist() for word in words]


def test_the_cache_is_bounded_and_changes_nothing(tokenizer, monkeypatch):
    batches = [
        segment([f"word{chr(97 + at % 26)}{at % 90}" for at in range(size)]).words
        for size in (500, 9, 12, 40)
    ]
    expected = [spelled(tokenizer, words) for words in batches]
    monkeypatch.setattr(tokenise, "CACHED_WORDS", 8)
    monkeypatch.setattr(tokenise, "CACHED_TOKENS", 100)
    small = Tokenizer(tokenizer.pieces)
    assert [spelled(small, words) for words in batches] == expected
    assert (len(small._cache._slots), len(small._cache._pool)) == (8, 100)
