"""Sheets: numbered posts, under a header that names their source."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Post(NamedTuple):
    source: str
    lang: str
    text: str


def text_hash(text: str) -> str:
    """A sheet shows a line break as a space, which changes neither this nor any span."""
    return hashlib.blake2b(text.replace("\n", " ").encode(), digest_size=8).hexdigest()


def sheet_lines(posts: list[Post], about: dict[str, str]) -> Iterator[str]:
    source = None
    for number, post in enumerate(posts, 1):
        if post.source != source:
            source = post.source
            yield f"# {source} | {post.lang} | {about[source]}\n"
        yield f"{number}\t{post.text.replace(chr(10), ' ')}\n"


def read_sheet(path: Path) -> dict[int, Post]:
    posts, source, lang = {}, "", ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            source, lang, _ = line[2:].split(" | ", 2)
        else:
            number, text = line.split("\t", 1)
            posts[int(number)] = Post(source, lang, text)
    return posts
