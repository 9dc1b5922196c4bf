"""Made-up, model-labelled posts and review sentences, in files named DOMAIN.LANGUAGE.TOPIC.txt.

A line is `POLARITY | TEXT | OPINIONS`. A polarity is +, - or =. In the text, $+, $- and $= each stand for an
entity and the polarity towards it. Opinions are split by ";", and each is an aspect, its polarity, and
perhaps the words that name it: `SERVICE- chat bot`.
"""

import re
from pathlib import Path

from absa_nn.results import GENERAL, Polarity
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.readers.labels import locate

FOLDER = Path(__file__).parent
SIGNS: dict[str, Polarity] = {"+": "positive", "=": "neutral", "-": "negative"}
ABSENCE_WEIGHT = 0.7  # a model's idea of which aspects a text has is not quite the annotators'
_ENTITY = re.compile(r"\$([+=-])")
_OPINION = re.compile(r"([A-Z_#]+)([+=-])(?: (.*))?")


def read_written() -> dict[str, list[Document]]:
    """By file name."""
    return {
        path.stem: [_document(line, path.name.split(".")[0]) for line in path.read_text("utf-8").splitlines()]
        for path in sorted(FOLDER.glob("*.txt"))
    }


def marked_entities(text: str) -> tuple[TargetLabel, ...]:
    return tuple(TargetLabel((mark.span(),), SIGNS[mark[1]], True) for mark in _ENTITY.finditer(text))


def _document(line: str, domain: str) -> Document:
    polarity, text, opinions = map(str.strip, line.split("|"))
    labels = [
        AspectLabel(aspect + "#GENERAL" * (domain == GENERAL), SIGNS[sign], locate(text, words))
        for opinion in opinions.split(";")
        for aspect, sign, words in _OPINION.findall(opinion)
    ]
    return Document(
        (Passage(text, {domain: labels}, marked_entities(text), ABSENCE_WEIGHT),), SIGNS[polarity]
    )
