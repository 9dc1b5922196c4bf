"""Times as feeds and people write them, read as UTC."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from worker.ingest.feeds.errors import InvalidMessage, wrong_type

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_YEAR_10000_MS = 253_402_300_800_000
_MAX_LENGTH = 80
_EPOCH_DIGITS = re.compile(r"-?\d{9,19}(\.\d+)?|0", re.ASCII)
_HAS_TIME = re.compile(r"(?i):|\d{9}|^\s*0\s*$|\d[Th]\d|\d ?[ap]\.?m\b")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)", re.ASCII)
_CLOCK = re.compile(r"(?<![\w:.+-])([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?(?![\d:.,])", re.ASCII)
_ZONE_OFFSET = re.compile(r"[+-]\d\d:\d\d", re.ASCII)
_CJK_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
# dateutil reads "GMT+2" the POSIX way, as two hours behind. JavaScript adds the zone's name in brackets.
_ZONE_NOISE = re.compile(r"(?:GMT|UTC)(?=[+-]\d)| \([A-Za-z ]+\)$")
# Only abbreviations with one meaning: CST, IST and BST have several.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9,
    "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip


class AmbiguousDate(InvalidMessage):
    """Such as 01/02/2024."""


def read_time(value: object, day_first: bool | None = None, zone: tzinfo = UTC) -> datetime | None:
    """A time with no zone is in `zone`, and a bare date is midnight. A blank string is None."""
    try:
        if type(value) is str:
            try:
                # Some runs of ten or more digits would pass for a date and an hour.
                time = _from_text(value, day_first) if value.isdigit() else datetime.fromisoformat(value)
            except ValueError:
                if not value.strip():
                    return None
                time = _from_text(value.strip(), day_first)
        elif type(value) is int or type(value) is float:
            if not _is_packed_date(value):
                return _from_epoch(value)
            time = _from_text(str(int(value)), day_first)
        elif isinstance(value, date):
            time = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        else:
            raise wrong_type("created_at", value, "a string or a number")
        if time.tzinfo is UTC:
            return time
        # `combine` takes a third of the time of `replace`.
        return (time if time.tzinfo else datetime.combine(time, time.time(), zone)).astimezone(UTC)
    except (ValueError, ArithmeticError):
        raise InvalidMessage(
            f"created_at is not a time between the years 1 and 9999: {value!r:.60}"
        ) from None


def is_date_only(value: object) -> bool:
    """Whether a value that `read_time` takes names a calendar day, which is the same day in every zone."""
    if type(value) is str:
        return not _HAS_TIME.search(value)
    return type(value) is date or (isinstance(value, int | float) and 19e6 < value < 21e6)


def read_time_or_date(value: object, day_first: bool | None, zone: tzinfo) -> datetime | date | None:
    if is_date_only(value):
        return (time := read_time(value, day_first)) and time.date()
    return read_time(value, day_first, zone)


def from_kafka_timestamp(milliseconds: int | None) -> datetime | None:
    """A producer may set any number, and -1 stands for none."""
    if milliseconds is None or not 0 <= milliseconds < _YEAR_10000_MS:
        return None
    return datetime.fromtimestamp(milliseconds // 1000, UTC)


def shows_day_first(value: str) -> bool | None:
    """Whether a date such as 25/02/2024 puts the day first. None if it is ambiguous."""
    if match := _NUMERIC_DATE.search(value[:_MAX_LENGTH]):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            return first > 12
    return None


def _is_packed_date(number: float) -> bool:
    """20270101 or 20270101093000. As epochs, they would be in 1970 and after 2500."""
    return 19e6 < number < 21e6 or 19e12 < number < 21e12


def _from_epoch(number: float) -> datetime:
    """Seconds, milliseconds, microseconds or nanoseconds: from March 1973 on, their ranges do not overlap."""
    for _ in range(3):
        if abs(number) < 10**11:
            break
        number //= 1000
    return EPOCH + timedelta(0, number // 1)


def _from_text(value: str, day_first: bool | None) -> datetime:
    if len(value) > _MAX_LENGTH:
        raise ValueError
    if _EPOCH_DIGITS.fullmatch(value) and not (len(value) == 14 and value.startswith(("19", "20"))):
        return _from_epoch(int(value.partition(".")[0]))
    if value.isdigit() and len(value) not in (8, 14):
        raise ValueError
    if match := _NUMERIC_DATE.search(value):
        if (shown := shows_day_first(value)) is not None:
            day_first = shown
        elif day_first is None and match[2] == ".":
            day_first = True  # wherever dates are written with dots
        elif day_first is None and int(match[1]) != int(match[3]) and int(match[1]) <= 12:
            raise AmbiguousDate(f"created_at could have the day or the month first: {value!r}")
    day_first = bool(match and day_first)
    clock = _CLOCK.search(value)
    if not clock or value.count(":") > clock[0].count(":") + bool(_ZONE_OFFSET.search(value, clock.end())):
        return _parse_cached(value, day_first)
    # dateutil costs more than the model does, so its results are cached. To make the cache hit, the clock is
    # replaced by a placeholder hour on which AM and PM have the same effect, and added back afterwards.
    hour = int(clock[1])
    placeholder = hour if hour % 12 == 0 else hour // 12 * 12 + 1
    start = _parse_cached(f"{value[: clock.start()]}{placeholder}:00{value[clock.end() :]}", day_first)
    return start + timedelta(0, (hour - placeholder) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0))


@lru_cache(maxsize=16384)
def _parse_cached(value: str, day_first: bool) -> datetime:
    from dateutil import parser  # slow to import, and feeds never need it

    value = _ZONE_NOISE.sub("", _CJK_DATE.sub(r"\1-\2-\3 ", value))
    # dateutil fills in what is missing, so an incomplete date differs between the two defaults.
    time, check = (
        parser.parse(value, default=default, dayfirst=day_first, tzinfos=_zone_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if time != check:
        raise ValueError
    return time


def _zone_offset(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONE_HOURS:
        raise InvalidMessage(
            f"created_at has the unknown or ambiguous zone {name}: write an offset such as +01:00"
        )
    return _ZONE_HOURS[name] * 3600
