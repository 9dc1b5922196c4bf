"""TASS's XML: Spanish tweets with labelled spans (STOMPOL), or a polarity for the tweet and its entities."""

from lxml.etree import _Element

from training.documents import Corpus, Document, Passage, TargetLabel
from training.readers.labels import POLARITY_NAMES, mentions_of


def read_tass(root: _Element) -> Corpus:
    corpus = Corpus([])
    for tweet in root.iter("tweet"):
        content = tweet.findtext("content")
        if content is None:
            targets: list[TargetLabel] = []
            text = _read_spans(tweet, "", targets, corpus.notices)
            corpus.documents.append(Document((Passage(text, targets=tuple(targets)),)))
        else:
            corpus.documents.append(_read_polarities(tweet, content, corpus.notices))
    return corpus


def _read_spans(element: _Element, text: str, targets: list[TargetLabel], notices: list[str]) -> str:
    """Append the element's text to `text`, and its spans, which may nest, to `targets`."""
    text += element.text or ""
    for child in element.iterchildren("*"):
        start = len(text)
        text = _read_spans(child, text, targets, notices)
        polarity = POLARITY_NAMES.get(child.get("polarity", "").strip().lower())
        if polarity and text[start:].strip():
            about = child.get("aspect", ""), child.get("entity", "")
            targets.append(TargetLabel(((start, len(text)),), polarity, False, *about))
        else:
            notices.append(f"line {child.sourceline}: skipped a span with no polarity or no text")
        text += child.tail or ""
    return text


def _read_polarities(tweet: _Element, text: str, notices: list[str]) -> Document:
    overall, targets = None, []
    for label in tweet.iter("polarity"):
        polarity = POLARITY_NAMES.get((label.findtext("value") or "").strip().lower())
        if not polarity:
            notices.append(f"line {label.sourceline}: skipped a label with no polarity")
        elif (entity := label.findtext("entity")) is None:
            overall = polarity
        else:
            targets.append(TargetLabel(mentions_of(text, entity), polarity, is_entity=True, entity=entity))
    return Document((Passage(text, targets=tuple(targets)),), overall)
