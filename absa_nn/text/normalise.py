"""Turns words, as people write them, into the plain words that they stand for."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np

from absa_nn.ragged import Indices, covered, where
from absa_nn.text.characters import holds_for
from absa_nn.text.lexicon import Lexicon, StringSet
from absa_nn.text.strings import Strings

# Placeholders. The segmenter never yields a word that mixes brackets and letters, so no text can forge one.
URL, USER, ENTITY = PLACEHOLDERS = ("<url>", "<user>", "<entity>")

LONGEST_WORD = 64  # longer runs are read in parts, which keeps time linear in their length

# Short forms in English and Spanish. Any that is a word in another supported language stays out.
_SHORT_FORMS = {
    short: full
    for full, shorts in {
        "are not": "arent", "as soon as possible": "asap", "be": "b", "because": "bc cuz coz bcoz becoz",
        "before": "b4", "by the way": "btw", "can not": "can't cannot cant", "could not": "couldnt",
        "customer": "cust", "did not": "didnt", "do not": "dnt dont", "does not": "doesnt", "flight": "flt",
        "good": "gud gd", "great": "gr8 grt", "has not": "hasnt", "have not": "havent", "hour": "hr",
        "hours": "hrs", "i do not know": "idk", "in my opinion": "imo imho", "is not": "isnt ain't aint",
        "love": "luv", "minutes": "mins", "never": "nvr", "not": "n't", "people": "ppl",
        "please": "pls plz", "really": "rly", "seriously": "srsly", "service": "svc",
        "should not": "shouldnt", "thanks": "thx thnx thanx tnx tks ty", "though": "tho",
        "to be honest": "tbh", "today": "2day", "tomorrow": "2moro tmrw", "very": "vry", "wait": "w8",
        "was not": "wasnt", "were not": "werent", "will not": "won't wont", "would not": "wouldnt",
        "you": "u", "your": "ur",
        "bien": "bn", "besos": "bss", "de nada": "dnd", "fin de semana": "finde", "gracias": "grax grcs",
        "mensaje": "msj", "mucho": "mxo", "por favor": "porfa xfa xfavor", "porque": "xq pq xk xque",
        "que": "q", "saludos": "salu2", "tambien": "tmb tb tbn", "tampoco": "tmp", "te quiero": "tq tqm",
    }.items()
    for short in shorts.split()
}  # fmt: skip

_EMOTICONS = (
    (re.compile(r"[:;=]-?[)\]]+|\^-?\^"), "🙂"),
    (re.compile(r"[:;=]-?[(\[]+"), "🙁"),
    (re.compile(r":-?[/\\|]"), "😕"),
)
# Accents of Latin, Greek and Cyrillic letters, Arabic vowel signs and stretching, invisible formatting,
# emoji selectors and skin tones. Other scripts' marks spell the word, and stay.
_IGNORED = re.compile(
    "[\xad\u0300-\u036f\u0610-\u061a\u061c\u0640\u064b-\u065f\u0670\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u20e3\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\U000e0000-\U000e01ef]"
)
_SAME_LETTER = str.maketrans("ıىة’`´ʼ", "iيه''''")
_ELONGATED = re.compile(r"(\D)\1\1+")
_LONG_NUMBER = re.compile(r"(?!100$)\d{3,}")
_CAMEL_HUMP = re.compile(r"(?=[A-Z])(?:(?<=[^\W\dA-Z_])|(?<=[A-Z])(?=.[a-z]{2}))")
_REMEMBERED_CHARACTERS = 50_000


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled on demand."""

    def __missing__(self, code: int) -> str:
        spelled = unicodedata.normalize("NFKD", chr(code).translate(_SAME_LETTER)).casefold()
        folded = unicodedata.normalize("NFC", _IGNORED.sub("", spelled)).translate(_SAME_LETTER)
        if len(self) < _REMEMBERED_CHARACTERS:
            self[code] = folded
        return folded


_FOLDING = _Folding()


def fold(word: str) -> str:
    """One spelling for every case, width and accent."""
    return word.lower() if word.isascii() and "`" not in word else word.translate(_FOLDING)


