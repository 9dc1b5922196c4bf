"""The tweet corpora that come as plain text or CSV."""

import csv
import html
import re
from pathlib import Path

from absa_nn.results import GENERAL, POLARITIES, Polarity
from training.documents import AspectLabel, Corpus, Document, Passage, TargetLabel
from training.general import AIRLINE_REASONS
from training.readers.labels import POLARITY_NAMES, mentions_of, sign, untokenised

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_AIRLINE = re.compile(
    r"@(?:VirginAmerica|united|SouthwestAir|JetBlue|USAirways|AmericanAir)\b", re.IGNORECASE
)
_CUT_URL = re.compile(r"\bhttp\b(?!:)")


def lines_of(path: Path) -> list[str]:
    # Not splitlines(): tweets hold other characters that it would break at.
    return path.read_text("utf-8-sig").removesuffix("\n").split("\n")


def read_dong(path: Path) -> Corpus:
    """Three lines a tweet: its text with $T$ for the target, the target, and -1, 0 or 1."""
    lines = [line.strip() for line in lines_of(path) if line.strip()]
    documents = []
    for template, name, label in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        text, *rest = untokenised(template).split("$T$")
        spans = []
        for part in rest:
            spans.append((len(text), len(text) + len(name)))
            text += name + part
        target = TargetLabel(tuple(spans), sign(int(label)), is_entity=True)
        documents.append(Document((Passage(text, targets=(target,)),)))
    return Corpus(documents)


def read_topics(path: Path) -> Corpus:
    """SemEval-2017 Task 4: id, topic, label and text. Subtask B's labels are words, and C's are -2 to 2."""
    corpus = Corpus([])
    labels = set()
    for number, line in enumerate(lines_of(path), 1):
        if not line.strip():
            continue
        _, topic, label, escaped = line.split("\t", 3)
        label = label.strip().lower()
        polarity = sign(int(label)) if label.lstrip("-").isdecimal() else POLARITY_NAMES.get(label)
        if polarity is None:
            corpus.notices.append(f"line {number}: skipped a tweet labelled {label!r}")
            continue
        labels.add(label)
        text = _unescaped(escaped)
        target = TargetLabel(mentions_of(text, topic), polarity, is_entity=True)
        corpus.documents.append(Document((Passage(text, targets=(target,)),)))
    corpus.two_point = labels <= {"positive", "negative"}
    return corpus


def read_aligned(path: Path) -> Corpus:
    """XLM-T: a tweet a line in X_text.txt, and 0, 1 or 2 on the same line of X_labels.txt."""
    stem = path.name.rpartition("_")[0]
    texts, labels = (lines_of(path.with_name(f"{stem}_{part}.txt")) for part in ("text", "labels"))
    return Corpus(
        [
            Document((Passage(_CUT_URL.sub("http://t.co", _unescaped(text))),), POLARITIES[int(label)])
            for text, label in zip(texts, labels, strict=True)
        ]
    )


def read_airline(path: Path) -> Corpus:
    """CrowdFlower's tweets to US airlines. A negative tweet's reason becomes a general aspect."""
    documents = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            text = _unescaped(row["text"])
            polarity: Polarity | None = POLARITY_NAMES[row["airline_sentiment"]]
            reason = AIRLINE_REASONS.get(row["negativereason"])
            aspects = {GENERAL: [AspectLabel(reason, polarity)]} if reason else {}
            addressed = _AIRLINE.search(text)
            target = TargetLabel(
                mentions_of(text, addressed[0]) if addressed else (), polarity, is_entity=True
            )
            documents.append(Document((Passage(text, aspects, (target,), absence_weight=0.5),)))
    return Corpus(documents)


def _unescaped(text: str) -> str:
    return html.unescape(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)).strip()
