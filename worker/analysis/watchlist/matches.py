"""Who each post of a batch is about, from its own fields and from what its text names."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from absa_nn.columns import Places
from worker.analysis.watchlist.watchlist import Watchlist
from worker.ingest.feeds.post import Deletion, Post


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
        mentions, keywords = (_select(places, chosen) for places in (self._mentions, self._keywords))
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

    def _mentioned_in(self, row: int) -> list[str]:
        return self._mentions.names[self._bounds[row] : self._bounds[row + 1]]

    def _entity_from_hints(self, hints: Sequence[str], mentioned: Sequence[str]) -> str | None:
        for hint in hints:
            # A rule's tag says only that the text matched, which adds nothing to a mention.
            if (watched := self._look_up(hint)) and watched not in mentioned:
                return watched
        return None


def _select(places: Places, chosen: list[bool]) -> Places:
    mask = np.array(chosen)
    kept = mask[places.texts]
    texts = (mask.cumsum() - 1)[places.texts[kept]]
    return Places(texts, places.starts[kept], places.ends[kept], list(compress(places.names, kept.tolist())))
