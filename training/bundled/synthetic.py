"""Training text for what the corpora lack. The phrases are made up and model-labelled."""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from absa_nn.results import GENERAL, POLARITIES, Polarity, Span
from training.augment import joined
from training.bundled.written import as_general, marked_entities
from training.documents import AspectLabel, Document, Passage
from training.general import OVERALL
from training.readers.labels import locate

MIXED_POSTS = 6000
_LINKS = ("; ", ", ", ", but ", " but ", ". ", " while ", " - ", " ")
_SIDES: tuple[Polarity, Polarity] = "positive", "negative"
_NOT_PLAIN = r"(?!.*(?:\b(?:not|no|never|but|if|não|pas|non|nicht|kein\w*)\b|n['’]t))"
_PLAIN_CLAUSES = {
    lang: re.compile(rf"{_NOT_PLAIN}(?:{articles}) (?:\w+ ){{1,3}}(?:{verbs})(?: \w+){{1,6}}", re.IGNORECASE)
    for lang, articles, verbs in (
        ("en", "the|this|their|your|these|my|our", "is|was|are|were|looks|feels|works|tastes"),
        ("es", "el|la|los|las", "es|son|fue|está|están"),
        ("pt", "o|a|os|as", "é|são|foi|estava"),
        ("fr", "le|la|les", "est|sont|était"),
        ("it", "il|la|i|le|lo", "è|sono"),
        ("de", "der|die|das", "ist|sind|war"),
    )
}
_Clause = tuple[str, str, Span]  # with its aspect and target
Clauses = dict[tuple[str, str | None], list[_Clause]]  # by language and polarity
_CHOICE = re.compile(r"\{([^{}]*)\}")


def contrasts(documents: Sequence[Document], rng: random.Random, count: int = 12_000) -> Iterator[Document]:
    """Two short tweets as one, so that two entities in a post get different polarities."""
    short = [
        Passage(passage.text, targets=passage.targets)
        for document in documents
        for passage in document.passages
        if len(passage.text) < 90 and len(passage.targets) == 1 and passage.targets[0].is_entity
    ]
    for _ in range(count):
        first, second = rng.sample(short, 2)
        yield Document((joined(first, rng.choice(_LINKS), second),))


def filled(template: str, words: Mapping[str, str], rng: random.Random) -> str:
    """{a|b} is a choice, and {name} a choice from `words`."""

    def choose(choice: re.Match[str]) -> str:
        return rng.choice(filled(words.get(choice[1], choice[1]), words, rng).split("|"))

    while _CHOICE.search(template):
        template = _CHOICE.sub(choose, template)
    return template


def phrases(rng: random.Random) -> Iterator[Document]:
    """The templates of phrases.toml, filled in at random."""
    templates = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text("utf-8"))
    for group in templates["group"]:
        polarity = group.get("polarity")
        for _ in range(group["count"]):
            text = filled(rng.choice(group["templates"]), templates["words"], rng)
            if polarity in POLARITIES:
                labels = [AspectLabel(group.get("aspect", OVERALL), polarity)] * (polarity != "neutral")
                yield as_general(text, labels, polarity, follows_guide=False)
            else:
                yield Document((Passage(text, targets=marked_entities(text)),))


def turns(rng: random.Random) -> Iterator[Document]:
    """The templates of turns.toml, filled in at random. Each post is one clause."""
    templates = tomllib.loads(Path(__file__).with_name("turns.toml").read_text("utf-8"))
    for group in templates["group"]:
        for _ in range(group["count"]):
            template, aspect, subject = rng.choice(group["templates"]), group.get("aspect", "OVERALL"), ""
            if "{it}" in template:
                aspect = rng.choice(["OVERALL", *templates["subjects"]])
                subject = rng.choice(templates["subjects"][aspect].split("|"))
            text = " ".join(filled(template.replace("{it}", subject), templates["words"], rng).split())
            label = AspectLabel(
                f"{aspect}#GENERAL",
                group["polarity"],
                locate(text, subject),
                clause=(0, len(text)),
                third_party=0.0,
            )
            yield as_general(text, [label], group["polarity"], follows_guide=True)


def framed(clauses: Clauses, rng: random.Random) -> Iterator[Document]:
    """The frames of frames.toml, round plain clauses."""
    templates = tomllib.loads(Path(__file__).with_name("frames.toml").read_text("utf-8"))
    for group in templates["group"]:
        sides = [clauses[group["lang"], polarity] for polarity in _SIDES]
        for _ in range(group["count"] * all(sides)):
            side = rng.randrange(2)
            (clause, aspect, target), (other, _, _) = rng.choice(sides[side]), rng.choice(sides[1 - side])
            frame = filled(rng.choice(group["templates"]), templates["words"], rng)
            before, after = frame.replace("<other>", other).split("<clause>")
            text, polarity = before + clause + after, _SIDES[side if group["keeps"] else 1 - side]
            # A turned clause cannot be quoted without its frame.
            quoted = (len(before), len(before + clause)) if group["keeps"] else (0, len(text))
            span = (len(before) + target[0], len(before) + target[1])
            label = AspectLabel(aspect, polarity, span, clause=quoted, third_party=0.0)
            yield as_general(text, [label], polarity, follows_guide=True)


def mixed(clauses: Clauses, rng: random.Random) -> Iterator[Document]:
    """Praise and blame in one sentence, each a clause of its own, so that neither hides the other."""
    for _ in range(MIXED_POSTS * all(clauses["en", polarity] for polarity in _SIDES)):
        text, labels = "", []
        for link, polarity in zip(("", rng.choice(_LINKS[:5])), rng.sample(_SIDES, 2), strict=True):
            clause, aspect, target = rng.choice(clauses["en", polarity])
            if rng.random() < 0.4 and (bare := re.sub("^the ", "", clause)) != clause and target[0] >= 4:
                clause, target = bare, (target[0] - 4, target[1] - 4)
            start, text = len(text + link), text + link + clause
            span = start + target[0], start + target[1]
            labels.append(AspectLabel(aspect, polarity, span, clause=(start, len(text)), third_party=0.0))
        yield as_general(text, labels, "neutral", follows_guide=True)


def plain_clauses(documents: Iterable[Document]) -> Clauses:
    """Those that simply say what a thing is."""
    clauses: Clauses = defaultdict(list)
    for passage in (passage for document in documents for passage in document.passages):
        for label in passage.aspects.get(GENERAL, ()):
            start, end = label.clause or (0, 0)
            text = passage.text[start:end].rstrip(".!")
            if label.target and start <= label.target[0] and label.target[1] <= start + len(text):
                target = label.target[0] - start, label.target[1] - start
                for lang in (lang for lang, pattern in _PLAIN_CLAUSES.items() if pattern.fullmatch(text)):
                    clauses[lang, label.polarity].append((text[0].lower() + text[1:], label.aspect, target))
    return clauses
