"""Builds the table that `absa_nn.text.language_table` reads: `python -m training.language_table CORPORA`.

The frequencies are those of `wordfreq` (Robyn Speer; its data is CC BY-SA 4.0, and so is the table). It has
no romanised Hindi, which is counted in XLM-T's training tweets.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase

import click
import numpy as np
import wordfreq
from numpy.typing import NDArray

from absa_nn.text.characters import Kind, kind_of
from absa_nn.text.language_table import TABLE, UNNAMED, ending_keys, hashed, letter_keys, spelling
from absa_nn.text.normalise import fold
from absa_nn.text.segment import segment
from absa_nn.text.strings import Strings

# Those that share a script. The others are known by their letters.
WORDFREQ = (
    "en es fr de pt it nl tr id ru ar bg ca cs da fa fi fil hu is lt lv mk ms nb pl ro sk sl sv uk ur vi sh"
).split()
CODES = {"fil": "tl", "nb": "no", "sh": UNNAMED}  # Bosnian, Croatian and Serbian are one list
COMMON, COMMON_ENDING, COMMON_LETTER = 2e-6, 2e-5, 5e-5  # the frequency that each needs in some language
FLOOR = 2e-7  # that of a word which a language's list lacks
UNACCENTED = 0.1  # how often a word is typed without its accents
BORROWED = 0.02  # how often an English word is used in another language
MOST_FOR_A_WORD, MOST_FOR_A_LETTER, MOST_FOR_AN_ENDING = 8, 4, 3  # penalties

Frequencies = Mapping[str, float]
Rows = NDArray[np.uint8]


def frequencies(corpora: Path) -> Iterator[tuple[str, Frequencies]]:
    for code in WORDFREQ:
        found: defaultdict[str, float] = defaultdict(float)
        for word, frequency in wordfreq.get_frequency_dict(code).items():
            if frequency >= FLOOR / 2 and word.replace("'", "").isalpha():
                found[spelling(word)] += frequency
                if (plain := fold(word).replace("ł", "l").replace("đ", "d")) != word and plain.isascii():
                    found[plain] += frequency * UNACCENTED
        yield CODES.get(code, code), found
    words = segment((corpora / "xlm-t/hindi/train_text.txt").read_text("utf-8").split("\n")).words
    counts = Counter(word.lower() for word in words if word.isascii() and word.isalpha())
    english, total = wordfreq.get_frequency_dict("en"), counts.total()
    hindi = {word: (count - 0.9) / total for word, count in counts.items()}  # one use says little
    # The tweets are half English. A word that is also English counts only if Hindi uses it far more.
    yield "hi-Latn", {word: share for word, share in hindi.items() if share > 30 * english.get(word, 0)}


def keyed(keys: Callable[[Strings], Strings], words: Iterable[str]) -> list[str]:
    return keys(Strings.of(list(words))).tolist()


def by_key(lists: Sequence[Frequencies], keys: Callable[[Strings], Strings]) -> list[Frequencies]:
    """The same for the words' letters or endings. Only the rarer words count: unknown ones are like them."""
    sums: list[defaultdict[str, float]] = [defaultdict(float) for _ in lists]
    for own, found in zip(sums, lists, strict=True):
        for key, frequency in zip(keyed(keys, found), found.values(), strict=True):
            if frequency >= COMMON / 2:  # where the shortest lists end
                own[key] += min(frequency, COMMON)
    return list(sums)


def common(lists: Sequence[Frequencies], least: float) -> list[str]:
    return sorted({key for found in lists for key, share in found.items() if share >= least})


def rows_for(keys: list[str], lists: Sequence[Frequencies], most: int, unknown: bool) -> Rows:
    """(K, L + 2). The first language is English."""
    shares = np.array([[found.get(key, 0.0) for key in keys] for found in lists]).T
    logs = np.log(shares + BORROWED * shares[:, :1] + FLOOR)
    penalties = (logs.max(1, keepdims=True) - logs).round().clip(0, most)
    return np.hstack([penalties, np.tile([1, unknown], (len(keys), 1))]).astype(np.uint8)


@click.command()
@click.argument("corpora", type=click.Path(exists=True, path_type=Path))
def main(corpora: Path) -> None:
    by_language: dict[str, Frequencies] = dict(frequencies(corpora)) | {"zh": {}, "ja": {}}
    languages, of_words = list(by_language), list(by_language.values())
    of_letters, of_endings = by_key(of_words, letter_keys), by_key(of_words, ending_keys)
    letters = common(of_letters, COMMON_LETTER)
    endings = [key for key in common(of_endings, COMMON_ENDING) if [key] != keyed(ending_keys, [""])]
    words = common(of_words, COMMON)
    words = [word for word, key in zip(words, keyed(letter_keys, words), strict=True) if key in letters]
    letters = [key for key in letters if not key.isascii()]
    plain = keyed(letter_keys, ascii_lowercase)
    ideographs = [chr(code) for code in range(0x3000, 0xA000) if kind_of(chr(code)) == Kind.IDEOGRAPH]

    def row(others: int, unknown: bool = False, **own: int) -> list[int]:
        return [*(own.get(language, others) for language in languages), 1, unknown]

    han, kana = row(MOST_FOR_A_LETTER, zh=0, ja=1), row(MOST_FOR_A_LETTER, ja=0)
    rows = np.concatenate([
        rows_for(words, of_words, MOST_FOR_A_WORD, unknown=False),
        rows_for(endings, of_endings, MOST_FOR_AN_ENDING, unknown=True),
        rows_for(letters, of_letters, MOST_FOR_A_LETTER, unknown=True),
        np.array([row(0, unknown=True)] * len(plain), np.uint8),
        np.array([han if "CJK" in unicodedata.name(each) else kana for each in ideographs], np.uint8),
    ])  # fmt: skip
    distinct, numbers = np.unique(rows, axis=0, return_inverse=True)
    assert len(distinct) < 2**16 - 2, "absa_nn.text.traits keeps a row in 16 bits"
    first_rows = [[0] * len(han), row(MOST_FOR_A_WORD, True, **{UNNAMED: 0})]  # NO_WORD, FOREIGN_WORD
    hashes = hashed(Strings.of([*words, *endings, *letters, *plain, *ideographs]))
    keys, kept = np.unique(hashes, return_index=True)
    np.savez_compressed(
        TABLE, languages=languages, key_steps=np.diff(keys, prepend=np.uint32(0)),
        rows=(numbers[kept] + len(first_rows)).astype(np.uint32),
        columns=np.concatenate([np.array(first_rows, np.uint8), distinct]),
    )  # fmt: skip
    click.echo(f"{len(keys):,} words in {len(distinct):,} distinct rows: {TABLE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
