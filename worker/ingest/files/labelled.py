"""Labelled files, in any format that `absa evaluate` reads: as documents, or as posts with a `gold` field."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from absa_nn import AbsaError
from absa_nn.results import GENERAL
from training.documents import Corpus
from training.domains import likeliest_domain
from training.readers import FORMATS, JSON, read_corpus
from training.readers.posts import gold_of
from worker.ingest.files.label_tables import TABLES, labelled_posts, rows_of


def read_labelled(path: Path, domain: str) -> Corpus:
    """A public corpus, or a table of the user's own labels."""
    return read_corpus(path, domain, otherwise=_read_table)


def _read_table(path: Path, domain: str) -> Corpus:
    if path.suffix.lower() not in (*JSON, *TABLES):
        raise ValueError(f"it is none of CSV, JSON Lines, {FORMATS}")
    notices: list[str] = []
    return Corpus([document for _, document in labelled_posts(path, domain, notices)], notices=notices)


def domain_of(paths: Iterable[Path]) -> str:
    """The domain in the files' `domain` column, which a replay's export has, or else the general one."""
    named: set[str] = set()
    for path in paths:
        if path.suffix.lower() in (*JSON, *TABLES):
            with suppress(AbsaError):  # a public corpus's own layout, or a fault that reading it will report
                named |= {str(row["domain"]).strip() for _, row in rows_of(path, []) if row.get("domain")}
    if len(named) > 1:
        listed = ", ".join(sorted(named)[:10])
        raise AbsaError(f"the files hold several domains ({listed}): split them, or join them with --domain")
    return named.pop() if named else GENERAL


def corpus_posts(
    path: Path, domain: str | None, aspects: Mapping[str, Collection[str]], notices: list[str]
) -> Iterator[dict[str, Any]]:
    """With no domain, it is the one that `absa evaluate` would choose among the model's `aspects`."""
    read_as = domain or GENERAL
    corpus = read_labelled(path, read_as)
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
