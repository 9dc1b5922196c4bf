"""Hides e-mail addresses, phone numbers and card numbers, at equal length so that spans hold."""

import re

MASK = "*"

# Most posts fail these tests, which are many times quicker than the searches.
INNER_AT = re.compile(r"@(?<=[\w.+-]@)")
SEVEN_DIGITS = re.compile(r"\d(?:[^\w,:]{0,3}\d){6}")

# Scripts written without spaces start at U+0E00, and would join the address.
LETTER = r"[^\W\u0e00-\U0010ffff]"
EMAIL = re.compile(rf"(?:{LETTER}|[.%+'-]){{1,64}}@(?:(?:{LETTER}|-){{1,63}}\.){{1,8}}(?!\d){LETTER}{{2,24}}")
GAP = r"[ \u00a0\u202f.\u2010-\u2015\u2212\uff0d/()（）-]"
NUMBER = re.compile(
    r"https?://\S+|[@#$€£¥₹]\w[\w.,]*"  # links, names and amounts, to pass over
    r"|\d{4}([-/.])[01]?\d\1[0-3]?\d(?![-/.]?\d)|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d(?![-/.]?\d)"  # dates
    rf"|(?P<number>(?<![\d_])(?<!\d[:,])\(?[+＋]?\(?\d+(?:{GAP}{{1,3}}\d+(?!:\d)){{0,18}})",
)
NOT_A_PHONE = re.compile(
    r"[1-9]\d?([ .\u00a0\u202f])\d{3}(\1\d{3})+|\d{1,3}([ .]000){2,}"  # an amount
    r"|((19|20)\d\d\W*)+|\d+00\W+\d+00"  # years, or a round range
    r"|\d{1,3}(\.\d{1,3}){2}\.\d|\d{1,3}\.\d\.[\d.]+|\d+\.\d+|(\d\W+)+\d\d?"  # a version, a list
)
SHORT_PHONE = re.compile(r"\d{3,4}[ -]\d{4}|\d\d( \d\d){3}|\(?0\d+\W+\d{3}[\d -]+")
CARD_LAYOUT = re.compile(r"\d{4}(\W\d{4}){3}")


def mask(text: str) -> str:
    if INNER_AT.search(text):
        text = EMAIL.sub(lambda found: MASK * len(found[0]), text)
    if text.isascii() and len(text.encode().translate(None, b"0123456789")) > len(text) - 7:
        return text
    if not SEVEN_DIGITS.search(text):
        return text
    return NUMBER.sub(lambda found: MASK * len(found[0]) if is_personal(found["number"]) else found[0], text)


def mask_field(value: str) -> str:
    """For an author or an attribute, where bare digits are an id, and not a phone number."""
    return value if len(value) < len("a@b.co") or value.isalnum() else mask(value)


def is_personal(number: str | None) -> bool:
    if not number:
        return False
    digits = [int(digit) for digit in number if digit.isdecimal()]
    if len(digits) < 7:
        return False
    if number.lstrip("(")[0] in "+＋":
        return True
    if NOT_A_PHONE.fullmatch(number):
        return False
    if len(digits) < 9:
        return bool(SHORT_PHONE.fullmatch(number))
    if len(digits) <= 15:
        return True
    # Longer than any phone number: a card, or several numbers in a row, but not an order's id.
    return len(number.split()) > 1 or bool(CARD_LAYOUT.match(number)) or passes_luhn(digits)


def passes_luhn(digits: list[int]) -> bool:
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return len(digits) <= 19 and (sum(digits[::-2]) + sum(doubled)) % 10 == 0
