"""Training text for what the corpora lack. The phrases are made up and model-labelled."""

import random
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from absa_nn.results import POLARITIES
from training.augment import joined
from training.bundled.written import as_general, marked_entities
from training.documents import AspectLabel, Document, Passage
from training.general import OVERALL
from training.readers.labels import locate

_LINKS = ("; ", ", ", ", but ", " but ", ". ", " while ", " - ", " ")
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
