"""Who a post is about: the watched entities in its fields and text, and the user's aspect keywords."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np

from absa_nn import AbsaError
from absa_nn.columns import NOWHERE, Places
from absa_nn.ragged import bounds, covered
from worker.analysis.watchlist.hashtags import HashtagScanner
from worker.analysis.watchlist.scanner import JoinedTexts, Scanner, Spans
from worker.analysis.watchlist.terms import Kind, Term, Terms, unique_owners
from worker.ingest.feeds.post import Deletion, Post
from worker.ingest.folding import fold
from worker.sections import EntitySettings

_SIGILS = np.array([ord(sigil) for sigil in "@#＠＃"])
# Two patterns, since a search for one literal prefix is several times as fast as one for either.
_LINKS = (re.compile(r"https?://[!-~]+"), re.compile(r"www\.[!-~]+"))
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
        self._scanner = Scanner(["#", *terms.in_text]) if terms.in_text else None
        self._hashtags = HashtagScanner(list(terms.in_hashtags), first_label=1 + len(terms.in_text))
        self._terms = _TermTable([[], *terms.in_text.values(), *terms.in_hashtags.values()])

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

    def find(self, texts: Sequence[str]) -> tuple[Places, Places]:
        """The mentions of entities, which never overlap, and the keywords, both in text order."""
        if self._scanner is None:
            return NOWHERE, NOWHERE
        joined = JoinedTexts(texts)
        spans = self._scanner.scan(joined)
        spans = self._hashtags.scan(joined.text, spans.ends[spans.labels == _HASH].tolist()).concat(spans)
        spans = _outside_links(spans.where(spans.labels != _HASH), joined)
        aliases, exclusions, keywords = self._terms.by_kind(spans.in_text_order())
        if len(exclusions.labels):
            aliases = _not_excluded(aliases, exclusions, joined)
        mentions = _mentions(aliases, joined)
        if not len(keywords.labels):
            return self._terms.per_text(mentions, joined), NOWHERE
        keywords = _keywords(keywords, mentions, joined)
        return self._terms.per_text(mentions, joined), self._terms.per_text(keywords, joined)


class EntityMatches:
    """A row is an index into the batch's posts and deletions."""

    def __init__(
        self, watchlist: Watchlist, items: Sequence[Post | Deletion], texts: list[str], entity: str | None
    ) -> None:
        """`entity` is the default, for posts that have no `entity` field."""
        self._look_up = look_up = watchlist.look_up
        self._mentions, self._keywords = watchlist.find(texts)
        self._bounds = self._mentions.texts.searchsorted(np.arange(len(items) + 1))
        self._subjects: list[str | None] = [None] * len(items)
        self.owners: dict[int, Sequence[str]] = {}  # by row, the entities whose own account wrote the post
        for row, post in enumerate(items):
            if type(post) is not Post:
                continue
            named = post.entity or entity
            subject = named and look_up(named)
            if not subject and post.entity_hints:
                subject = self._entity_from_hints(post.entity_hints, () if named else self._mentioned_in(row))
            subject = subject or named
            if post.author and (owners := watchlist.owners(post.author, post.author_id)):
                self.owners[row] = owners
                # "Sorry for the delay" is about the brand, not a rival that it names.
                subject = subject or owners[0]
            self._subjects[row] = subject

    def select(self, chosen: list[bool]) -> tuple[list[str | None], Places, Places]:
        """The subjects, mentions and keywords of some of the posts, as if they were the whole batch."""
        if all(chosen):
            return self._subjects, self._mentions, self._keywords
        mentions, keywords = (_select(found, chosen) for found in (self._mentions, self._keywords))
        return list(compress(self._subjects, chosen)), mentions, keywords

    def rows_over_limit(self, limit: int) -> list[int]:
        """The posts that mention more than `limit` different entities."""
        candidates = np.flatnonzero(np.diff(self._bounds) > limit).tolist()
        return [row for row in candidates if len(set(self._mentioned_in(row))) > limit]

    def has_entity(self, row: int) -> bool:
        """Whether the post is about any entity other than its author's own."""
        subject, named = self._subjects[row], self._mentioned_in(row)
        if owners := self.owners.get(row):
            return any(name not in owners for name in (subject, *named))
        return bool(subject or named)

    def lack_own_entity(self) -> list[bool]:
        """By row, whether no field says that it is about an entity other than its author's own."""
        lacking = [subject is None for subject in self._subjects]
        for row, owners in self.owners.items():
            lacking[row] |= self._subjects[row] in owners
        return lacking

    def _mentioned_in(self, row: int) -> list[str]:
        return self._mentions.names[self._bounds[row] : self._bounds[row + 1]]

    def _entity_from_hints(self, hints: Sequence[str], mentioned: Sequence[str]) -> str | None:
        for hint in hints:
            # A rule's tag says only that the text matched, which adds nothing to a mention.
            if (watched := self._look_up(hint)) and watched not in mentioned:
                return watched
        return None


