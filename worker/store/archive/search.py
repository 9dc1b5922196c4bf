"""The language of `text`: words, "a phrase", OR, -word, prefix* and (groups)."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from absa_nn import AbsaError
from worker.store.archive.schema import WORDS
from worker.store.words import UNSPACED, fold

MAX_CHARACTERS, MAX_TERMS, MAX_DEPTH = 500, 32, 5
MAX_COMPLETIONS = 500  # of a prefix, to look up in the index. With more, reading the texts is quicker
DICTIONARY = "mergeTreeTextIndex(currentDatabase(), 'posts', 'words')"

QUOTES = '"“”„«»「」'
SYMBOL = re.compile(rf"[()]|-(?=[^\s)-])|[{QUOTES}][^{QUOTES}]*(?:[{QUOTES}]\*?)?|[^\s(){QUOTES}]+")
TOKEN = re.compile(r"[a-z0-9\x80-\U0010ffff]+")  # as the index splits
SEPARATOR = r"[^a-z0-9\x{80}-\x{10FFFF}]"

Bind = Callable[[object, str], str]  # from a value and its type to the parameter that stands for it


class BadSearch(AbsaError):
    def __init__(self, reason: str, query: str, position: int) -> None:
        near = f"{query[max(position - 20, 0) : position]}▸{query[position : position + 20]}"
        super().__init__(f"text: {reason}, at character {position + 1}: {' '.join(near.split())}")
        self.position = position


class Phrase(NamedTuple):
    """Tokens in a row."""

    tokens: list[str]
    is_prefix: bool  # whether the last may go on

    def to_sql(self, bind: Bind) -> str:
        if not self.is_prefix:
            check = "hasPhrase" if len(self.tokens) > 1 else "hasAnyTokens"
            return f"{check}({WORDS}, {bind(self.tokens, 'Array(String)')})"
        # A token holds no character that is special in a pattern.
        pattern = f"(?:^|{SEPARATOR})" + f"{SEPARATOR}+".join(self.tokens)
        in_text, (*whole, last) = f"match({WORDS}, {bind(pattern, 'String')})", self.tokens
        if whole:
            return f"({Phrase(whole, False).to_sql(bind)} AND {in_text})"
        some = f"SELECT DISTINCT token FROM {DICTIONARY} WHERE startsWith(token, {bind(last, 'String')})"
        known = f"(SELECT groupArray(token::String) FROM ({some} LIMIT {MAX_COMPLETIONS}))"
        return f"if(length({known}) < {MAX_COMPLETIONS}, hasAnyTokens({WORDS}, {known}), {in_text})"


class Emoji(NamedTuple):
    """Or another symbol. The index has none."""

    text: str

    def to_sql(self, bind: Bind) -> str:
        return f"(position(text, {bind(self.text, 'String')}) > 0)"


class Not(NamedTuple):
    part: "Search"

    def to_sql(self, bind: Bind) -> str:
        return f"(NOT {self.part.to_sql(bind)})"


class Group(NamedTuple):
    operator: str
    parts: list["Search"]

    def to_sql(self, bind: Bind) -> str:
        return "(" + f" {self.operator} ".join(part.to_sql(bind) for part in self.parts) + ")"


Search = Phrase | Emoji | Not | Group


def parse(query: str) -> Search | None:
    """None if it is blank. OR joins its two neighbours, so `lost bag OR case` needs `lost`."""
    if len(query) > MAX_CHARACTERS:
        raise BadSearch(f"a query may have {MAX_CHARACTERS} characters at most", query, MAX_CHARACTERS)
    return Parser(query).all_of(0) if query.strip() else None


class Parser:
    def __init__(self, query: str) -> None:
        self._query, self._terms = query, 0
        self._symbols = [(match[0], match.start()) for match in SYMBOL.finditer(query)]
        self._symbols = [("", len(query)), *reversed(self._symbols)]  # a stack

    def all_of(self, depth: int) -> Search:
        first = self._symbols[-1][1]
        parts: list[Search] = []
        while (symbol := self._symbols[-1][0]) not in ("", ")"):
            if symbol == "AND" and parts:
                self._symbols.pop()
            elif part := self._any_of(depth):
                parts.append(part)
        if symbol and not depth:
            raise BadSearch("this bracket was never opened", self._query, self._symbols[-1][1])
        if not parts:
            raise BadSearch("there is no word to look for", self._query, first)
        return Group("AND", parts)

    def _any_of(self, depth: int) -> Search | None:
        parts = [self._term(depth)]
        while self._symbols[-1][0] == "OR":
            _, position = self._symbols.pop()
            parts.append(None if self._symbols[-1][0] in ("", ")") else self._term(depth))
            if None in parts:
                raise BadSearch("OR needs a word on each side", self._query, position)
        return parts[0] and Group("OR", [part for part in parts if part])

    def _term(self, depth: int) -> Search | None:
        """None for mere punctuation."""
        symbol, position = self._symbols.pop()

        def refuse(reason: str, offset: int = 0) -> BadSearch:
            return BadSearch(reason, self._query, position + offset)

        if symbol == "OR":
            raise refuse("OR needs a word on each side")
        if symbol == "-" and self._symbols[-1][1] == position + 1 and self._symbols[-1][0] not in ("", ")"):
            if not (part := self._term(depth)):
                raise refuse("there is no word to leave out")
            return Not(part)
        if symbol == "(":
            if depth == MAX_DEPTH:
                raise refuse(f"brackets may be {MAX_DEPTH} deep at most")
            group = self.all_of(depth + 1) if self._symbols[-1][0] else None
            if not self._symbols.pop()[0]:
                raise refuse("this bracket is never closed")
            return group
        words = symbol.rstrip("*")
        if symbol[0] in QUOTES:
            if len(words) < 2 or words[-1] not in QUOTES:
                raise refuse("this quote is never closed")
            words = words[1:-1]
        elif "*" in words or not words:
            raise refuse("a * may only end a word", symbol.index("*"))
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise refuse(f"a query may have {MAX_TERMS} words and phrases at most")
        return to_term(words, symbol.endswith("*") or words.endswith("*"))


def to_term(words: str, is_prefix: bool) -> Phrase | Emoji | None:
    tokens = TOKEN.findall(fold(words))
    if not tokens:
        symbols = [each for each in words if unicodedata.category(each) in ("So", "Sc")]
        return Emoji(words[words.index(symbols[0]) : words.rindex(symbols[-1]) + 1]) if symbols else None
    if UNSPACED.match(tokens[-1]):  # its last character, alone: a post may go on from there
        is_prefix = not (len(tokens) > 1 and len(tokens[-2]) == 2 and UNSPACED.match(tokens[-2]))
        tokens = tokens if is_prefix else tokens[:-1]
    return Phrase(tokens, is_prefix)
