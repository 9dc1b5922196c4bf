"""Reading the post store, which posts.lua writes."""

import base64
import contextlib
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from absa_nn.results import Polarity
from worker.store.generations import Store
from worker.store.layout import (
    SIGNS,
    Keys,
    aspect_cell,
    latest_expired,
    mention_cell,
    parse_aspect_cell,
    shelf_name,
)

Item = dict[str, Any]

DATE_DIGITS = 10  # a slot is its shelf's name and then a position: the post's date, and its key
WEB_LINK = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    items: list[Item]  # newest first
    next: str | None  # the cursor for the following page


class PostReader:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def find(
        self,
        entity: str,
        aspect: str | None = None,
        polarity: Polarity | None = None,
        start: float | None = None,
        end: float | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Page:
        """Opinion records created in [start, end), each with its `key`. A bad cursor is a ValueError.

        `aspect` is a label, or the part of labels before `#`. With it, `polarity` is the opinion's.
        """
        first, past = bounds(start, end, cursor)
        positions: set[str] = set()
        for keys in await self._shards():
            shelves = await self._shelves(keys, entity, aspect, polarity)
            async with self._store.redis.client() as client:
                pipeline = client.pipeline(transaction=False)
                for shelf in shelves:
                    span = f"({shelf}{past}", f"[{shelf}{first}"
                    pipeline.zrange(keys.posts.shelves, *span, desc=True, bylex=True, offset=0, num=limit + 1)
                for shelf, slots in zip(shelves, await pipeline.execute(), strict=True):
                    positions.update(slot.removeprefix(shelf) for slot in slots)
        newest = sorted(positions, reverse=True)[:limit]
        posts = await self.get([position[DATE_DIGITS:] for position in newest])
        return Page(list(posts.values()), make_cursor(newest[-1]) if len(positions) > limit else None)

    async def get(self, post_keys: Sequence[str]) -> dict[str, Item]:
        """Those of these posts that are still kept, in the same order."""
        expired = latest_expired(self._store.settings, time.time())
        found = {}
        for keys in await self._shards() if post_keys else ():
            async with self._store.redis.client() as client:
                ages = await client.zmscore(keys.posts.ages, post_keys)
                records = await client.execute_command(
                    "HMGET", keys.posts.records, *post_keys, NEVER_DECODE=True
                )
            for key, age, record in zip(post_keys, ages, records, strict=True):
                if record and age and age > expired:
                    # Counting skips over the text, so another program's record may be kept though unreadable.
                    with contextlib.suppress(orjson.JSONDecodeError):
                        found[key] = with_safe_link(orjson.loads(record)) | {"key": key}
        return {key: found[key] for key in post_keys if key in found}

    async def _shards(self) -> list[Keys]:
        return await self._store.live_keys() if self._store.settings.max_posts else []

    async def _shelves(
        self, keys: Keys, entity: str, aspect: str | None, polarity: Polarity | None
    ) -> list[str]:
        signs = [SIGNS[polarity]] if polarity else list(SIGNS.values())
        if aspect is None:
            return [shelf_name("m", mention_cell(entity, sign)) for sign in signs]
        stem = aspect_cell(entity, f"{aspect}#", "").encode()
        async with self._store.redis.client() as client:
            group = await client.zrangebylex(keys.cells, b"[" + stem, b"(" + stem + b"\xff")
        labels = {aspect, *(parse_aspect_cell(cell)[1] for cell in group)}
        return [shelf_name("a", aspect_cell(entity, label, sign)) for label in labels for sign in signs]


def with_safe_link(post: Item) -> Item:
    if not WEB_LINK.fullmatch(str(post.get("url"))):
        post.pop("url", None)
    return post


def date_of(moment: float) -> str:
    """The start of a position, which sorts as the time does."""
    return f"{math.ceil(min(max(moment, 0), 10**DATE_DIGITS - 1)):0{DATE_DIGITS}d}"


def make_cursor(position: str) -> str:
    return base64.urlsafe_b64encode(position.encode()).decode()


def bounds(start: float | None, end: float | None, cursor: str | None) -> tuple[str, str]:
    """The first position of a page, and the one past its last."""
    past = date_of(math.inf if end is None else end)
    if cursor is not None:
        position = base64.urlsafe_b64decode(cursor).decode()
        if not re.match(rf"[0-9]{{{DATE_DIGITS}}}", position):
            raise ValueError("not a cursor of this list")
        past = min(past, position)
    return date_of(start or 0), past
