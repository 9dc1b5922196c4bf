"""Corpora that only the bundled model's recipe reads."""

import json
from collections.abc import Iterator
from pathlib import Path

from training.bundled.ratings import STARS
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.readers.labels import POLARITY_NAMES, locate, mentions_of, sign, untokenised
from training.readers.tweets import lines_of

_CEBAB_ASPECTS = {"food": "FOOD#QUALITY", "service": "SERVICE#GENERAL", "ambiance": "AMBIENCE#GENERAL"}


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
        yield Document((passage,), STARS.get(review["review_majority"]))


def read_acos(path: Path, domain: str) -> Iterator[Document]:
    """Laptop sentences, each with quads of target tokens, aspect, polarity and phrase tokens."""
    for line in lines_of(path):
        tokenised, *quads = line.strip().split("\t")
        text, tokens = untokenised(tokenised), tokenised.split()
        labels = []
        for target, aspect, polarity, phrase in map(str.split, quads):
            terms = (" ".join(tokens[slice(*map(int, span.split(",")))]) for span in (target, phrase))
            target_span, phrase_span = (locate(text, untokenised(term)) for term in terms)
            labels.append(AspectLabel(aspect.upper(), sign(int(polarity) - 1), target_span, phrase_span))
        yield Document((Passage(text, {domain: labels}),))


def read_sentihood(path: Path) -> Iterator[Document]:
    """Answers about one or two London areas, which they often compare."""
    for sentence in json.loads(path.read_bytes()):
        text, targets = sentence["text"].strip(), []
        for name in ("LOCATION1", "LOCATION2"):
            said = {o["sentiment"].lower() for o in sentence["opinions"] if o["target_entity"] == name}
            if len(said) < 2 and (spans := mentions_of(text, name)):
                targets.append(TargetLabel(spans, POLARITY_NAMES[said.pop()] if said else "neutral", True))
        yield Document((Passage(text, targets=tuple(targets)),))
