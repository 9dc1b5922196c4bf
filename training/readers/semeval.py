"""SemEval's XML: the 2016 layout (OATS shares it) and the 2014 one (MAMS shares it)."""

from collections.abc import Iterator

from lxml.etree import _Element

from absa_nn.results import Polarity, Span
from training.documents import AspectLabel, Corpus, Document, Passage, TargetLabel
from training.readers.labels import POLARITY_NAMES, locate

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
