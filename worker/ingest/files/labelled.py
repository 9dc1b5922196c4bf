"""A labelled corpus, in any format that `absa evaluate` reads, as posts with a `gold` field."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from absa_nn import AbsaError
from absa_nn.results import GENERAL
from training.domains import likeliest_domain
from training.readers import read_corpus
from training.readers.posts import gold_of


def corpus_posts(
    path: Path, domain: str | None, aspects: Mapping[str, Collection[str]], notices: list[str]
) -> Iterator[dict[str, Any]]:
    """With no domain, it is the one that `absa evaluate` would choose among the model's `aspects`."""
    read_as = domain or GENERAL
    corpus = read_corpus(path, read_as)
    notices += corpus.notices
    if not corpus.documents:
        raise AbsaError(f"{path} has no labelled posts")
    if domain is None and aspects and (likeliest := likeliest_domain(corpus, aspects)) != GENERAL:
        domain = likeliest
    # Corpora are often all named "test". A file that is sent again keeps its ids, and so counts once.
    with path.open("rb") as file:
        stem = f"{path.stem[:100]}-{hashlib.file_digest(file, 'sha256').hexdigest()[:6]}"
    for number, document in enumerate(corpus.documents, 1):
        text, gold = gold_of(document, read_as)
        post = {"id": f"{stem}-{number}", "text": text, "gold": gold}
        yield (
            post | ({"domain": domain} if domain else {}) | ({"two_point": True} if corpus.two_point else {})
        )
