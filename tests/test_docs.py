"""Links between the pages, and pointers to them from the source and the manifests, lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parents[1]
FOLDERS = ("absa_nn", "deploy", "docs", "tests", "training", "worker")
SOURCE_SUFFIXES = {".py", ".lua", ".js", ".html", ".json", ".toml", ".yaml", ".properties"}

CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")
POINTER = re.compile(rf"\b(?:{'|'.join(FOLDERS)})/[\w/-]+\.md\b(?:#[\w-]+)?")


def files(suffixes):
    found = [*ROOT.iterdir(), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))]
    return sorted(path for path in found if path.suffix in suffixes)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub derives them from headings."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in HEADING.findall(prose(page))}


def resolves(link, folder, page=None):
    path, _, anchor = unquote(link).partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in files({".md"}) for link in RELATIVE_LINK.findall(prose(page))]
    assert links
    assert [f"{page}: {link}" for page, link in links if not resolves(link, page.parent, page)] == []


def test_every_page_that_the_source_names_exists():
    sources = [*files(SOURCE_SUFFIXES), ROOT / "Makefile", ROOT / "Dockerfile"]
    pointers = [(file, link) for file in sources for link in POINTER.findall(file.read_text("utf-8"))]
    assert pointers
    assert [f"{file}: {link}" for file, link in pointers if not resolves(link, ROOT)] == []


def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in RELATIVE_LINK.findall(prose(ROOT / "README.md"))}
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in linked] == []
