"""The texts that are never labelled: tests, validation sets, and sources that are kept unseen."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from training.bundled.labelled.sources import DEV_SOURCES, filled_in, lines, tidy
from training.holdout import fingerprint, known_tests

WHOLLY_UNSEEN = (
    "brand-emotion-tweets", "pt-computer-tweets", "checklist", "arts", "en-cars", "dynasent",
    "en-banks-india", "fr-hotel", "en-amazon-electronics",
)  # fmt: skip
HALF_UNSEEN = ("airline-tweets", "en-apps")

_HELD_SPLIT = re.compile(r"test|dev|(?<![a-z])val", re.IGNORECASE)
_NOT_LETTERS = re.compile(r"@\w+|http\S*|[\W_]")
_SENTENCE_END = re.compile(r"[.!?。！？\n]")
_IDEOGRAPH = re.compile(r"[\u3040-\u9fff]")


def in_unseen_half(text: str) -> bool:
    """By the top bit, so that it is independent of `split_off`."""
    return bool(fingerprint(tidy(text)) >> 63)


def held_texts(root: Path) -> Iterator[str]:
    drawn_from = {source.files for source in DEV_SOURCES}
    for path in sorted(root.rglob("*.*")):
        name = path.relative_to(root)
        is_held = _HELD_SPLIT.search(path.name) or set(name.parts) & set(WHOLLY_UNSEEN)
        if is_held and name.as_posix() not in drawn_from:
            yield from _strings(path)


def _strings(path: Path) -> Iterator[str]:
    """Every text of a file, in any of the corpora's formats. Its labels come too, and do no harm."""
    if path.suffix == ".xml":
        tags = ("text", "content", "tweet")
        yield from ("".join(e.itertext()) for e in ElementTree.parse(path).iter() if e.tag in tags)
    elif path.suffix in (".json", ".jsonl"):
        for quoted in re.findall(r'"[^"\\]*(?:\\.[^"\\]*)*"', "\n".join(lines(path))):
            yield json.loads(quoted)
    elif path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from (cell for row in csv.reader(file) for cell in row)
    elif "$T$" in (rows := lines(path))[0]:
        yield from (text for text, _ in filled_in(path))
    elif path.parent.name == "sst":
        yield from (re.sub(r"\(\d|\)", "", row) for row in rows)
    else:
        yield from (cell for row in rows for cell in row.partition("####")[0].split("\t"))


class Unseen:
    """Whether a text equals a held one, or shares a sentence or a run of some eight words with one."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._fingerprints = known_tests()
        self._pieces: set[str] = set()
        for text in map(tidy, set(texts)):
            self._fingerprints.add(fingerprint(text))
            self._pieces.update(_pieces(text, step=8))

    def __contains__(self, text: str) -> bool:
        return fingerprint(text) in self._fingerprints or not self._pieces.isdisjoint(_pieces(text, step=1))


def _pieces(text: str, step: int) -> Iterator[str]:
    text = text.lower()
    shortest, run = (8, 12) if _IDEOGRAPH.search(text) else (20, 32)  # anything shorter is a stock phrase
    sentences = [_NOT_LETTERS.sub("", part) for part in _SENTENCE_END.split(re.sub(r"http\S*", "", text))]
    yield from (sentence for sentence in sentences if len(sentence) >= shortest)
    letters = "".join(sentences)
    yield from (letters[start : start + run] for start in range(0, len(letters) - run + 1, step))
