"""The kinds of character, and between which of them a word ends."""

import sys
import unicodedata
from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import where

Codes = NDArray[np.uint32]
Kinds = NDArray[np.uint8]


class Kind(IntEnum):
    SPACE = 0
    NEWLINE = 1
    LETTER = 2  # lower case or caseless; digits and the underscore too
    CAPITAL = 3
    IDEOGRAPH = 4  # scripts written without spaces: each character is a word
    TAG = 5  # @ and #
    OPENER = 6  # opening brackets and quotes, and the Spanish inverted marks
    SYMBOL = 7
    APOSTROPHE = 8
    STOP = 9
    EMOJI = 10
    FLAG = 11  # regional indicators, which come in pairs
    JOINER = 12  # the zero-width joiner: an emoji after it belongs to the one before
    MARK = 13  # belongs to the character before it: accents, skin tones, invisible formatting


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
_UNSEEN = 255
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


def codes_of(text: str) -> Codes:
    """Writable, since Numba would compile each loop again for a read-only array."""
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)


def for_codes(function: Callable[[str], int]) -> Callable[[Codes], NDArray[np.uint8]]:
    """A function from a character to a small number, as one of code points."""
    table = np.full(sys.maxunicode + 1, _UNSEEN, np.uint8)  # all of it would take a second to fill

    def look_up(codes: Codes) -> NDArray[np.uint8]:
        values, is_known = _looked_up(table, codes)
        if not is_known:
            unseen = where(values == _UNSEEN)
            for code in set(codes[unseen].tolist()):
                table[code] = function(chr(code))
            values[unseen] = table[codes[unseen]]
        return values

    return look_up


def holds_for(test: Callable[[str], bool]) -> Callable[[Codes], NDArray[np.bool_]]:
    look_up = for_codes(test)
    return lambda codes: look_up(codes).view(np.bool_)


@compiled
def _looked_up(table: NDArray[np.uint8], codes: Codes) -> tuple[NDArray[np.uint8], bool]:
    values, is_known = np.empty(len(codes), np.uint8), True
    for at in range(len(codes)):
        values[at] = value = table[codes[at]]
        is_known &= value != _UNSEEN
    return values, is_known


kinds_of = for_codes(kind_of)
are_alphanumeric = holds_for(str.isalnum)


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
