"""Keeps test and validation text out of training, whichever corpus it turns up in."""

import hashlib
import re
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path

import numpy as np

from absa_nn.text.normalise import fold
from training.documents import Document, Passage

# Hashes of the public test sets' texts and their translations, written by training.bundled.list_tests.
KNOWN_TESTS = Path(__file__).parent / "test_fingerprints.npy"

_INCIDENTAL = re.compile(r"@\w+|http\S*|^\W*rt\b|[\W_]")  # what copies of one text differ in
_PREFIX = 80  # a repost's end is often cut off


def fingerprint(text: str) -> int:
    letters = _INCIDENTAL.sub("", fold(text[:2000]))[:_PREFIX] or text.strip()
    digest = hashlib.blake2b(letters.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest)


def fingerprints(documents: Iterable[Document]) -> set[int]:
    return {fingerprint(passage.text) for document in documents for passage in document.passages}


def known_tests() -> set[int]:
    return set(np.load(KNOWN_TESTS).tolist())


def without(documents: Iterable[Document], excluded: Set[int]) -> list[Document]:
    """The documents, less each passage whose text, or whose original, is excluded."""

    def is_allowed(passage: Passage) -> bool:
        return not any(
            text is not None and fingerprint(text) in excluded for text in (passage.text, passage.original)
        )

    kept = (
        replace(document, passages=tuple(filter(is_allowed, document.passages))) for document in documents
    )
    return [document for document in kept if document.passages]


def split_off(documents: Iterable[Document], one_in: int = 10) -> tuple[list[Document], list[Document]]:
    """Training and validation documents. The choice goes by the text, so copies fall on one side."""
    parts: tuple[list[Document], list[Document]] = [], []
    for document in documents:
        longest = max(document.passages, key=lambda passage: len(passage.text))
        parts[fingerprint(longest.original or longest.text) % one_in == 0].append(document)
    return parts
