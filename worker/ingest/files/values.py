"""A cell's value as people write it: texts with escapes, ratings, dates, authors and languages."""

import html.entities
import re
import unicodedata
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import orjson

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import from_loose_html
from worker.ingest.feeds.times import AmbiguousDate, is_date_only, read_time
from worker.ingest.folding import fold

BLANKS = frozenset({"", "-", "–", "—", "?", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "\\n"})
# What a spreadsheet leaves of a long id, such as 5.70306E+17. Many posts would share it.
ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d\d")
SERIAL_DAYS = re.compile(r"[2-6]\d{4}(?:\.\d+)?")  # a spreadsheet's count of days, from 1954 to 2091
SERIAL_DAY_OF_1970 = 25569

_ESCAPED = re.compile(r"\\u[\da-fA-F]{4}|\\U000[\da-fA-F]{5}|(?<![^\W\d])\\n|\\n(?![a-z])")
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\")
_ESCAPE = re.compile(r"""(?:\\r)?\\n|(?:\\u[\da-fA-F]{4})+|\\U000[\da-fA-F]{5}|\\x[\da-f]{2}|\\[rt"'/\\]""")
_PYTHON_BYTES = re.compile(r"""b(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_CODE_POINT = re.compile(r"<U\+(000[\dA-F]{5}|(?!D[89A-F])[\dA-F]{4})>")  # R's
# Only what formats a text counts as markup: "the <b> tag" and "<script>" are what somebody wrote.
_FORMATTING = re.compile(r"(?i)<br\s*/?>|</br>|<p>|</(?:p|a|b|i|u|em|strong|span|div|li|h\d|blockquote)>")
_ENTITY = re.compile(r"&(?:amp;)?(#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z][A-Za-z\d]{1,9});")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")

_RATING = re.compile(
    r"(?i)([+-]?\d{1,6}(?:\.\d+)?(?:e[+-]0\d)?) ?(?:(?:/|of|out of) ?[\d.]+)? ?(?:stars?|★)?"
)
# "Rated 4 out of 5 stars", "4,0 von 5 Sternen", "5 - Excellent", "4星"
_RATING_IN_WORDS = re.compile(
    r"(?i)(?:(?:rated|rating|note|nota|bewertet mit):? )?(\d\d?(?:\.\d\d?)?)"
    r"(?: ?[^\W\d]| [-–(])\D*(?:5|10)?(?:\.0)?\D*"
)
_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}
_COUNT = re.compile(r"(?i)(\d{1,15}(?:\.\d+)?) ?([km]?)")

# By how their names start in English, Spanish, Portuguese, French, Italian, German, Dutch, Polish, Turkish,
# Indonesian and Russian.
_MONTHS = [
    re.compile(starts)
    for starts in (
        "jan|ene|gen|sty|oca|янв",
        "feb|fev|lut|sub|фев",
        "mar|maa|mrz|mrt|maer|мар",
        "apr|abr|avr|kwi|nis|апр",
        "ma[yigj]|mei|ма[ия]",
        "jun|juin|giu|cze|haz|июн",
        "jul|juil|lug|lip|tem|июл",
        "aug|ago|aou|sie|agu|авг",
        "se[pt]|wrz|eyl|сен",
        "o[ck]t|out|ott|paz|eki|окт",
        "nov|lis|kas|ноя",
        "de[czs]|dic|gru|ara|дек",
    )
]
_MIDNIGHT = re.compile(r"[ T]00?:00(?::00(?:\.0+)?)?$")
_CLOCK = r"(?:\D{1,8}?(?P<clock>\d\d?:\d\d(?::\d\d)?) ?(?P<half>[ap]m\b)?(?: \((?P<zone>[a-z]{3,4})\))?)?"
_DATES_IN_WORDS = [
    re.compile(pattern + _CLOCK)
    for pattern in (
        r"\b(?P<day>\d\d?)(?:\.|er|o|st|nd|rd|th)? (?:de )?(?P<month>[^\W\d]+)\.?,? (?:de )?(?P<year>\d{4})",
        r"\b(?P<month>[^\W\d]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        r"(?<!\d)(?P<year>\d{4})[ /.]+(?P<month>\d\d?)[ /.]+(?P<day>\d\d?)(?!\d)",
        r"(?<![\d/.])(?P<numeric>\d\d?[/.]\d\d?[/.](?:\d{4}|\d\d))(?!\d)",
    )
]

_HANDLES = [
    re.compile(rf"""\b{key}['"]?(?:: ?|=)u?(['"])(.+?)\1""", re.IGNORECASE)
    for key in ("user_?name", "screen_?name", "(?:handle|acct|login)", "(?:display_?|nick)?name")
]
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(?:[-_][\w-]{2,12})?")
_LANGUAGES = {
    "english": "en", "spanish": "es", "espanol": "es", "french": "fr", "francais": "fr", "german": "de",
    "deutsch": "de", "italian": "it", "italiano": "it", "portuguese": "pt", "portugues": "pt", "dutch": "nl",
    "russian": "ru", "turkish": "tr", "arabic": "ar", "chinese": "zh", "schinese": "zh", "tchinese": "zh",
    "japanese": "ja", "korean": "ko", "polish": "pl", "thai": "th", "indonesian": "id", "hindi": "hi",
}  # fmt: skip


