"""Reads a labelled file, in whichever corpus's format it is."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lxml import etree

from absa_nn import AbsaError
from absa_nn.results import GENERAL
from training.documents import Corpus
from training.readers.rows import JSON, TABLES, domains_named, read_rows
from training.readers.semeval import read_semeval
from training.readers.tass import read_tass
from training.readers.triplets import read_triplets
from training.readers.tweets import read_airline, read_aligned, read_dong, read_topics

FORMATS = "CSV, JSON Lines, SemEval or TASS XML, Dong, SemEval-2017, XLM-T, M-ABSA, OATS or airline tweets"


def read_corpus(path: Path, domain: str) -> Corpus:
    """The file's aspects, if it has any, are taken to be those of `domain`."""
    try:
        return _read(path, domain)
    except (etree.XMLSyntaxError, ValueError, LookupError) as error:
        raise AbsaError(f"cannot read {path}: {error}") from error


def domain_of(paths: Iterable[Path]) -> str:
    """The domain that the files name, or else the general one."""
    named: set[str] = set()
    for path in paths:
        if path.suffix.lower() in (*JSON, *TABLES):
            with suppress(AbsaError):  # a public corpus's own layout, or a fault that reading it will report
                named |= domains_named(path)
    if len(named) > 1:
        listed = ", ".join(sorted(named)[:10])
        raise AbsaError(f"the files hold several domains ({listed}): split them, or join them with --domain")
    return named.pop() if named else GENERAL


def _read(path: Path, domain: str) -> Corpus:
    with path.open("rb") as file:
        first_line = file.readline(100_000)
    if path.suffix.lower() == ".xml":
        root = etree.parse(path, etree.XMLParser(resolve_entities=False)).getroot()
        return read_tass(root) if root.tag == "tweets" else read_semeval(root, domain)
    if path.suffix.lower() in JSON:
        return read_rows(path, domain)
    if path.name.endswith(("_text.txt", "_labels.txt")):
        return read_aligned(path)
    if b"####" in first_line:
        return read_triplets(path, domain)
    if b"$T$" in first_line:
        return read_dong(path)
    if b"airline_sentiment" in first_line:
        return read_airline(path)
    if re.match(rb"(\xef\xbb\xbf)?\d+\t[^\t]*\t[^\t]{1,9}\t", first_line):
        return read_topics(path)
    if path.suffix.lower() in TABLES:
        return read_rows(path, domain)
    raise ValueError(f"it is none of {FORMATS}")
