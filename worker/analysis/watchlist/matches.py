"""Who each post of a batch is about, from its own fields and from what its text names."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from absa_nn.columns import Places
from worker.analysis.watchlist.watchlist import Watchlist
from worker.ingest.feeds.post import Deletion, Post


class EntityMatches:
    """A place is an item's in the batch."""

    def __init__(
        self, watchlist: Watchlist, items: Sequence[Post | Deletion], texts: list[str], entity: str | None
    ) -> None:
        """`entity` is that of the posts that name none."""
        self._look_up = look_up = watchlist.look_up
        self._mentions, self._keywords = watchlist.find(texts)
        self._edges = self._mentions.texts.searchsorted(np.arange(len(items) + 1))
        self._subjects: list[str | None] = [None] * len(items)
        self.owners: dict[int, Sequence[str]] = {}  # by place, the entities whose own account wrote the post
        for place, post in enumerate(items):
            if type(post) is not Post:
                continue
            named = post.entity or entity
            subject = named and look_up(named)
            if not subject and post.entity_hints:
                subject = self._hinted(post.entity_hints, () if named else self._named_in(place))
            subject = subject or named
            if post.author and (owners := watchlist.owners(post.author, post.author_id)):
                self.owners[place] = owners
                # "Sorry for the delay" is about the brand, not a rival that it names.
                subject = subject or owners[0]
            self._subjects[place] = subject

    def of(self, chosen: list[bool]) -> tuple[list[str | None], Places, Places]:
        """The subjects, mentions and keywords of some of the posts, as if they were the whole batch."""
        if all(chosen):
            return self._subjects, self._mentions, self._keywords
        mentions, keywords = (_among(places, chosen) for places in (self._mentions, self._keywords))
        return list(compress(self._subjects, chosen)), mentions, keywords

    def naming_more_than(self, limit: int) -> list[int]:
        likely = np.flatnonzero(np.diff(self._edges) > limit).tolist()
        return [place for place in likely if len(set(self._named_in(place))) > limit]

    def counts_for_someone(self, place: int) -> bool:
        subject, named = self._subjects[place], self._named_in(place)
        if owners := self.owners.get(place):
            return any(name not in owners for name in (subject, *named))
        return bool(subject or named)

    def _named_in(self, place: int) -> list[str]:
        return self._mentions.names[self._edges[place] : self._edges[place + 1]]

    def _hinted(self, hints: Sequence[str], mentioned: Sequence[str]) -> str | None:
        for hint in hints:
            # A rule's tag says only that the text matched, which adds nothing to a mention.
            if (watched := self._look_up(hint)) and watched not in mentioned:
                return watched
        return None


def _among(places: Places, chosen: list[bool]) -> Places:
    mask = np.array(chosen)
    kept = mask[places.texts]
    texts = (mask.cumsum() - 1)[places.texts[kept]]
    return Places(texts, places.starts[kept], places.ends[kept], list(compress(places.names, kept.tolist())))
