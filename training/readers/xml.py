"""The corpora that come as XML."""

from collections.abc import Iterator

from lxml.etree import _Element

from absa_nn.results import Polarity, Span
from training.documents import AspectLabel, Corpus, Document, Passage, TargetLabel
from training.readers.labels import POLARITY_NAMES, locate, mentions_of

# The coarse categories of 2014 and MAMS, as their nearest aspects of 2016.
_COARSE = {
    "food": "FOOD#QUALITY",
    "menu": "FOOD#STYLE_OPTIONS",
    "service": "SERVICE#GENERAL",
    "staff": "SERVICE#GENERAL",
    "price": "RESTAURANT#PRICES",
    "ambience": "AMBIENCE#GENERAL",
    "place": "AMBIENCE#GENERAL",
    "miscellaneous": "RESTAURANT#MISCELLANEOUS",
    "anecdotes/miscellaneous": "RESTAURANT#GENERAL",
}


def read_semeval(root: _Element, domain: str) -> Corpus:
    """The 2016 layout (OATS shares it) and the 2014 one (MAMS shares it)."""
    corpus = Corpus([])
    has_aspects = next(root.iter("Opinion", "aspectCategory"), None) is not None
    for review in root.findall("Review") or root.iter("sentence"):
        passages = []
        for sentence in review.iter("sentence"):
            text = sentence.findtext("text") or ""
            aspects, targets = [], []
            for label, polarity in _labelled(sentence, corpus.notices):
                if label.tag != "aspectTerm":
                    category = label.get("category", "").strip()
                    target = _span(text, label, "target", "from", "target_from")
                    phrase = _span(text, label, "opinion_phrase", "opinion_phrase_from")
                    aspects.append(
                        AspectLabel(_COARSE.get(category, category.upper()), polarity, target, phrase)
                    )
                elif term := _span(text, label, "term", "from"):
                    targets.append(TargetLabel((term,), polarity, is_entity=False))
                else:
                    corpus.notices.append(
                        f"line {label.sourceline}: skipped a term that is not in its sentence"
                    )
            passages.append(Passage(text, {domain: aspects} if has_aspects else {}, tuple(targets)))
        corpus.documents.append(Document(tuple(passages)))
    return corpus


def _labelled(sentence: _Element, notices: list[str]) -> Iterator[tuple[_Element, Polarity | None]]:
    for label in sentence.iter("Opinion", "aspectCategory", "aspectTerm"):
        polarity = label.get("polarity", "").strip().lower()
        if polarity not in POLARITY_NAMES:
            notices.append(f"line {label.sourceline}: skipped a label whose polarity is {polarity!r}")
        elif label.tag != "aspectTerm" and not label.get("category", "").strip():
            notices.append(f"line {label.sourceline}: skipped a label with no category")
        else:
            yield label, POLARITY_NAMES[polarity]


def _span(text: str, label: _Element, term: str, *offsets: str) -> Span | None:
    given = (label.get(name, "") for name in offsets)
    return locate(text, label.get(term), next((int(start) for start in given if start.isdecimal()), 0))


def read_tass(root: _Element) -> Corpus:
    """Spanish tweets with labelled spans (STOMPOL), or a polarity for the tweet and its entities."""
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
