"""Reviews that have only an overall rating. They teach the words of praise and blame."""

import csv
from collections.abc import Iterator
from pathlib import Path

from absa_nn import AbsaError
from absa_nn.results import Polarity
from training.documents import Document, Passage
from training.readers.labels import sign, untokenised
from training.readers.tweets import lines_of

LONGEST = 400  # a long review teaches little for the time that it takes

_SIGNED: dict[str, Polarity] = {"-1": "negative", "0": "neutral", "1": "positive"}
_BINARY: dict[str, Polarity] = {"0": "negative", "1": "positive"}
STARS: dict[str, Polarity] = {
    "1": "negative",
    "2": "negative",
    "3": "neutral",
    "4": "positive",
    "5": "positive",
}

# By folder: the separator, the columns of the text and the rating, and what the ratings mean.
TABLES: dict[str, tuple[str, str, str, dict[str, Polarity]]] = {
    "ar-reviews": (",", "text", "polarity", _SIGNED),
    "en-amazon-phone": (",", "review", "sentiment", _BINARY),
    "en-restaurants-zomato": (",", "Review", "Rating", STARS),
    "tr-shopping": (";", "Metin", "Durum", _BINARY | {"2": "neutral"}),
    "zh-shopping": (",", "review", "label", _BINARY),
    "zh-takeaway": (",", "review", "label", _BINARY),
}


def files(root: Path, pattern: str) -> list[Path]:
    if paths := sorted(root.glob(pattern)):
        return paths
    raise AbsaError(f"a corpus is missing: there is no {root / pattern} (see training/README.md)")


def read_table(folder: Path) -> Iterator[Document]:
    separator, text, rating, meanings = TABLES[folder.name]
    for path in files(folder, "*.csv"):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for row in csv.DictReader(file, delimiter=separator):
                if row[rating] in meanings and 0 < len(row[text].encode()) <= LONGEST:
                    yield Document((Passage(row[text]),), meanings[row[rating]])


def read_yelp(folder: Path) -> Iterator[Document]:
    for path in files(folder, "sentiment.*"):
        for line in lines_of(path):
            text = untokenised(line).replace("_num_", "20")
            yield Document((Passage(text),), sign(int(path.suffix[1:]) - 0.5))
