"""The labels joined to their texts, as documents to train on."""

import re
from dataclasses import replace
from pathlib import Path

from absa_nn.results import GENERAL, INTENTS, POLARITIES, Span
from training.bundled.labelled.answers import LABELS, Label, read_labels
from training.bundled.labelled.sample import draw, texts_by_hash
from training.bundled.labelled.sheets import text_hash
from training.bundled.labelled.sources import BRANDS, SOURCES
from training.documents import AspectLabel, Document, Passage, TargetLabel, smoothed
from training.readers.labels import POLARITY_NAMES

UNLABELLED_TIMES = 3  # as many as were labelled, where a source has them
MIXED = (0.2, 0.6, 0.2)  # users get "neutral" for it
# These are from corpora on anything, whose own labels teach a post's polarity: its mood, if it has no brand.
_CHATTER = ("xlm-t", "semeval2017", "dong2014", "isarcasm", "stompol", "id-smsa", "th-wisesight")
_HANDLE, _NAME = re.compile(r"^@\w+"), re.compile(rf"[@#]?\b(?:{BRANDS.pattern})\b", re.IGNORECASE)
_NAMING = {"airline-tweets": _HANDLE, "en-support-tweets": _HANDLE, "semeval2017": _NAME, "dong2014": _NAME}


def read_labelled(root: Path) -> dict[str, list[Document]]:
    """By source."""
    texts = texts_by_hash(root)
    return {
        path.stem: [document_of(label, texts[label["hash"]], path.stem) for label in read_labels(path)]
        for path in sorted(LABELS.glob("*.jsonl"))
        if not path.stem.startswith("second")
    }


def read_unlabelled(root: Path) -> dict[str, list[Document]]:
    """By source: more posts like those that were labelled, and as well kept apart from the unseen ones."""
    labelled = {label["hash"] for path in LABELS.glob("*.jsonl") for label in read_labels(path)}
    more = tuple(source._replace(quota=(1 + UNLABELLED_TIMES) * source.quota) for source in SOURCES)
    return {
        name: [Document((Passage(post.text),)) for post in posts if text_hash(post.text) not in labelled]
        for name, posts in draw(root, more).items()
        if not name.startswith("xlm-t")  # those come with their own labels
    }


def document_of(label: Label, text: str, source: str) -> Document:
    def span(edges: Span) -> Span:
        return edges[0], edges[1]

    opinions = [
        AspectLabel(
            each["aspect"], POLARITY_NAMES[each["polarity"]], each["target"] and span(each["target"]),
            clause=span(each["clause"]), third_party=float(each["third_party"]),
        )
        for each in label["opinions"]
    ]  # fmt: skip
    brand = MIXED if label["polarity"] == "mixed" else smoothed(POLARITY_NAMES[label["polarity"]])
    polarity = POLARITIES[brand.index(max(brand))]
    # A watched name is hidden from the network, and so is the brand in half of these posts.
    named = _NAMING[source].search(text) if source in _NAMING and label["hash"] < "8" else None
    targets = (TargetLabel((named.span(),), polarity, True, soft_label=brand),) if named else ()
    intents = tuple(float(intent in label["intents"]) for intent in INTENTS)
    document = Document((Passage(text, {GENERAL: opinions}, targets),), brand=brand, intents=intents)
    return document if source.startswith(_CHATTER) else replace(document, polarity=polarity, soft_label=brand)
