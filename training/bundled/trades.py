"""Readers of the corpora from other trades and languages: some to train on, and some only to score on."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path

from absa_nn.results import Polarity, Span
from training.bundled.labelled.sources import Row, columns, detokenised, lines, polemo, tidy, wisesight
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.holdout import split_off
from training.readers.labels import POLARITY_NAMES, sign

TERMS = "terms"  # a domain that is not served, for corpora that mark targets and name no aspects
POLEMO = "pl-polemo-medicine/train.txt"
DMASTE_UNSEEN = ("book", "grocery", "pet", "toy")

_TRIPLET = re.compile(r"\(\[([-\d, ]+)\], \[([-\d, ]+)\], '(\w+)'\)")
_ATTACHED = re.compile(r"[.,!?;:%)]+|'(?:s|t|m|d|re|ve|ll)|n't")
_COMPOSING = re.compile(r"\b(not|no|never|but|though|without|hardly|than|too|only)\b|n't")
_NAMES: Mapping[str, Polarity | None] = POLARITY_NAMES | {
    "neg": "negative", "q": "neutral",
    "z_plus_m": "positive", "z_minus_m": "negative", "z_zero": "neutral",
    "Positive emotion": "positive", "Negative emotion": "negative",
    "No emotion toward brand or product": "neutral",
    "1": "positive", "0": "neutral", "-1": "negative", "-2": "negative",  # the last is irony
}  # fmt: skip


def _posts(rows: Iterable[Row]) -> list[Document]:
    """Those with a text and one of the three polarities."""
    labelled = ((tidy(row.text), _NAMES.get(row.stratum.removeprefix("__label__"))) for row in rows)
    return [Document((Passage(text),), polarity) for text, polarity in labelled if text and polarity]


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def read_jsonl(path: Path) -> list[dict[str, str]]:
    return list(map(json.loads, lines(path)))


def read_dynasent(path: Path) -> list[Document]:
    return _posts(Row(row["sentence"], row["gold_label"] or "") for row in read_jsonl(path))


def read_smsa(path: Path) -> list[Document]:
    return _posts(columns(0, 1)(path))


def read_wisesight(path: Path) -> list[Document]:
    return _posts(wisesight(path))


def split_polemo(path: Path) -> tuple[list[Document], list[Document]]:
    """Our copy has no test set, so a thirtieth is one."""
    return split_off(_posts(row._replace(text=detokenised(row.text)) for row in polemo(path)), 30)


def read_brand_emotion(path: Path) -> list[Document]:
    label = "is_there_an_emotion_directed_at_a_brand_or_product"
    return _posts(Row(row["tweet_text"], row[label] or "") for row in read_csv(path))


def read_computer_tweets(path: Path) -> list[Document]:
    return _posts(Row(row["text"], row["label"]) for row in read_csv(path))


def read_sst(path: Path, phrases: bool = True) -> Iterator[Document]:
    """Sentences, and the phrases in them that negate or contrast. Only clear verdicts are kept."""
    for tree in lines(path):
        opened: list[tuple[int, list[str]]] = []
        for token in re.findall(r"\(\d|\)|[^\s()]+", tree):
            if token[0] == "(":
                opened.append((int(token[1]), []))
            elif token != ")":
                opened[-1][1].append(token.replace("\\", ""))
            else:
                grade, words = opened.pop()
                text = detokenised(" ".join(words)).replace("``", '"').replace("''", '"')
                is_telling = phrases and 2 < len(words) < 14 and text[0].isalpha() and _COMPOSING.search(text)
                if grade != 2 and (is_telling or not opened):
                    yield Document((Passage(text),), sign(grade - 2))
                if opened:
                    opened[-1][1].extend(words)


def read_dmaste(path: Path) -> Iterator[Document]:
    """Whole reviews, each with triplets of target tokens, phrase tokens and polarity."""
    for line in lines(path):
        tokenised, listed, _ = line.split("####")
        tokens = tokenised.split()
        spaced = [" " * bool(at and not _ATTACHED.fullmatch(t)) + t for at, t in enumerate(tokens)]
        ends = list(accumulate(map(len, spaced)))
        said: dict[Span, set[str]] = {}
        for target, _, polarity in _TRIPLET.findall(listed):
            if (places := list(map(int, target.split(","))))[0] >= 0:
                span = ends[places[0]] - len(tokens[places[0]]), ends[places[-1]]
                said.setdefault(span, set()).add(polarity.lower())
        targets = [TargetLabel((s,), POLARITY_NAMES[min(v)], False) for s, v in said.items() if len(v) == 1]
        labels = [AspectLabel("TERM", None, span, polarity_only=True) for span in said]
        yield Document((Passage("".join(spaced), {TERMS: labels}, tuple(targets), absence_weight=0.0),))
