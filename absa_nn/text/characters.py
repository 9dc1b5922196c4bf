"""The kinds of character, and between which of them a word ends."""

import sys
import unicodedata
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Kinds = NDArray[np.uint8]


class Kind(IntEnum):
    UNSEEN = 0
    SPACE = 1
    NEWLINE = 2
    LETTER = 3  # lower case or caseless; digits and the underscore too
    CAPITAL = 4
    IDEOGRAPH = 5  # scripts written without spaces: each character is a word
    TAG = 6  # @ and #
    OPENER = 7  # opening brackets and quotes, and the Spanish inverted marks
    SYMBOL = 8
    APOSTROPHE = 9
    STOP = 10
    EMOJI = 11
    FLAG = 12  # regional indicators, which come in pairs
    JOINER = 13  # the zero-width joiner: an emoji after it belongs to the one before
    MARK = 14  # belongs to the character before it: accents, skin tones, invisible formatting


_NAMED = {
    **dict.fromkeys("\n\r\x0b\x0c\x85\u2028\u2029", Kind.NEWLINE),
    **dict.fromkeys(".!?…‼⁉。！？．｡؟۔।", Kind.STOP),
    **dict.fromkeys("'’`´ʼ", Kind.APOSTROPHE),
    **dict.fromkeys("@#＠＃", Kind.TAG),
    **dict.fromkeys("¿¡", Kind.OPENER),
    "_": Kind.LETTER,
    "\u200b": Kind.SPACE,
    "\u200d": Kind.JOINER,
    "\ufeff": Kind.SPACE,
}
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "IDEOGRAPHIC")


def kind_of(character: str) -> Kind:
    code, category = ord(character), unicodedata.category(character)
    if character in _NAMED:
        return _NAMED[character]
    if category[0] == "Z" or category in ("Cc", "Cs"):
        return Kind.SPACE
    if category[0] == "M" or category == "Cf" or 0x1F3FB <= code <= 0x1F3FF:
        return Kind.MARK
    if 0x1F1E6 <= code <= 0x1F1FF:
        return Kind.FLAG
    if category[0] in "LN":
        if unicodedata.name(character, "").startswith(_UNSPACED):
            return Kind.IDEOGRAPH
        return Kind.CAPITAL if category == "Lu" else Kind.LETTER
    if category == "So" or 0x1F000 <= code <= 0x1FAFF:  # the range holds emoji newer than Python's tables
        return Kind.EMOJI
    return Kind.OPENER if category in ("Ps", "Pi") else Kind.SYMBOL


_KINDS: Kinds = np.zeros(sys.maxunicode + 1, np.uint8)  # filled on demand: all of it would take a second
_KINDS[:128] = [kind_of(chr(code)) for code in range(128)]


def codes_of(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def kinds_of(codes: NDArray[np.uint32]) -> Kinds:
    kinds = _KINDS.take(codes)
    if not kinds.all():
        for code in set(codes[kinds == Kind.UNSEEN.value].tolist()):
            _KINDS[code] = kind_of(chr(code))
        kinds = _KINDS.take(codes)
    return kinds


def any_of(*kinds: Kind) -> NDArray[np.bool_]:
    """A table to index by kind."""
    return np.isin(np.arange(len(Kind)), kinds)


BLANK = any_of(Kind.SPACE, Kind.NEWLINE)
ALPHABETIC = any_of(Kind.LETTER, Kind.CAPITAL)
WORDLIKE = any_of(Kind.LETTER, Kind.CAPITAL, Kind.IDEOGRAPH, Kind.TAG)

# JOINED[before, after]: whether two neighbouring characters are in one word (or one run of blanks).
JOINED = (
    np.outer(BLANK, BLANK)
    | np.outer(~BLANK, any_of(Kind.MARK, Kind.JOINER))
    | np.outer(ALPHABETIC | any_of(Kind.TAG, Kind.MARK, Kind.JOINER), ALPHABETIC)
    | np.outer(any_of(Kind.JOINER), any_of(Kind.EMOJI))
    | np.outer(any_of(Kind.FLAG), any_of(Kind.FLAG))
    | np.outer(any_of(Kind.STOP), any_of(Kind.STOP))
    | np.outer(any_of(Kind.SYMBOL), any_of(Kind.SYMBOL, Kind.OPENER))  # emoticons stay whole
)
