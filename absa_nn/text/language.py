"""The language of each text, from how common its words are in each of some forty languages.

A table has each common word's *penalty* in each language: how much rarer it is there than where it is
commonest, in nats. A text's penalties are summed. CLD2, which costs several times as much and needs longer
texts, is asked only about those whose words or letters the table lacks.

Shapes: N texts, W words that count, L languages, R distinct rows of penalties.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pycld2
import torch
from numpy.typing import NDArray
from torch.nn import functional

from absa_nn.ragged import Indices, covered, where
from absa_nn.text.characters import Kind, any_of
from absa_nn.text.normalise import LONGEST_WORD
from absa_nn.text.segment import Segments
from absa_nn.text.word_values import WordValues

TABLE = Path(__file__).with_name("languages.npz")  # from `python -m training.language_table`
UNNAMED = "und"  # any language that the table lacks
# The table's first rows. The second is for a letter that none of its languages has.
NO_WORD, FOREIGN_WORD = range(2)

SURE = 3  # nats ahead of every other language, for a text's to be reported
UNREAD = 4  # nats ahead of every language that the model reads
NAME_WEIGHT = 0.5  # of a capitalised word within a sentence
DOUBTFUL, UNINTELLIGIBLE = 0.2, 0.7  # shares of unknown words
LETTERS_A_WORD = 6  # in a script that is written without spaces
MOST_WORDS = 200  # that CLD2 is shown

_COUNTED = any_of(Kind.LETTER, Kind.CAPITAL, Kind.IDEOGRAPH)
_IGNORED = re.compile("[\u0300-\u036f\u0640\u064b-\u065f\u0670\u200c-\u200f\ufe00-\ufe0f]")
_ELONGATED = re.compile(r"(.)\1\1+")
_APOSTROPHE = re.compile("['’`´ʼ]")
# A code, a lone letter as in an emoticon, or laughter.
_NO_WORD = re.compile(r"[a-z]*[\d_][a-z\d_]*|_*.?(?:_+.?)?|[hjk]?([aeiou]?[hjks][aeiou]?)\1+.?")
# What it takes for an invented or a tiny language is nearly always a misspelled neighbour.
_CLD2_CODES = {"iw": "he", "jw": "jv", "nn": "no"} | dict.fromkeys(
    "un xx co eo ia ie la oc sco tlh vo zzp".split(), UNNAMED
)


class Detected(NamedTuple):
    guesses: NDArray[np.object_]  # (N) ISO 639 codes, with a script where it is not the usual one: hi-Latn
    is_sure: NDArray[np.bool_]  # (N)
    unread: NDArray[np.bool_]  # (N)


def spelling(word: str) -> str:
    """As the table has it. Accents stay, since they tell languages apart."""
    if word.isascii():
        return word.lower()
    return _APOSTROPHE.sub("'", _IGNORED.sub("", unicodedata.normalize("NFKC", word.casefold()).lower()))


def ending_key(word: str) -> str:
    """What stands for a long, plain word that the table lacks."""
    return "-" + word[-4:] if len(word) > 6 and word.isascii() else "-"


def letter_key(word: str) -> str:
    """What stands for any other: its last letter in Unicode's order, as the most telling."""
    return " " + max(filter(str.isalpha, word), default="")


def hashed(keys: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(crc32, map(str.encode, keys)), np.uint32)


class _Table:
    def __init__(self) -> None:
        with np.load(TABLE) as stored:
            self.languages: list[str] = stored["languages"].tolist()  # (L)
            self._keys, self._rows = stored["key_steps"].cumsum(dtype=np.uint32), stored["rows"]
            # (R, L + 2): the penalties, then 1 for a word, and 1 for an unknown one
            self.columns = torch.from_numpy(stored["columns"]).float()
        self.rows_of = WordValues(self._find_rows)

    def _find_rows(self, words: list[str]) -> Indices:
        spelled = [spelling(word[:LONGEST_WORD].lstrip("#")) for word in words]
        rows = self._look_up(spelled)
        missing = where(rows == FOREIGN_WORD).tolist()
        rows[[at for at in missing if _NO_WORD.fullmatch(spelled[at])]] = NO_WORD
        for simplified in (_stem, ending_key, letter_key):
            missing = where(rows == FOREIGN_WORD).tolist()
            rows[missing] = self._look_up([simplified(spelled[at]) for at in missing])
        return rows

    def _look_up(self, keys: list[str]) -> Indices:
        hashes = hashed(keys)
        at = self._keys.searchsorted(hashes) % len(self._keys)
        return np.where(self._keys[at] == hashes, self._rows[at], FOREIGN_WORD).astype(np.int64)


