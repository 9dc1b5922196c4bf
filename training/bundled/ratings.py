"""Reviews that have only an overall verdict. They teach the words of praise and blame."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from absa_nn.results import Polarity
from training.documents import AspectLabel, Document, Passage
from training.readers.labels import POLARITY_NAMES, locate, sign, untokenised
from training.readers.tweets import lines_of

LONGEST = 400  # a long review teaches little for the time that it takes

_SIGNED: dict[str, Polarity] = {"-1": "negative", "0": "neutral", "1": "positive"}
_BINARY: dict[str, Polarity] = {"0": "negative", "1": "positive"}
_STARS: dict[str, Polarity] = {
    "1": "negative",
    "2": "negative",
    "3": "neutral",
    "4": "positive",
    "5": "positive",
}

# By folder: the separator, the columns of the text and the verdict, and what the verdicts mean.
TABLES: dict[str, tuple[str, str, str, dict[str, Polarity]]] = {
    "ar-reviews": (",", "text", "polarity", _SIGNED),
    "en-amazon-phone": (",", "review", "sentiment", _BINARY),
    "en-restaurants-zomato": (",", "Review", "Rating", _STARS),
    "tr-shopping": (";", "Metin", "Durum", _BINARY | {"2": "neutral"}),
    "zh-shopping": (",", "review", "label", _BINARY),
    "zh-takeaway": (",", "review", "label", _BINARY),
}
_CEBAB_ASPECTS = {"food": "FOOD#QUALITY", "service": "SERVICE#GENERAL", "ambiance": "AMBIENCE#GENERAL"}


def read_table(folder: Path) -> Iterator[Document]:
    separator, text, verdict, meanings = TABLES[folder.name]
    for path in sorted(folder.glob("*.csv")):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for row in csv.DictReader(file, delimiter=separator):
                if row[verdict] in meanings and 0 < len(row[text].encode()) <= LONGEST:
                    yield Document((Passage(row[text]),), meanings[row[verdict]])


def read_yelp(folder: Path) -> Iterator[Document]:
    for path in sorted(folder.glob("sentiment.*")):
        for line in lines_of(path):
            text = untokenised(line).replace("_num_", "20")
            yield Document((Passage(text),), sign(int(path.suffix[1:]) - 0.5))


def read_cebab(path: Path, domain: str) -> Iterator[Document]:
    """Restaurant reviews, each with edits that turn one aspect's polarity and leave the rest."""
    reviews = json.loads(path.read_bytes())
    originals = {review["original_id"]: review["description"] for review in reviews if review["is_original"]}
    for review in reviews:
        votes = (
            (aspect, review[f"{name}_aspect_majority"].lower()) for name, aspect in _CEBAB_ASPECTS.items()
        )
        labels = [
            AspectLabel(aspect, POLARITY_NAMES[vote]) for aspect, vote in votes if vote in POLARITY_NAMES
        ]
        passage = Passage(
            review["description"], {domain: labels}, (), 0.3, originals.get(review["original_id"])
        )
        yield Document((passage,), _STARS.get(review["review_majority"]))


def read_acos(path: Path, domain: str) -> Iterator[Document]:
    """Laptop sentences, each with quads of target tokens, aspect, polarity and phrase tokens."""
    for line in lines_of(path):
        tokenised, *quads = line.strip().split("\t")
        text, tokens = untokenised(tokenised), tokenised.split()
        labels = []
        for target, aspect, polarity, phrase in map(str.split, quads):
            terms = (" ".join(tokens[slice(*map(int, span.split(",")))]) for span in (target, phrase))
            spans = (locate(text, untokenised(term)) for term in terms)
            labels.append(AspectLabel(aspect.upper(), sign(int(polarity) - 1), *spans))
        yield Document((Passage(text, {domain: labels}),))
