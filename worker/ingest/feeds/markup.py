"""From the markup that feeds use to the text that a reader would see."""

import re
import threading

from lxml import etree

from worker.ingest.feeds.errors import InvalidMessage, wrong_type

MAX_HTML_TAGS = 20_000  # libxml2 searches all open tags for each stray closing one

_BLOCKS = frozenset(
    {"p", "div", "blockquote", "pre", "ul", "ol", "table", "hr", "h1", "h2", "h3", "h4", "h5", "h6"}
)
_LINES = frozenset({"li", "tr"})
_HIDDEN = frozenset({"script", "style"})
_INLINE = ("a", "b", "br", "em", "i", "img", "input", "span", "strong", "u")
# Shops put a few tags into text that is otherwise unescaped, where "price<value" is not a tag.
_BARE_BRACKET = re.compile(
    rf"(?i)<(?!/?(?:{'|'.join(sorted({*_BLOCKS, *_LINES, *_HIDDEN, *_INLINE}))})(?:\s*/?|\s[^<>=]*=[^<>]*)>)"
)
# No branch scans past a character that could start the same branch again, which keeps this linear.
_MARKDOWN = re.compile(
    r"""
    (?=[>#&!\\\[*_~`]) (?:  # one quick test, since most characters start no branch
      ^>(?!!).*\n*                                          # a quotation
    | ^\#{1,6}[ ]+ | &\#x200B; | >! | !<
    | \\(?P<escaped>[!-/:-@\[-`{-~])
    | \[(?P<label>[^\[\]\n]*)\]\((?:[^()\s]|\([^()\s]*\))*+\)
    | (?<![\w*])\*{1,3}(?P<starred>[^\s*][^*\n]*+)(?<!\s)\*{1,3}
    | (?<![\w/])_{1,3}(?P<underlined>[^\s_][^_\n]*+)(?<!\s)_{1,3}(?!\w)
    | ~~(?P<struck>[^~\n]++)~~
    | `(?P<code>[^`\n]++)`
    )
    """,
    re.VERBOSE | re.MULTILINE,
)


def string(value: object) -> str:
    """A part of a post's text, which may be absent."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise wrong_type("text", value, "a string")


def titled(title: object, body: object) -> str | None:
    """The title, a blank line and the body. None if the post has neither."""
    if title is None and body is None:
        return None
    return f"{string(title).strip()}\n\n{string(body).strip()}".strip()


def unescape(text: str) -> str:
    """X and Reddit escape these three and nothing else, so "&copy" in a link stays."""
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def from_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: match[match.lastgroup] if match.lastgroup else "", text)


def from_loose_html(text: str) -> str:
    return from_html(_BARE_BRACKET.sub("&lt;", text) if "<" in text else text)


def from_html(html: str) -> str:
    if "<" not in html and "&" not in html:
        return html.strip()
    if html.count("<") > MAX_HTML_TAGS:
        raise InvalidMessage(f"the text has more than {MAX_HTML_TAGS:,} HTML tags")
    collector = _own.collector
    try:
        etree.fromstring(f"<body>{html}".encode(), _own.parser)
        return "".join(collector.parts).strip()
    finally:
        collector.reset()


class _TextCollector:
    """An lxml parser target. It builds no tree, so no depth of nesting cuts the text short."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.parts: list[str] = []
        self._gap = ""  # the line break to write before the next text
        self._hidden = False

    def start(self, tag: str, attributes: object) -> None:
        self._hidden = tag in _HIDDEN
        if tag == "br":
            self.data("\n")
        else:
            self._break_at(tag)

    def end(self, tag: str) -> None:
        self._hidden = False
        self._break_at(tag)

    def data(self, text: str) -> None:
        if self._hidden or (self._gap and text.isspace()):
            return
        self.parts.append(self._gap + text)
        self._gap = ""

    def close(self) -> None:
        """lxml requires it."""

    def _break_at(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._gap = "\n\n"
        elif tag in _LINES:
            self._gap = self._gap or "\n"


class _OwnParser(threading.local):
    """Making a parser takes longer than parsing a post."""

    def __init__(self) -> None:
        self.collector = _TextCollector()
        self.parser = etree.HTMLParser(target=self.collector, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]


_own = _OwnParser()