def _select(found: Places, chosen: list[bool]) -> Places:
    mask = np.array(chosen)
    kept = mask[found.texts]
    texts = (mask.cumsum() - 1)[found.texts[kept]]
    return Places(texts, found.starts[kept], found.ends[kept], list(compress(found.names, kept.tolist())))


class _TermTable:
    """The terms that each phrase stands for, by the phrase's index."""

    def __init__(self, by_phrase: Sequence[Sequence[Term]]) -> None:
        terms = [term for own in by_phrase for term in own]
        self._bounds = bounds(map(len, by_phrase))
        self._kinds = np.array([term.kind for term in terms])
        self._names, self._labels = np.unique(
            np.array([term.name for term in terms], object), return_inverse=True
        )

    def by_kind(self, spans: Spans) -> Iterable[Spans]:
        """Relabels spans from phrases to names, and splits them by the kind of term."""
        first, end = self._bounds[spans.labels], self._bounds[spans.labels + 1]
        terms = covered(first, end)
        named = Spans(self._labels[terms], spans.starts.repeat(end - first), spans.ends.repeat(end - first))
        kinds = self._kinds[terms]
        return (named.where(kinds == kind.value) for kind in Kind)

    def per_text(self, spans: Spans, joined: JoinedTexts) -> Places:
        texts = joined.texts_at(spans.starts)
        shift = joined.starts[texts]
        return Places(texts, spans.starts - shift, spans.ends - shift, self._names[spans.labels].tolist())


def _account(written: str) -> str:
    return written.strip().removeprefix("@").lower()


def _outside_links(spans: Spans, joined: JoinedTexts) -> Spans:
    edges = [edge for links in _LINKS for link in links.finditer(joined.text) for edge in (0, *link.span())]
    return spans.where(Spans.from_flat(edges).furthest_end(spans.starts) <= spans.starts) if edges else spans


def _not_excluded(aliases: Spans, exclusions: Spans, joined: JoinedTexts) -> Spans:
    """An exclusion cancels the mentions it overlaps or, if there are none, its entity in that text."""
    named, excluded = (spans.shifted_by_label(len(joined.text)) for spans in (aliases, exclusions))
    lone = exclusions.where(~excluded.overlaps(named))
    texts = joined.texts_at(lone.starts)
    whole_texts = Spans(lone.labels, joined.starts[texts], joined.starts[texts + 1])
    return aliases.where(~named.overlaps(excluded.concat(whole_texts.shifted_by_label(len(joined.text)))))


def _mentions(aliases: Spans, joined: JoinedTexts) -> Spans:
    """A mention includes the @ or # before it. The domain of a mail address is not a mention."""
    codes = joined.codes
    starts = aliases.starts - (codes[aliases.starts - 1, None] == _SIGILS).any(1)
    kept = (codes[starts] != ord("@")) | (codes[starts - 1] <= ord(" "))
    kept[~kept] = [not _MAIL_DOMAIN.match(joined.text, start) for start in starts[~kept].tolist()]
    kept[kept] = aliases.where(kept).without_overlaps()
    mentions = aliases._replace(starts=starts).where(kept)
    mentions.starts[1:] = np.maximum(mentions.starts[1:], mentions.ends[:-1])  # the # of "C#" is taken
    return mentions


def _keywords(keywords: Spans, mentions: Spans, joined: JoinedTexts) -> Spans:
    """The King of Burger King is a name, not a keyword. An aspect's keywords do not overlap each other."""
    keywords = keywords.where(keywords.ends > mentions.furthest_end(keywords.starts))
    by_aspect = keywords.labels.argsort(kind="stable")
    kept = keywords.shifted_by_label(len(joined.text)).where(by_aspect).without_overlaps()
    return keywords.where(np.sort(by_aspect[kept]))
