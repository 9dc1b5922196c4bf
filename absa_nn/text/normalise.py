"""Turns one word, as people write it, into the plain words that it stands for."""

import math
import re
import unicodedata
from collections.abc import Mapping
from itertools import accumulate

# Placeholders. The segmenter never yields a word that mixes brackets and letters, so no text can forge one.
URL, USER, ENTITY = PLACEHOLDERS = ("<url>", "<user>", "<entity>")

LONGEST_WORD = 64  # longer runs are read in parts, which keeps time linear in their length

# Short forms in English and Spanish. Any that is a word in another supported language stays out.
_SHORT_FORMS = {
    short: full.split()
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
_CAMEL_HUMP = re.compile(r"(?<=[^\W\dA-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PARTS = re.compile(r"[^'_#@\s]+")
_REMEMBERED_CHARACTERS = 50_000
_LONGEST_TAG_WORD = 20
_LEAST_MEAN_LENGTH = 2.5  # of a hashtag's words: a name splits into shorter ones
_WORD_COST = 4.0  # a hashtag's word costs this much beyond its rarity, which favours few, long words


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


def is_plain(word: str) -> bool:
    """Whether a word, in any letter case, stands for just this."""
    is_folded = word.isalpha() and len(word) <= LONGEST_WORD and fold(word) == word
    return is_folded and word not in _SHORT_FORMS and not _ELONGATED.search(word)


def normalise(word: str, lexicon: Mapping[str, float]) -> list[str]:
    """`lexicon` gives the log-probability of each known plain word."""
    if len(word) > LONGEST_WORD:
        parts = (word[start : start + LONGEST_WORD] for start in range(0, len(word), LONGEST_WORD))
        return [plain for part in parts for plain in normalise(part, lexicon)]
    if word[0].isalnum() or word[0] == "_":
        return _spell_out(fold(word), lexicon)
    if word in PLACEHOLDERS:
        return [word]
    if word[0] not in "@＠#＃" or len(word) == 1:
        return _symbols(fold(word))
    if word[0] in "@＠":
        return [USER]
    parts_of_tag = _spell_out(fold(_CAMEL_HUMP.sub("_", word[1:])), lexicon)
    return [plain for part in parts_of_tag for plain in _split_run(part, lexicon)]


def _spell_out(word: str, lexicon: Mapping[str, float]) -> list[str]:
    if word in _SHORT_FORMS:
        return _SHORT_FORMS[word]
    if word.isalpha():
        return [_shorten(word, lexicon)]
    if word.endswith("n't"):
        return [*_spell_out(word[:-3], lexicon), "not"]
    return [_shorten(_LONG_NUMBER.sub("000", part), lexicon) for part in _PARTS.findall(word)]


def _shorten(word: str, lexicon: Mapping[str, float]) -> str:
    """ "goooood" is "good" but "baaaad" is "bad": the commoner reading wins."""
    if not _ELONGATED.search(word):
        return word
    doubled, single = _ELONGATED.sub(r"\1\1", word), _ELONGATED.sub(r"\1", word)
    # A known doubled spelling is seldom an accident, so it gets a head start.
    return doubled if lexicon.get(doubled, -99.0) + 2 > lexicon.get(single, -90.0) else single


def _split_run(run: str, lexicon: Mapping[str, float]) -> list[str]:
    """The likeliest known words that spell `run`, or else `run` itself."""
    if len(run) < 2 * _LEAST_MEAN_LENGTH:
        return [run]
    # For each prefix: its best score, and where the last word then starts.
    scores, starts = [0.0] + [-math.inf] * len(run), [0] * (len(run) + 1)
    for start, so_far in enumerate(scores):
        if so_far - _WORD_COST < scores[-1]:  # no word can make up for it
            continue
        end = start
        for word_score in map(lexicon.get, accumulate(run[start : start + _LONGEST_TAG_WORD])):
            end += 1
            if word_score is not None and (score := so_far + word_score - _WORD_COST) >= scores[end]:
                scores[end], starts[end] = score, start
    words, end = [], len(run)
    while end:
        words.append(run[starts[end] : end])
        end = starts[end]
    is_a_name = scores[-1] == -math.inf or len(run) < _LEAST_MEAN_LENGTH * len(words)
    return [run] if is_a_name else words[::-1]


def _symbols(run: str) -> list[str]:
    for emoticon, emoji in _EMOTICONS:
        if emoticon.fullmatch(run):
            return [emoji]
    symbols = list(dict.fromkeys(run.replace(" ", "")))
    return symbols * 2 if len(symbols) == 1 < len(run) else symbols  # "!!!!" is "! !"
