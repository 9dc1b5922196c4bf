"""What the readers share: the corpora's spellings of a polarity, and finding a labelled term."""

import re

from absa_nn.results import Polarity, Span

POLARITY_NAMES: dict[str, Polarity | None] = {
    **dict.fromkeys(("positive", "pos", "p", "p+"), "positive"),
    **dict.fromkeys(("neutral", "neu", "none"), "neutral"),
    **dict.fromkeys(("negative", "neg", "n", "n+"), "negative"),
    "conflict": None,
}
_SPLIT_CONTRACTION = re.compile(r" ?(n) ?['`] ?(t)\b| ?['`] ?(s|m|re|ve|ll|d)\b")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}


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
    """Every place where a tweet names a topic, as words, a hashtag or a handle."""
    words = r"\W?".join(map(re.escape, name.lstrip("@#").split()))
    return tuple(
        found.span() for found in re.finditer(rf"(?<!\w)[@#]?{words}(?!\w)", text, re.IGNORECASE) if words
    )
