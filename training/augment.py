"""Augments labelled reviews so that they look like the posts that the model will be given."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from absa_nn.results import GENERAL, POLARITIES, Polarity
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.general import GENERAL_ASPECTS

_STOP = re.compile(r"[.!。！\s]+$")
_NAME = "Acme"  # any name will do: the network never sees it


def augment(document: Document, rng: random.Random) -> list[Document]:
    if document.polarity in ("positive", "negative") and document.passages[0].absence_weight <= 0.5:
        document = _with_polarity_only_aspect(document, rng)
    passages: list[Passage] = []
    for passage in document.passages:
        # Some corpora label clauses, which a post has unbroken; and people leave out their stops.
        if passages and rng.random() < (0.4 if passages[-1].text.endswith("，") else 0.08):
            passages[-1] = joined(passages[-1], rng.choice((" ", ", ")), passage)
        else:
            passages.append(passage)
    if not (document.polarity or document.brand) and len(passages) > 1 and rng.random() < 0.3:
        posts = [passages[first : first + 1] for first in range(len(passages))]  # most posts have no context
    else:
        posts = [passages]
    soft_label = document.soft_label if len(posts) == 1 else None
    return [
        replace(
            document, passages=tuple(_with_entities(p, rng) for p in post), soft_label=soft_label,
            polarity=document.polarity or (None if document.brand else _post_polarity(post)),
        )
        for post in posts
    ]  # fmt: skip


def joined(first: Passage, link: str, second: Passage) -> Passage:
    """Two passages as one sentence."""
    head = _STOP.sub("", first.text)
    lead = head if head.endswith("，") else head + link
    moved = second.around(lead)
    aspects = {
        domain: labels + moved.aspects[domain]
        for domain, labels in first.aspects.items()
        if domain in moved.aspects
    }
    absence_weight = min(first.absence_weight, second.absence_weight)
    return replace(
        moved, aspects=aspects, targets=first.targets + moved.targets, absence_weight=absence_weight
    )


def _with_polarity_only_aspect(tweet: Document, rng: random.Random) -> Document:
    """Tweets give a reason only for blame. Without this, "you found my bag, thanks" would be a complaint."""
    passage = tweet.passages[0]
    if GENERAL not in passage.aspects:
        return tweet
    label = AspectLabel(rng.choice(GENERAL_ASPECTS), tweet.polarity, polarity_only=True)
    aspects = passage.aspects | {GENERAL: [*passage.aspects[GENERAL], label]}
    return replace(tweet, passages=(replace(passage, aspects=aspects), *tweet.passages[1:]))


def _polarities(passages: Sequence[Passage]) -> list[Polarity]:
    own_labels = (next(iter(passage.aspects.values()), []) for passage in passages)
    return [
        label.polarity
        for labels in own_labels
        for label in labels
        if label.polarity and label.presence > 0.5 > (label.third_party or 0)
    ]


def _post_polarity(passages: Sequence[Passage]) -> Polarity | None:
    """A post's polarity from its opinions: neutral if they are even, and unknown if the call is close."""
    scores = [POLARITIES.index(polarity) - 1 for polarity in _polarities(passages)]
    lean = sum(scores) / len(scores) if scores else 0.3
    return "positive" if lean > 0.45 else "negative" if lean < -0.3 else "neutral" if lean == 0 else None


def _with_entities(passage: Passage, rng: random.Random) -> Passage:
    """Few corpora name entities, and none in most languages. So now and then a review is made to."""
    chance = rng.random()
    if passage.targets:
        if chance > 0.25 or passage.targets[0].is_entity:
            return passage
        return Passage(
            passage.text, targets=tuple(target._replace(is_entity=True) for target in passage.targets)
        )
    labels = next(iter(passage.aspects.values()), [])
    if chance < 0.12:  # what is praised or blamed becomes a name; its aspect can then no longer be told
        terms = {label.target: label.polarity for label in labels if label.target}
        targets = tuple(TargetLabel((span,), polarity, chance < 0.06) for span, polarity in terms.items())
        return replace(passage, aspects={} if targets and chance < 0.06 else passage.aspects, targets=targets)
    if chance < 0.18 and len(polarities := set(_polarities([passage]))) == 1:  # addressed to a brand
        in_front = chance < 0.165
        passage = passage.around(f"{_NAME} ") if in_front else passage.around("", f" {_NAME}")
        start = 0 if in_front else len(passage.text) - len(_NAME)
        return replace(
            passage, targets=(TargetLabel(((start, start + len(_NAME)),), polarities.pop(), True),)
        )
    return passage