_begin_words = holds_for(lambda character: character.isalnum() or character == "_")
_are_hashes = holds_for("#＃".__contains__)
_are_digits = holds_for(str.isdecimal)
_are_gaps = holds_for(lambda character: character in "'_#@" or character.isspace())
_short_forms = cache(partial(StringSet, list(_SHORT_FORMS)))  # not at import, which would load compiled code


def normalise(words: Strings, lexicon: Lexicon) -> tuple[Strings, Indices]:
    """The plain words, and (W + 1) where each written word's start."""
    pieces = _within_limit(words)
    parts, firsts = _parts_of(pieces)
    firsts = firsts.take(pieces.edges.searchsorted(words.edges))
    is_digit = _are_digits(parts.codes)
    is_odd = parts.tripled()
    is_odd[2:] |= is_digit[2:] & is_digit[1:-1] & is_digit[:-2]
    parts = parts.rewritten(parts.having(is_odd), partial(_shorten, lexicon))
    is_tag = _are_hashes(words.codes.take(words.starts))
    plain = lexicon.split(parts, is_tag.repeat(firsts[1:] - firsts[:-1]))
    return plain, plain.edges.searchsorted(parts.edges.take(firsts))


def plain_words(words: Sequence[str], lexicon: Lexicon) -> list[list[str]]:
    """`normalise`, as a list for each word."""
    plain, edges = normalise(Strings.of(words), lexicon)
    strings = plain.tolist()
    return [strings[first:end] for first, end in pairwise(edges.tolist())]


def _within_limit(words: Strings) -> Strings:
    if not len(overlong := where(words.lengths > LONGEST_WORD)):
        return words
    places = covered(np.zeros_like(overlong), words.lengths[overlong])
    cuts = covered(words.starts[overlong], words.ends[overlong])[places % LONGEST_WORD == 0]
    return Strings(words.codes, np.union1d(words.edges, cuts))


def _parts_of(words: Strings) -> tuple[Strings, Indices]:
    """Folded, with short forms spelled out. A hashtag is cut only where it shows how."""
    initials = words.codes.take(words.starts)
    is_tag = _are_hashes(initials) & (words.lengths > 1)
    is_spelled = is_tag | _begin_words(initials)
    bare = Strings.between(words.codes, words.starts + is_tag, words.ends)
    is_capital = (bare.codes >= ord("A")) & (bare.codes <= ord("Z"))
    is_capital[bare.starts] = False
    folded = bare.rewritten(is_tag & bare.having(is_capital), partial(_CAMEL_HUMP.sub, "_")).lowered(fold)

    is_negated = np.append(folded.codes, [0, 0]).take(folded.ends - 2) == ord("'")
    folded = folded.rewritten(is_spelled & (is_negated | _short_forms().has(folded)), _spell_out)
    if len(signs := where(~is_spelled)):
        folded = folded.replaced(signs, list(map(_signs, words.take(signs).tolist())))
    is_gap = _are_gaps(folded.codes) & (is_spelled.repeat(folded.lengths) | (folded.codes == ord(" ")))
    return folded.split(is_gap)


def _spell_out(word: str) -> str:
    if word in _SHORT_FORMS:
        return _SHORT_FORMS[word]
    return _spell_out(word[:-3]) + " not" if word.endswith("n't") else word


def _shorten(lexicon: Lexicon, word: str) -> str:
    """ "goooood" is "good" but "baaaad" is "bad": the commoner reading wins. Long numbers are all alike."""
    if not _ELONGATED.search(word := _LONG_NUMBER.sub("000", word)):
        return word
    doubled, single = _ELONGATED.sub(r"\1\1", word), _ELONGATED.sub(r"\1", word)
    # A known doubled spelling is seldom an accident, so it gets a head start.
    return doubled if lexicon.score(doubled, -99.0) + 2 > lexicon.score(single, -90.0) else single


def _signs(word: str) -> str:
    """A placeholder, a handle or a run of symbols, as plain words with spaces between."""
    if word in PLACEHOLDERS:
        return word
    if word[0] in "@＠" and len(word) > 1:
        return USER
    run = fold(word)
    for emoticon, emoji in _EMOTICONS:
        if emoticon.fullmatch(run):
            return emoji
    symbols = list(dict.fromkeys(run.replace(" ", "")))
    return " ".join(symbols * 2 if len(symbols) == 1 < len(run) else symbols)  # "!!!!" is "! !"
