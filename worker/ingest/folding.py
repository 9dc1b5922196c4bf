"""Case and accent folding: what counts as the same character, and as part of a word."""

import re
import unicodedata
from functools import lru_cache

# Accents, Hebrew and Arabic vowel marks, the Arabic tatweel and variation selectors. The marks of other
# scripts are letters in their own right.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
# Letters that Unicode does not decompose, and the apostrophes that keyboards put in.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‘": "'", "ʼ": "'", "´": "'"}
)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han have no spaces, and Korean joins particles to a name.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)


@lru_cache(maxsize=8192)
def fold_character(character: str) -> str:
    """Its form without case, accent or width: no character, one, or several."""
    category = unicodedata.category(character)
    if character.isspace() or category == "Pd":
        return " "  # "Coca-Cola" is "Coca Cola"
    if category == "Cf":
        return ""  # invisible
    if category in ("So", "Sk", "No") or character == "…" or "\uac00" <= character <= "\ud7af":
        return character.translate(_PLAIN)  # "Acme™" must not become "acmetm"
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return _IGNORED.sub("", decomposed).translate(_PLAIN)


def fold(text: str) -> str:
    folded = text.lower().replace("-", " ") if text.isascii() else "".join(map(fold_character, text))
    return " ".join(folded.split())


def joins_words(folded_character: str) -> bool:
    """Whether two such characters side by side are in one word."""
    if _UNSPACED.match(folded_character):
        return False
    category = unicodedata.category(folded_character)
    return category[0] == "L" or category in ("Nd", "Mn", "Mc") or folded_character == "_"
