"""Operations on many strings at once, against the same on one `str` at a time."""

import re
from itertools import pairwise
from zlib import crc32

from hypothesis import given
from hypothesis import strategies as st

from absa_nn.text.language_table import ending_keys, hashed, letter_keys
from absa_nn.text.lexicon import StringSet
from absa_nn.text.normalise import fold
from absa_nn.text.strings import Strings

WORDS = st.lists(st.text("aAzZ@[`_ É好😀", max_size=9) | st.text(max_size=9))


@given(words=WORDS)
def test_lowering_and_splitting(words):
    strings = Strings.of(words)
    assert strings.lowered(fold).tolist() == list(map(fold, words))
    is_gap = strings.codes == ord("_")
    assert strings.having(is_gap).tolist() == ["_" in word for word in words]
    parts, firsts = strings.split(is_gap)
    split = [parts.tolist()[first:end] for first, end in pairwise(firsts)]
    assert split == [re.findall("[^_]+", word) for word in words]


@given(words=WORDS, known=st.lists(st.text("aAz", min_size=1, max_size=2)))
def test_a_set_knows_its_strings_and_what_begins_with_them(words, known):
    strings, held = Strings.of(words), StringSet(known)
    assert held.has(strings).tolist() == [word in known for word in words]
    assert held.begins(strings).tolist() == [word.startswith(tuple(known)) for word in words]


@given(words=WORDS)
def test_the_language_tables_keys(words):
    strings = Strings.of(words)
    assert hashed(strings).tolist() == [crc32(word.encode()) for word in words]
    endings = ["-" + word[-4:] * (len(word) > 6 and word.isascii()) for word in words]
    assert ending_keys(strings).tolist() == endings
    assert letter_keys(strings).tolist() == [" " + max(filter(str.isalpha, w), default="") for w in words]