def _stem(word: str) -> str:
    return max(_APOSTROPHE.split(_ELONGATED.sub(r"\1", word)), key=len)


_table = cache(_Table)


def detect(segments: Segments, read: Collection[str] | None) -> Detected:
    """`read` has the languages that a model reads, or is None if it reads all."""
    table, words = _table(), segments.words
    text_words = segments.starts.searchsorted(segments.text_starts)  # (N + 1)
    counted = _counted_words(segments, text_words)  # (W)
    rows = table.rows_of(words, counted)
    is_name = (segments.kinds == Kind.CAPITAL.value) & ~segments.begins_sentence
    weights = np.where(is_name.take(counted), np.float32(NAME_WEIGHT), np.float32(1))
    foreign = where(rows == FOREIGN_WORD)
    weights[foreign] *= 1 + (words.ends[counted[foreign]] - words.starts[counted[foreign]]) // LETTERS_A_WORD
    edges = counted.searchsorted(text_words)  # (N + 1)
    # Halves add up exactly, so a text's sums do not depend on its batch.
    sums = functional.embedding_bag(
        torch.from_numpy(rows), table.columns, torch.from_numpy(edges[:-1]), mode="sum",
        per_sample_weights=torch.from_numpy(weights),
    ).numpy().T.copy()  # fmt: skip
    penalties, (total, unknown) = sums[:-2], sums[-2:]  # (L, N), (N), (N)

    behind = penalties - penalties.min(0)
    guesses = np.array(table.languages, object)[behind.argmin(0)]
    is_sure = (behind < SURE).sum(0) == 1
    is_read = np.array([read is None or language in read for language in table.languages])
    unread = behind[is_read].min(0, initial=np.inf) >= UNREAD
    unread &= total > 0

    is_unnamed = (guesses == UNNAMED) & (total > 0)
    for text in where(is_unnamed | (unknown >= np.maximum(2, DOUBTFUL * total))).tolist():
        own = slice(edges[text], edges[text + 1])
        is_foreign = is_unnamed[text] and (rows[own] == FOREIGN_WORD).any()
        shown = counted[own][rows[own] == FOREIGN_WORD if is_foreign else rows[own] != NO_WORD]
        language = _ask_cld2(words[shown[:MOST_WORDS]], best_effort=bool(is_foreign and is_sure[text]))
        if language not in table.languages or (is_unnamed[text] and language != UNNAMED):
            guesses[text], is_sure[text] = language, True
            unread[text] = read is not None and language not in read
        elif (
            language == UNNAMED
            and unknown[text] >= max(4, UNINTELLIGIBLE * total[text])
            and not is_sure[text]
        ):
            guesses[text], unread[text] = UNNAMED, read is not None and UNNAMED not in read
    return Detected(guesses, is_sure & (guesses != UNNAMED), unread)


def _counted_words(segments: Segments, text_words: Indices) -> Indices:
    """Links, handles and watched names say nothing. Hashtags count only in a text that has no other word."""
    words = segments.words
    counts = _COUNTED.take(segments.kinds) & (words.replacements == 0)
    if len(wordless := where(np.diff(where(counts).searchsorted(text_words)) == 0)):
        rest = covered(text_words[wordless], text_words[wordless + 1])
        counts[rest] = (words.codes[words.starts[rest]] == ord("#")) & (words.replacements[rest] == 0)
    return where(counts)


def _ask_cld2(words: list[str], best_effort: bool) -> str:
    text = "".join(filter(str.isprintable, " ".join(words)))  # it refuses control characters
    is_reliable, _, ((_, code, *_), *_) = pycld2.detect(text, isPlainText=True, bestEffort=best_effort)
    language: str = code.partition("-")[0]
    return _CLD2_CODES.get(language, language) if is_reliable else UNNAMED
