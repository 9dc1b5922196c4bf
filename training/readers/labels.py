"""What the readers share: the corpora's spellings of a polarity, and finding a labelled term."""

import re

from absa_nn import AbsaError
from absa_nn.results import Polarity, Span

POLARITY_NAMES: dict[str, Polarity | None] = {
    **dict.fromkeys(("positive", "pos", "p", "p+"), "positive"),
    **dict.fromkeys(("neutral", "neu", "none"), "neutral"),
    **dict.fromkeys(("negative", "neg", "n", "n+"), "negative"),
    "conflict": None,
}
LONGEST_ASPECT = 80
_SPLIT_CONTRACTION = re.compile(r" ?(n) ?['`] ?(t)\b| ?['`] ?(s|m|re|ve|ll|d)\b")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}


def polarity_named(name: str) -> Polarity | None:
    """Not from a number: some files mean negative by 0, and some neutral."""
    if (spelled := name.strip().lower()) not in POLARITY_NAMES:
        raise AbsaError(f"the polarity {name[:40]!r} is not positive, neutral or negative")
    return POLARITY_NAMES[spelled]


def aspect_named(name: str) -> str:
    """One spelling, whatever the letter case and spacing."""
    aspect = "#".join(" ".join(part.split()) for part in name.upper().split("#"))
    if not 0 < len(aspect) <= LONGEST_ASPECT or not aspect.isprintable():
        raise AbsaError(
            f"the aspect {name[:40]!r} is not a name of 1 to {LONGEST_ASPECT} printable characters"
        )
    return aspect


def sign(number: float) -> Polarity:
    return "positive" if number > 0 else "negative" if number < 0 else "neutral"


def untokenised(text: str) -> str:
    """Undo what a tokeniser did to a corpus ("do n ' t"), so that it reads as people write."""
    for token, bracket in _BRACKETS.items():
        text = text.replace(token, bracket)
    return _SPLIT_CONTRACTION.sub(lambda split: "n't" if split[1] else f"'{split[3]}", text)


def locate(text: str, term: str | None, near: int = 0) -> Span | None:
    """Where `term` stands, closest to `near`: the corpora's own offsets are often a little off."""
    if not term or term == "NULL" or not term.strip():
        return None
    spans = [found.span() for found in re.finditer(re.escape(term.strip()), text, re.IGNORECASE)]
    return min(spans, key=lambda span: abs(span[0] - near), default=None)


def mentions_of(text: str, name: str) -> tuple[Span, ...]:
    """Every span where a tweet names a topic, as words, a hashtag or a handle."""
    words = r"\W?".join(map(re.escape, name.lstrip("@#").split()))
    return tuple(
        found.span() for found in re.finditer(rf"(?<!\w)[@#]?{words}(?!\w)", text, re.IGNORECASE) if words
    )
