"""Who a post is about: the watched entities that it names, and the keywords of the user's own aspects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from absa_nn import AbsaError, Mention
from worker.watchlist.folding import fold
from worker.watchlist.hashtags import HASHTAG_BODY, HashtagScanner
from worker.watchlist.scanner import Scanner
from worker.watchlist.settings import EntitySettings
from worker.watchlist.terms import Term, Terms, unique_owners

Hit = tuple[int, int, Term]  # start, end
Found = list[Sequence[Mention]]  # one item a text

_SIGILS = "@#＠＃"
_LINK = re.compile(r"https?://[!-~]+|www\.[!-~]+")
_MAIL_DOMAIN = re.compile(r"(?<=\w)@[\w-]{1,63}\.[a-z]{2}", re.ASCII)
_HASH = 0  # the first phrase is "#" itself, so that the same pass finds the hashtags


class Watchlist:
    def __init__(
        self,
        entities: Mapping[str, EntitySettings],
        aspects: Mapping[str, Sequence[str]],
        max_name_length: int,
    ) -> None:
        for name in entities:
            if not name.strip() or len(name) > max_name_length:
                raise AbsaError(
                    f"entities: the name {name!r:.60} must have 1 to {max_name_length} characters"
                )
        terms = Terms(entities, aspects)
        self._terms = [[], *terms.in_text.values()]
        self._scanner = Scanner(["#", *terms.in_text]) if terms.in_text else None
        self._hashtag_terms = list(terms.in_hashtags.values())
        self._hashtags = HashtagScanner(list(terms.in_hashtags))

        # Ids are exact, since some differ only in case. Names and aliases are not.
        ids = unique_owners("id", ((key, name) for name, entity in entities.items() for key in entity.ids))
        self._exact = ids | {name: name for name in entities}
        self._folded = terms.aliases | {fold(name): name for name in entities}
        self._accounts: dict[str, list[str]] = {}
        for name, entity in entities.items():
            for account in entity.accounts:
                self._accounts.setdefault(_account(account), []).append(name)

    def look_up(self, written: str) -> str | None:
        """The watched entity with this name, id or alias."""
        return self._exact.get(written) or (self._folded.get(fold(written)) if self._folded else None)

    def owners(self, author: str, author_id: str | None) -> Sequence[str]:
        """The entities whose own account this is."""
        accounts = self._accounts
        return (accounts and (accounts.get(_account(author)) or accounts.get(author_id or ""))) or ()

    def find(self, texts: Sequence[str]) -> tuple[Found, Found]:
        """Each text's mentions of entities, which never overlap, and its keywords, both in text order."""
        mentions: Found = [()] * len(texts)
        keywords: Found = [()] * len(texts)
        if self._scanner is None:
            return mentions, keywords
        hits: dict[int, list[Hit]] = defaultdict(list)
        tagged = (-1, 0)  # the text and the end of the last hashtag
        for index, phrase, start, end in self._scanner.scan(texts):
            if phrase != _HASH:
                for term in self._terms[phrase]:
                    hits[index].append((start, end, term))
            elif (index, start) >= tagged and (body := HASHTAG_BODY.match(texts[index], end)):
                tagged = (index, body.end())
                for inner, first, last in self._hashtags.scan(body[0]):
                    for term in self._hashtag_terms[inner]:
                        hits[index].append((end + first, end + last, term))

        for index, found in hits.items():
            text = texts[index]
            if "://" in text or "www." in text:
                found = _outside_links(found, text)
            if len(found) == 1 and found[0][2].kind == "alias":  # most posts
                mentions[index] = _mentions(found, text)
            elif found:
                mentions[index], keywords[index] = _resolve(found, text)
        return mentions, keywords


def _account(written: str) -> str:
    return written.strip().removeprefix("@").lower()


def _outside_links(hits: list[Hit], text: str) -> list[Hit]:
    linked = bytearray(len(text))
    for link in _LINK.finditer(text):
        start, end = link.span()
        linked[start:end] = b"\1" * (end - start)
    return [hit for hit in hits if not linked[hit[0]]]


def _resolve(hits: list[Hit], text: str) -> tuple[list[Mention], list[Mention]]:
    hits.sort(key=lambda hit: (hit[0], -hit[1]))  # leftmost, then longest
    aliases = [hit for hit in hits if hit[2].kind == "alias"]
    if len(aliases) == len(hits):
        return _mentions(aliases, text), []
    if exclusions := [hit for hit in hits if hit[2].kind == "exclusion"]:
        aliases = _not_excluded(aliases, exclusions)
    mentions = _mentions(aliases, text)

    # "King" in "Burger King" is a name, not a keyword. An aspect's keywords do not overlap each other.
    named = {place: mention for mention in mentions for place in range(mention.start, mention.end)}
    keywords = []
    ends: dict[str, int] = {}
    for start, end, (kind, aspect) in hits:
        inside_name = start in named and end <= named[start].end
        if kind == "keyword" and not inside_name and start >= ends.get(aspect, 0):
            ends[aspect] = end
            keywords.append(Mention(aspect, start, end))
    return mentions, keywords


def _not_excluded(aliases: list[Hit], exclusions: list[Hit]) -> list[Hit]:
    """An exclusion cancels the mentions that it touches. One that touches none cancels all its entity's."""
    named, excluded = (
        {(term.name, place) for start, end, term in hits for place in range(start, end)}
        for hits in (aliases, exclusions)
    )

    def touches(hit: Hit, places: set[tuple[str, int]]) -> bool:
        return any((hit[2].name, place) in places for place in range(hit[0], hit[1]))

    vetoed = {hit[2].name for hit in exclusions if not touches(hit, named)}
    return [hit for hit in aliases if hit[2].name not in vetoed and not touches(hit, excluded)]


def _mentions(aliases: list[Hit], text: str) -> list[Mention]:
    mentions = []
    free = 0
    for start, end, term in aliases:
        if start < free:
            continue
        if start > free and text[start - 1] in _SIGILS:
            start -= 1
        if not (start and _MAIL_DOMAIN.match(text, start)):
            mentions.append(Mention(term.name, start, end))
            free = end
    return mentions
