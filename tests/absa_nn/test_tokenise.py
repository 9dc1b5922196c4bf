import pytest
from hypothesis import given
from hypothesis import strategies as st

from absa_nn import tokenise
from absa_nn.normalise import normalise
from absa_nn.segment import segment
from absa_nn.tokenise import WORD_START, Tokenizer


@pytest.fixture(scope="module")
def lexicon(tokenizer):
    return {piece[1:]: score for piece, score in tokenizer.pieces if piece[0] == WORD_START}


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
def test_a_word_reads_as_what_it_stands_for(written, plain, lexicon):
    assert " ".join(normalise(written, lexicon)) == plain


def test_no_text_can_forge_a_placeholder(tokenizer):
    assert max(tokenizer.encode(segment(["<entity> <url> <pad>"]).words).ids < len(tokenise.RESERVED)) == 0


@given(text=st.text())
def test_every_word_has_a_token(tokenizer, text):
    words = segment([text]).words
    tokens = tokenizer.encode(words)
    assert len(tokens.word_starts) == len(words) + 1
    assert tokens.word_starts[-1] == len(tokens.ids)


def test_the_cache_is_bounded_and_changes_nothing(tokenizer, monkeypatch):
    words = [f"word{chr(97 + at % 26)}{at}" for at in range(500)]
    expected = tokenizer.encode(words).ids.tolist()
    monkeypatch.setattr(tokenise, "CACHED_WORDS", 50)
    small = Tokenizer(tokenizer.pieces)
    assert small.encode(words).ids.tolist() == expected
    assert len(small._cache) <= 50