def encode_post(post: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(post, option=orjson.OPT_UTC_Z)
    except orjson.JSONEncodeError:  # the lone surrogates that stand for bytes that did not decode
        raise InvalidMessage("it has bytes of another encoding: name the file's with --encoding") from None


def as_cell(value: object) -> str:
    """A value of JSON, a workbook or Parquet, as a CSV file would hold it."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if type(value) is bool:
        return str(value).lower()
    if type(value) is dict:
        if len(value) == 1 and (key := next(iter(value))).startswith("$"):  # MongoDB's $date, $oid and so on
            return (
                as_cell(value[key])
                if type(value[key]) is not dict
                else str(next(iter(value[key].values()), ""))
            )
        return orjson.dumps(value, default=str).decode()
    if type(value) is list:
        return ", ".join(as_cell(each) for each in value if not isinstance(each, list | dict | tuple | bytes))
    return str(value)


def without_escapes(text: str) -> str:
    if text.startswith(("b'", 'b"')) and _PYTHON_BYTES.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            return str(literal_eval(text).decode())
    if _ESCAPED.search(text) and not _WINDOWS_PATH.search(text):
        is_json_string = text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('\\"', "")
        text = _ESCAPE.sub(_unescaped, text[1:-1] if is_json_string else text)
    return _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), text).replace("_x000D_", "")


def _unescaped(match: re.Match[str]) -> str:
    if match[0].endswith(("n", "r", "/")):
        return "/" if match[0] == "\\/" else "\n"
    units = match[0].encode().decode("unicode_escape")
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins an emoji's halves


def without_markup(text: str) -> str:
    if _FORMATTING.search(text):
        return from_loose_html(_BARE_AMPERSAND.sub("&amp;", text.replace("</br>", "<br>")))
    return _ENTITY.sub(_character, text)


def _character(match: re.Match[str]) -> str:
    """`html.unescape` alone would read "&notable;" as "¬able;"."""
    entity = f"&{match[1]};"
    is_known = entity[1] == "#" or entity[1:] in html.entities.html5
    return html.unescape(entity) if is_known else match[0]


@lru_cache(maxsize=1024)
def plain_rating(cell: str) -> float | None:
    if cell and set(cell) <= set("★☆⭐\ufe0f"):
        return cell.count("★") + cell.count("⭐")
    match = _RATING.fullmatch(unicodedata.normalize("NFKC", cell).replace(",", "."))
    return _whole(float(match[1])) if match else None


@lru_cache(maxsize=1024)
def read_rating(cell: str) -> float | None:
    if (rating := plain_rating(cell)) is not None:
        return rating
    if match := _RATING_IN_WORDS.fullmatch(cell[:60].replace(",", ".")):
        return _whole(float(match[1]))
    return _NUMBER_WORDS.get(cell.lower().removesuffix(" stars").removesuffix(" star"))


def read_count(cell: str) -> float | None:
    """Such as 31, 1,024 or 1.2K."""
    if cell.isdecimal() and len(cell) < 16:
        return int(cell)
    if cell.startswith("-"):  # more votes against than for
        return 0 if _COUNT.fullmatch(cell[1:]) else None
    if match := _COUNT.fullmatch(cell.replace(",", "." if cell[-1] in "kKmM" else "")):
        return round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2].lower()])
    return None


def _whole(number: float) -> float:
    return int(number) if number.is_integer() else number


# A row's key and its post both read the time, and many rows share a date.
cached_time = lru_cache(maxsize=4096)(read_time)


def read_date(cell: str, day_first: bool | None, zone: tzinfo = UTC) -> datetime | date | None:
    """A time, a calendar day, or None if the cell is neither. Only AmbiguousDate is raised."""
    if cell[4:5] != "-" and SERIAL_DAYS.fullmatch(cell):
        moment = datetime(1970, 1, 1) + timedelta(0, round((float(cell) - SERIAL_DAY_OF_1970) * 86400))
        cell = str(moment)
    try:
        time = cached_time(cell, day_first, UTC)
    except AmbiguousDate:
        raise
    except InvalidMessage:
        return _date_in_words(cell[:200], day_first, zone)
    # Spreadsheets and pandas write a day as its midnight, with no zone.
    if time and not time.hour and (is_date_only(cell) or _MIDNIGHT.search(cell)):
        return time.date()
    return time if zone is UTC else read_time(cell, day_first, zone)


@lru_cache(maxsize=4096)
def _date_in_words(cell: str, day_first: bool | None, zone: tzinfo) -> datetime | date | None:
    """Such as "Reviewed in Spain on March 4, 2025" or "4 de marzo de 2025"."""
    for match in (match for pattern in _DATES_IN_WORDS for match in pattern.finditer(fold(cell))):
        if not (day := match.groupdict().get("numeric")):
            named = (number for number, starts in enumerate(_MONTHS, 1) if starts.match(match["month"]))
            day = f"{match['year']}/{next(named, match['month'])}/{match['day']}"
        # "15:30 PM" is common. With a zone that is unknown, the day is still known.
        half = match["half"] if match["clock"] and int(match["clock"].partition(":")[0]) <= 12 else ""
        clock = f" {match['clock']} {half or ''} {(match['zone'] or '').upper()}" if match["clock"] else ""
        try:
            if not (midnight := read_time(day, day_first)):
                continue
        except AmbiguousDate:
            raise
        except InvalidMessage:
            continue
        with suppress(InvalidMessage):
            if clock and not re.search(r"\d:\d\d(?: ?[AP]M)? (?![AP]M)[A-Z]{3,4}\b", cell):
                return read_time(f"{midnight.date()}{clock}", None, zone)
        return midnight.date()
    return None


def read_author(cell: str) -> str | None:
    """Scrapers write a whole profile into one cell."""
    if cell[0] != "{" and not cell.startswith("User("):
        return cell
    return next((match[2] for pattern in _HANDLES if (match := pattern.search(cell))), None)


@lru_cache(maxsize=256)
def read_language(cell: str) -> str | None:
    return cell if _LANGUAGE_TAG.fullmatch(cell) else _LANGUAGES.get(fold(cell))
