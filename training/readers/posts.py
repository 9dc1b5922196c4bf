"""A post with a `gold` field, which holds its sentences' spans and labels."""

from typing import Any

import msgspec

from absa_nn import AbsaError
from absa_nn.results import Span
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.readers.labels import aspect_named, polarity_named


class _Opinion(msgspec.Struct, omit_defaults=True):
    aspect: str
    polarity: str
    target: Span | None = None


class _Target(msgspec.Struct):
    spans: list[Span]
    polarity: str
    entity: bool = True  # whether it is a name, which the network is not shown


class _Sentence(msgspec.Struct, omit_defaults=True):
    span: Span
    opinions: list[_Opinion] | None = None  # None if aspects were not labelled
    targets: list[_Target] = []


class _Gold(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    polarity: str | None = None
    sentences: list[_Sentence] = []


class _Post(msgspec.Struct):
    text: str
    gold: _Gold


def document_of(post: dict[str, Any], domain: str) -> Document:
    """Raises AbsaError at a faulty label."""
    try:
        checked = msgspec.convert(post, _Post)
    except msgspec.ValidationError as error:
        raise AbsaError(str(error)) from None
    text, gold = checked.text, checked.gold
    passages = tuple(_passage(text, sentence, domain) for sentence in gold.sentences) or (Passage(text),)
    return Document(passages, polarity_named(gold.polarity) if gold.polarity else None)


def gold_of(document: Document, domain: str) -> tuple[str, dict[str, Any]]:
    """The document's text, a passage a line, and its labels."""
    sentences = []
    for start, passage in document.located():
        opinions = [
            _Opinion(label.aspect, label.polarity or "conflict", label.target)
            for label in passage.aspects.get(domain, ())
        ]
        targets = [_Target(list(t.spans), t.polarity or "conflict", t.is_entity) for t in passage.targets]
        span = start, start + len(passage.text)
        sentences.append(_Sentence(span, opinions if domain in passage.aspects else None, targets))
    return document.text, msgspec.to_builtins(_Gold(document.polarity, sentences))


def _passage(text: str, sentence: _Sentence, domain: str) -> Passage:
    start, end = sentence.span
    if not 0 <= start <= end <= len(text):
        raise AbsaError(f"the sentence {list(sentence.span)} is not within the text's {len(text)} characters")

    def within(span: Span) -> Span:
        if not start <= span[0] < span[1] <= end:
            raise AbsaError(f"the target {list(span)} is not within its sentence, {list(sentence.span)}")
        return span[0] - start, span[1] - start

    labels = [
        AspectLabel(aspect_named(o.aspect), polarity_named(o.polarity), o.target and within(o.target))
        for o in sentence.opinions or ()
    ]
    targets = tuple(
        TargetLabel(tuple(map(within, t.spans)), polarity_named(t.polarity), t.entity)
        for t in sentence.targets
    )
    return Passage(text[start:end], {} if sentence.opinions is None else {domain: labels}, targets)
