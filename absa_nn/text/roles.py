"""The part that a word plays in cutting a text into sentences, clauses and scopes."""

from collections import Counter
from enum import IntEnum
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import where
from absa_nn.text.characters import Kind, are_alphanumeric, kind_of
from absa_nn.text.lexicon import StringSet
from absa_nn.text.normalise import ENTITY, fold
from absa_nn.text.strings import Strings

Roles = NDArray[np.uint8]
# What a word does between two mentions: JOINS them or not, plus twice how surely it ends a clause, up to 3.
Links = NDArray[np.uint8]
JOINS = 1


class Role(IntEnum):
    WORD = 0
    CHARACTER = 1  # of Chinese or Japanese
    MOVE = 2  # a word, which may say that the writer is changing brands
    EMOJI = 3
    CONTRAST = 4
    JOINING = 5
    PAUSE = 6
    OTHER = 7  # links, handles and symbols, which a quotation neither begins nor ends with
    ABBREVIATION = 8  # a word


def _folded(words: str) -> list[str]:
    return list(map(fold, words.split()))


# Those that are as common in another language stay out: "want", "car", "en", "ma".
CONTRASTS = _folded(
    "but whereas although however pero aunque sino mais tandis pourtant cependant maar terwijl hoewel aber "
    "sondern obwohl jedoch ama fakat ancak но зато однако хотя لكن ولكن بينما però porém tapi tetapi "
    "namun lekin 但 却"
)
JOININGS = _folded(
    "and so because cuz y porque et parce donc alors omdat dus und weil denn deshalb ve çünkü "
    "и а потому поэтому لأن لذلك e perché quindi pois então dan karena aur"
)
_ROLES = dict.fromkeys(CONTRASTS, Role.CONTRAST) | dict.fromkeys(JOININGS, Role.JOINING)
# A full stop after one of these ends no sentence. Words that also end sentences ("no", "etc") stay out.
_ABBREVIATED = frozenset(
    "mr mrs ms dr prof st vs approx incl ave blvd jr sr sra srta dra avda ej aprox mme "
    "mlle bijv evt ca dhr mevr sn vb ул руб тыс т г им др напр".split()
)
_PAUSES = frozenset(",;:()|-–—~，、；：（）،؛.!?…。")
_MOVES = tuple(
    _folded(
        "switch moving moved leaving cancelling canceling cambi pasar paso chang passe overst wechsl wechsel "
        "gewechselt mud переш перех ухож geç pindah انتقل سأنتقل 换 改 转 換"
    )
)
_JOINING = ", 、 & / + and or nor y e o ni et ou en of und ve и или و 和 与 跟 及".split()
# Where a clause ends, the surest signs last.
_BREAKS = (
    "and y et en und ve и а",
    ", ، : - -- – — (",
    "; but whereas while although though however yet unlike pero mientras aunque sino "
    "mais tandis maar terwijl aber ama fakat ancak но зато однако لكن ولكن بينما 但 而 却",
)
_LINKS = Counter(dict.fromkeys(_JOINING, JOINS)) + Counter(
    {word: 2 * sureness for sureness, signs in enumerate(_BREAKS, 1) for word in signs.split()}
)
_listed = cache(partial(StringSet, [*_ROLES, *_LINKS, *map(fold, _ABBREVIATED)]))
_moves = cache(partial(StringSet, _MOVES))


def roles_of(words: Strings) -> tuple[Roles, Links]:
    """Nearly all are plain words, which need no closer look."""
    folded, initials = words.lowered(fold), words.codes.take(words.starts)
    is_plain = (are_alphanumeric(initials) | (initials == ord("#"))) & (words.lengths > 1)
    rows = where(~is_plain | _listed().has(folded) | _moves().begins(folded))
    roles, links = np.full(len(initials), Role.WORD.value, np.uint8), np.zeros(len(initials), np.uint8)
    others = words.take(rows).tolist()
    roles[rows], links[rows] = list(map(_role_of, others)), [_LINKS[fold(word)] for word in others]
    return roles, links


def _role_of(word: str) -> Role:
    if (len(word) == 1 and word.isupper() and word != "I") or word.lower() in _ABBREVIATED:
        return Role.ABBREVIATION
    if word[0].isalnum() or (word[0] == "#" and len(word) > 1):
        if (plain := fold(word)).startswith(_MOVES):
            return Role.MOVE
        return _ROLES.get(plain) or (Role.CHARACTER if len(word) == 1 and word >= "\u3000" else Role.WORD)
    if word == ENTITY:
        return Role.WORD
    if kind_of(word[0]) in (Kind.EMOJI, Kind.FLAG):
        return Role.EMOJI
    return Role.PAUSE if word[0] in _PAUSES else Role.OTHER
