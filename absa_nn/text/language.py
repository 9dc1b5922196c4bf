"""The language of each text, from how common its words are in each of some forty languages.

A table has each common word's *penalty* in each language: how much rarer it is there than where it is
commonest, in nats. A text's penalties are summed. CLD2, which costs several times as much and needs longer
texts, is asked only about those whose words or letters the table lacks.

Shapes: N texts, W words that count, L languages.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pycld2
from numpy.typing import NDArray

from absa_nn.compiled import compiled
from absa_nn.ragged import Indices, Vectors, where
from absa_nn.simd import LANES, from_bytes, load, multiply_add, splat, store
from absa_nn.text.characters import Kind, Kinds
from absa_nn.text.language_table import FOREIGN_WORD, NO_WORD, UNNAMED, language_table
from absa_nn.text.segment import Segments
from absa_nn.text.strings import Flags

SURE = 3  # nats ahead of every other language, for a text's to be reported
UNREAD = 4  # nats ahead of every language that the model reads
NAME_WEIGHT = 0.5  # of a capitalised word within a sentence
DOUBTFUL, UNINTELLIGIBLE = 0.25, 0.7  # shares of unknown words
LETTERS_A_WORD = 6  # in a script that is written without spaces
MOST_WORDS = 200  # that CLD2 is shown

# What it takes for an invented or a tiny language is nearly always a misspelled neighbour.
_CLD2_CODES = {"iw": "he", "jw": "jv", "nn": "no"} | dict.fromkeys(
    "un xx co eo ia ie la oc sco tlh vo zzp".split(), UNNAMED
)


class Detected(NamedTuple):
    guesses: NDArray[np.object_]  # (N) ISO 639 codes, with a script where it is not the usual one: hi-Latn
    is_sure: Flags  # (N)
    unread: Flags  # (N)


def detect(segments: Segments, read: Collection[str] | None) -> Detected:
    """`read` has the languages that a model reads, or is None if it reads all."""
    table, words = language_table(), segments.words
    rows, count = words.traits.languages, len(table.languages)
    # Halves add up exactly, so a text's sums do not depend on its batch.
    sums, is_counted, text_words = _sums(
        table.columns, rows, segments.kinds, segments.begins_sentence, words.starts, words.ends,
        segments.text_starts,
    )  # fmt: skip
    is_read = np.array([read is None or language in read for language in table.languages])
    best, is_sure, unread = _likeliest(sums, is_read)
    guesses, total, unknown = np.array(table.languages, object)[best], sums[:, count], sums[:, count + 1]

    is_unnamed = (best == table.languages.index(UNNAMED)) & (total > 0)
    for text in where(is_unnamed | (unknown >= np.maximum(2, DOUBTFUL * total))).tolist():
        own = text_words[text] + where(is_counted[text_words[text] : text_words[text + 1]])
        is_foreign = is_unnamed[text] and (rows[own] == FOREIGN_WORD).any()
        shown = own[rows[own] == FOREIGN_WORD] if is_foreign else own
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


@compiled
def _sums(
    columns: NDArray[np.int8], rows: NDArray[np.uint16], kinds: Kinds, begins_sentence: Flags,
    starts: Indices, ends: Indices, text_starts: Indices,
) -> tuple[Vectors, Flags, Indices]:  # fmt: skip
    """Each text's sum of rows, which words count in it, and (N + 1) each text's first word.

    Links, handles and watched names say nothing. Hashtags count only in a text that has no other word.
    """
    width, text_words = columns.shape[1], np.zeros(len(text_starts), np.int64)
    sums, is_counted = np.zeros((len(text_starts) - 1, width), np.float32), np.empty(len(rows), np.bool_)
    weights, end = np.empty(len(rows), np.float32), 0
    for text in range(len(sums)):
        first, has_words = end, False
        while end < len(rows) and starts[end] < text_starts[text + 1]:
            has_words, end = has_words | ((rows[end] != NO_WORD) & (kinds[end] != Kind.TAG)), end + 1
        for word in range(first, end):
            is_counted[word] = (rows[word] != NO_WORD) & ((kinds[word] != Kind.TAG) | (not has_words))
            is_name = (kinds[word] == Kind.CAPITAL) & (not begins_sentence[word])
            weights[word] = is_counted[word] * (1 - (1 - NAME_WEIGHT) * is_name)
            if rows[word] == FOREIGN_WORD:
                weights[word] *= 1 + (ends[word] - starts[word]) // LETTERS_A_WORD
        for at in range(0, width, LANES):
            total = splat(0)
            for word in range(first, end):
                penalties = from_bytes(load(columns, rows[word] * width + at))
                total = multiply_add(splat(weights[word]), penalties, total)
            store(sums, text * width + at, total)
        text_words[text + 1] = end
    return sums, is_counted, text_words


@compiled
def _likeliest(sums: Vectors, is_read: Flags) -> tuple[Indices, Flags, Flags]:
    """(N) languages, whether each is SURE, and whether it is UNREAD."""
    best, is_sure = np.zeros(len(sums), np.int64), np.empty(len(sums), np.bool_)
    unread = np.empty(len(sums), np.bool_)
    for text, penalties in enumerate(sums):
        least, close, has_read = penalties[0], 0, False
        for language in range(len(is_read)):
            if penalties[language] < least:
                best[text], least = language, penalties[language]
        for language in range(len(is_read)):
            close += penalties[language] < least + SURE
            has_read |= is_read[language] & (penalties[language] < least + UNREAD)
        is_sure[text], unread[text] = close == 1, not has_read and penalties[len(is_read)] > 0
    return best, is_sure, unread


def _ask_cld2(words: list[str], best_effort: bool) -> str:
    text = "".join(filter(str.isprintable, " ".join(words)))  # it refuses control characters
    is_reliable, _, ((_, code, *_), *_) = pycld2.detect(text, isPlainText=True, bestEffort=best_effort)
    language: str = code.partition("-")[0]
    return _CLD2_CODES.get(language, language) if is_reliable else UNNAMED
