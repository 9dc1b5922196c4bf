"""Spanish lemmas and tags. The paper's FreeLing is not packaged, so spaCy or simplemma stands in."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Literal, NamedTuple

from absa_nn.errors import AbsaError

TaggerName = Literal["spacy", "simplemma"]
SPANISH_PIPELINE = "es_core_news_md"
CONTENT = frozenset({"NOUN", "PROPN", "ADJ", "VERB", "AUX"})

MODULES: dict[TaggerName, tuple[str, ...]] = {
    "spacy": ("spacy", SPANISH_PIPELINE),
    "simplemma": ("simplemma",),
}
HOW_TO_GET: dict[TaggerName, str] = {
    "spacy": f"pip install spacy && python -m spacy download {SPANISH_PIPELINE}",
    "simplemma": "pip install simplemma",
}


class Token(NamedTuple):
    lemma: str
    tag: str  # empty if there is no tagger
    is_content: bool  # a noun, adjective or verb; with no tagger, any word


Tagger = Callable[[Sequence[list[str]]], list[list[Token]]]  # each text's words in, and their tokens out


def is_installed(name: TaggerName) -> bool:
    return all(map(find_spec, MODULES[name]))


@cache
def load_tagger(name: TaggerName) -> Tagger:
    if not is_installed(name):
        raise AbsaError(f"this GTI model needs {' and '.join(MODULES[name])}. Run: {HOW_TO_GET[name]}")
    return _with_spacy() if name == "spacy" else _with_simplemma()


def _with_spacy() -> Tagger:
    import spacy
    from spacy.tokens import Doc

    pipeline = spacy.load(SPANISH_PIPELINE, exclude=["parser", "ner"])

    def tag(texts: Sequence[list[str]]) -> list[list[Token]]:
        with pipeline.memory_zone():  # or its vocabulary would keep every word of an endless stream
            documents = pipeline.pipe(Doc(pipeline.vocab, words) for words in texts)
            return [
                # FreeLing's tags also hold number, gender, mood and tense.
                [Token(word.lemma_, f"{word.pos_} {word.morph}", word.pos_ in CONTENT) for word in document]
                for document in documents
            ]

    return tag


def _with_simplemma() -> Tagger:
    import simplemma

    def tag(texts: Sequence[list[str]]) -> list[list[Token]]:
        return [
            [Token(simplemma.lemmatize(word.lower(), "es"), "", word[0].isalpha()) for word in words]
            for words in texts
        ]

    return tag
