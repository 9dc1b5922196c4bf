"""A Mastodon server's hashtag timelines. They tell of no deletion, so sent posts are looked up in turn."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import orjson

from worker.collectors.http import Client, Reply, SourceFault
from worker.collectors.outbox import Found, Outbox
from worker.ingest.feeds.documents import Document, dig, parse
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed
from worker.ingest.feeds.post import Post
from worker.sections import CollectorSettings, InputSettings, LimitSettings

PAGE, MAX_PAGES = "40", 10  # the server's most; ours, for a hashtag in one poll
LOOK_UP = 20  # in one request, and in one poll


class Timelines:
    def __init__(
        self, collector: CollectorSettings, limits: LimitSettings, client: Client, outbox: Outbox
    ) -> None:
        self._api, self._hashtags = f"{collector.url.rstrip('/')}/api/v1", collector.hashtags
        self._client, self._outbox = client, outbox
        # A status's `id` is the server's own. Its `uri` is the same on all.
        self._feed = Feed(
            InputSettings(topic=collector.topic, format="mastodon", fields={"id": "uri"}), limits
        )

    async def poll(self) -> None:
        """A rate limit ends it early, so the hashtag that was read longest ago comes first."""
        cursor = self._outbox.state.cursor
        turns = {key: turn for turn, key in enumerate(cursor)}
        for hashtag in sorted(self._hashtags, key=lambda hashtag: turns.get(f"#{hashtag}", -1)):
            if not self._client.must_wait:
                await self._read(hashtag)
                cursor[f"#{hashtag}"] = cursor.pop(f"#{hashtag}")
        if not self._client.must_wait:
            await self._look_up_sent()

    async def _read(self, hashtag: str) -> None:
        """The newest page, which also has late arrivals. If it leaves a gap, the pages from the cursor on."""
        url, key = f"{self._api}/timelines/tag/{quote(hashtag, safe='')}", f"#{hashtag}"
        last, conditions = self._outbox.state.cursor.get(key, (None, {}))
        reply = await self._client.get(url, [("limit", PAGE)], conditions)
        is_empty = reply.status == HTTPStatus.NOT_MODIFIED or is_gone(reply)  # or nobody has used the hashtag
        newest = [] if is_empty else statuses_in(reply)
        pages = 0
        while newest and last is not None and order(last) < order(newest[0]["id"]):
            if pages == MAX_PAGES or self._client.must_wait:
                return
            page = statuses_in(await self._client.get(url, [("limit", PAGE), ("min_id", last)]))
            if not page:
                break
            last, pages = page[-1]["id"], pages + 1
            await self._outbox.send(self._posts(page), (), **{key: (last, {})})
        last = max([last or "0", *(status["id"] for status in newest)], key=order)
        await self._outbox.send(
            self._posts(newest), (), **{key: (last, conditions if is_empty else reply.conditions)}
        )

    async def _look_up_sent(self) -> None:
        """Several at once need Mastodon 4.3. Only a status's own 404 deletes it."""
        if not (ids := await self._outbox.store.least_recently_seen(LOOK_UP)):
            return
        reply = await self._client.get(f"{self._api}/statuses", [("id[]", each) for each in ids])
        found = self._posts(statuses_in(reply)) if reply.status == HTTPStatus.OK else []
        checked = [handle for handle, _ in found]
        for missing in [each for each in ids if each not in checked]:
            if self._client.must_wait:
                break
            reply = await self._client.get(f"{self._api}/statuses/{quote(missing, safe='')}")
            if is_gone(reply):
                found.append((missing, None))
            elif reply.status == HTTPStatus.OK and dig(status := json_in(reply), "id") == missing:
                found += self._posts([status])
            checked.append(missing)
        await self._outbox.send(found, checked)

    def _posts(self, statuses: list[Document]) -> list[Found]:
        read = ((each["id"], self._outbox.read(self._feed.read, orjson.dumps(each))) for each in statuses)
        return [
            (handle, items[0]) for handle, items in read if items and type(items[0]) is Post and items[0].id
        ]


def order(status_id: str) -> tuple[int, str]:
    """As Mastodon's guidelines say to sort ids, which need not be numbers."""
    return len(status_id), status_id


def json_in(reply: Reply) -> Any:
    with suppress(InvalidMessage):
        return parse(reply.body)
    return None


def statuses_in(reply: Reply) -> list[Document]:
    """Oldest first."""
    listed = json_in(reply.require_success())
    if type(listed) is not list:
        raise SourceFault("the source's reply is not Mastodon's")
    return sorted(
        (each for each in listed if type(dig(each, "id")) is str), key=lambda each: order(each["id"])
    )


def is_gone(reply: Reply) -> bool:
    """In Mastodon's own words, and not those of a proxy that has lost it."""
    return reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE) and bool(dig(json_in(reply), "error"))
