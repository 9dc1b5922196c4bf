"""How common a word is in each of some forty languages.

Shapes: L languages, R distinct rows.
"""

import re
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, where
from absa_nn.simd import LANES
from absa_nn.text.characters import Codes, holds_for
from absa_nn.text.strings import Flags, Strings

TABLE = Path(__file__).with_name("languages.npz")  # from `python -m training.language_table`
UNNAMED = "und"  # any language that the table lacks
# The table's first rows. The second is for a letter that none of its languages has.
NO_WORD, FOREIGN_WORD = range(2)
_BUCKET_BITS = 16
_ENDING, _SHORTEST_WITH_ENDING = 4, 7  # letters
_CRC_POLYNOMIAL = 0xEDB88320

Hashes = NDArray[np.uint32]

_IGNORED = re.compile("[\u0300-\u036f\u0640\u064b-\u065f\u0670\u200c-\u200f\ufe00-\ufe0f]")
_ELONGATED = re.compile(r"(.)\1\1+")
_APOSTROPHE = re.compile("['’`´ʼ]")
# Symbols, a handle or placeholder, a code, a lone letter as in an emoticon, or laughter.
_NO_WORD = re.compile(r"\W.*|[a-z]*[\d_][a-z\d_]*|_*.?(?:_+.?)?|[hjk]?([aeiou]?[hjks][aeiou]?)\1+.?")
_are_letters = holds_for(str.isalpha)
_are_apostrophes = holds_for("'`".__contains__)


def spelling(word: str) -> str:
    """As the table has it. Accents stay, since they tell languages apart."""
    if word.isascii():
        return word.lower()
    return _APOSTROPHE.sub("'", _IGNORED.sub("", unicodedata.normalize("NFKC", word.casefold()).lower()))


def ending_keys(words: Strings) -> Strings:
    """What stands for a long, plain word that the table lacks: "-" and its ending."""
    is_long = (words.lengths >= _SHORTEST_WITH_ENDING) & ~words.having(words.codes > 127)
    return _after("-", Strings.between(words.codes, words.ends - _ENDING * is_long, words.ends))


def letter_keys(words: Strings) -> Strings:
    """What stands for any other: a space and its last letter in Unicode's order, as the most telling."""
    return _after(" ", Strings(*_highest(*words, _are_letters(words.codes))))


def _after(sign: str, keys: Strings) -> Strings:
    return Strings(*_prefixed(*keys, ord(sign)))


@compiled
def _prefixed(codes: Codes, edges: Indices, code: int) -> tuple[Codes, Indices]:
    longer, ends = np.empty(len(codes) + len(edges) - 1, np.uint32), np.zeros(len(edges), np.int64)
    for row in range(len(edges) - 1):
        longer[ends[row]], ends[row + 1] = code, edges[row + 1] + row + 1
        for at in range(edges[row], edges[row + 1]):
            longer[at + row + 1] = codes[at]
    return longer, ends


@compiled
def _highest(codes: Codes, edges: Indices, counts: Flags) -> tuple[Codes, Indices]:
    """For each string, one of its highest code point that counts, or else an empty one."""
    highest, ends = np.zeros(len(edges), np.uint32), np.zeros(len(edges), np.int64)
    for row in range(len(edges) - 1):
        for at in range(edges[row], edges[row + 1]):
            highest[ends[row]] = max(highest[ends[row]], codes[at] * counts[at])
        ends[row + 1] = ends[row] + (highest[ends[row]] > 0)
    return highest[: ends[-1]], ends


def hashed(keys: Strings) -> Hashes:
    """What `zlib.crc32` gives for the UTF-8 of each."""
    return _crc32(*keys, _crc_steps())


@cache
def _crc_steps() -> Hashes:
    steps = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        steps = steps >> 1 ^ (steps & 1) * np.uint32(_CRC_POLYNOMIAL)
    return steps


@compiled
def _crc32(codes: Codes, edges: Indices, steps: Hashes) -> Hashes:
    hashes = np.empty(len(edges) - 1, np.uint32)
    for row in range(len(hashes)):
        crc = 0xFFFF_FFFF
        for code in codes[edges[row] : edges[row + 1]]:
            more = int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)  # bytes after the first
            byte = code >> 6 * more | (0xFF80 >> more if more else 0)
            for left in range(more - 1, -2, -1):
                crc, byte = crc >> 8 ^ steps[(crc ^ byte) & 0xFF], code >> 6 * max(left, 0) & 0x3F | 0x80
        hashes[row] = ~crc
    return hashes


class LanguageTable:
    def __init__(self) -> None:
        with np.load(TABLE) as stored:
            self.languages: list[str] = stored["languages"].tolist()  # (L)
            self._keys, self._rows = stored["key_steps"].cumsum(dtype=np.uint32), stored["rows"]
            self._firsts = self._keys.searchsorted(
                np.arange(2**_BUCKET_BITS, dtype=np.uint32) << 32 - _BUCKET_BITS
            )
            # (R, whole vectors): L penalties, then 1 for a word, and 1 for an unknown one
            columns = stored["columns"].astype(np.int8)
            self.columns = np.pad(columns, [(0, 0), (0, -columns.shape[1] % LANES)])

    def rows_of(self, words: Strings) -> Indices:
        is_tag = words.codes.take(words.starts) == ord("#")
        spelled = Strings.between(words.codes, words.starts + is_tag, words.ends).lowered(spelling)
        rows = self._look_up(spelled)
        missing = where(rows == FOREIGN_WORD)
        rows[missing[list(map(bool, map(_NO_WORD.fullmatch, spelled.take(missing).tolist())))]] = NO_WORD
        for simplified in (_stems, ending_keys, letter_keys):
            if len(missing := where(rows == FOREIGN_WORD)):
                rows[missing] = self._look_up(simplified(spelled.take(missing)))
        return rows

    def _look_up(self, keys: Strings) -> Indices:
        return _rows_of_hashes(self._keys, self._rows, self._firsts, hashed(keys))


@compiled
def _rows_of_hashes(keys: Hashes, rows: NDArray[np.uint32], firsts: Indices, hashes: Hashes) -> Indices:
    """`firsts` has the first key of each bucket. A binary search would miss the CPU's cache at every step."""
    found = np.empty(len(hashes), np.int64)
    for number, wanted in enumerate(hashes):
        at = firsts[wanted >> 32 - _BUCKET_BITS]
        while at < len(keys) and keys[at] < wanted:
            at += 1
        found[number] = rows[at] if at < len(keys) and keys[at] == wanted else FOREIGN_WORD
    return found


def _stems(words: Strings) -> Strings:
    def stem(word: str) -> str:
        return max(_ELONGATED.sub(r"\1", word).replace("`", "'").split("'"), key=len)

    return words.rewritten(words.having(words.tripled() | _are_apostrophes(words.codes)), stem)


language_table = cache(LanguageTable)
