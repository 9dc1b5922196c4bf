"""Reads a public corpus, whichever its format."""

import re
from collections.abc import Callable
from pathlib import Path

from lxml import etree

from absa_nn import AbsaError
from training.documents import Corpus
from training.readers.triplets import read_triplets
from training.readers.tweets import read_airline, read_aligned, read_dong, read_topics
from training.readers.xml import read_semeval, read_tass

JSON = (".jsonl", ".ndjson", ".json")  # never sniffed: their first line can hold anything
FORMATS = "SemEval or TASS XML, Dong, SemEval-2017, XLM-T, M-ABSA, OATS or airline tweets"


# The file's aspects, if it has any, are taken to be the given domain's.
Reader = Callable[[Path, str], Corpus]


def read_corpus(path: Path, domain: str, otherwise: Reader | None = None) -> Corpus:
    """`otherwise` reads a file that is in no public corpus's format."""
    try:
        if corpus := _read(path, domain):
            return corpus
        if otherwise:
            return otherwise(path, domain)
        raise ValueError(f"it is none of {FORMATS}")
    except (etree.XMLSyntaxError, ValueError, LookupError) as error:
        raise AbsaError(f"cannot read {path}: {error}") from error


def _read(path: Path, domain: str) -> Corpus | None:
    with path.open("rb") as file:
        first_line = file.readline(100_000)
    if path.suffix.lower() == ".xml":
        root = etree.parse(path, etree.XMLParser(resolve_entities=False)).getroot()
        return read_tass(root) if root.tag == "tweets" else read_semeval(root, domain)
    if path.suffix.lower() in JSON:
        return None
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
    return None
