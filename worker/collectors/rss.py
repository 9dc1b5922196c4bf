"""RSS and Atom feeds. An entry that drops off the end is not deleted: only a tombstone says that."""

import asyncio
import io
import re
import time
from calendar import timegm
from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import feedparser
from lxml import etree

from worker.collectors.http import Client, Reply, SourceFault
from worker.collectors.outbox import Found, Outbox
from worker.ingest.feeds.attributes import from_feed
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import from_html, titled
from worker.ingest.feeds.post import MAX_DETAIL_LENGTH, MAX_ID_LENGTH, Post, make_post
from worker.ingest.feeds.times import read_time
from worker.ingest.files.values import read_count, read_rating
from worker.sections import CollectorSettings, LimitSettings

MAX_PAGES = 10
TOMBSTONE = "{http://purl.org/atompub/tombstones/1.0}deleted-entry"  # RFC 6721
LONG_ENTITY = re.compile(rb"<!ENTITY[^>]{80}")  # feedparser would expand it without bound


class Page(NamedTuple):
    found: list[Found]
    next: str | None  # the address of older entries (RFC 5005)


class Entries:
    def __init__(
        self, collector: CollectorSettings, limits: LimitSettings, client: Client, outbox: Outbox
    ) -> None:
        self._url, self._limits, self._client, self._outbox = collector.url, limits, client, outbox

    async def poll(self) -> None:
        """Older pages are read while every entry is new, and all again if one of them could not be."""
        outbox = self._outbox
        had_gap, has_gap = outbox.state.cursor.get("has_gap"), False
        reply = await self._client.get(self._url, conditions=outbox.state.cursor.get("conditions"))
        if reply.status == HTTPStatus.NOT_MODIFIED:
            return await outbox.send([])
        pages = [await asyncio.to_thread(self._page, reply)]
        while (older := pages[-1].next) and pages[-1].found and len(pages) < MAX_PAGES and not has_gap:
            if not had_gap and await outbox.has_sent_any(pages[-1].found):
                break
            has_gap = True
            with suppress(SourceFault):  # the newer pages are worth having without the older
                if not self._client.must_wait:
                    pages.append(await asyncio.to_thread(self._page, await self._client.get(older)))
                    has_gap = False
        latest = {handle: post for page in reversed(pages) for handle, post in reversed(page.found)}
        conditions = {} if has_gap else reply.conditions
        return await outbox.send(list(latest.items()), conditions=conditions, has_gap=has_gap)

    def _page(self, reply: Reply) -> Page:
        body = reply.require_success().body
        if LONG_ENTITY.search(body.replace(b"\0", b"")):
            raise SourceFault("the feed declares a long XML entity")
        # As a stream, since feedparser takes bytes for a file's name. Only text is kept: no sanitising.
        feed = feedparser.parse(
            io.BytesIO(body),
            response_headers={"content-type": reply.content_type} if reply.content_type else None,
            resolve_relative_uris=False,
            sanitize_html=False,
        )
        if not feed.get("version"):
            raise SourceFault("the source's reply is neither RSS nor Atom")
        if feed.bozo and not re.search(rb"</(\w+:)?(rss|feed|RDF)>", body[-4096:].replace(b"\0", b"")):
            raise SourceFault("the feed is cut short")  # and so may its last entry be
        deleted = {self._id(ref): when for ref, when in tombstones(body)}
        found: list[Found] = []
        links = Counter(each.get("link") for each in (feed.feed, *feed.entries))
        for entry in feed.entries:
            post = self._outbox.read(self._post, entry, links[entry.get("link")] == 1)
            if post and deleted.get(post.id, -1) < (seconds(entry, "updated", "published") or 0):
                deleted.pop(post.id, None)  # if it was published again
                found.append((post.id, post))
        found += [(handle, None) for handle in deleted]
        older = [
            self._link(link.get("href")) for link in feed.feed.get("links", ()) if link.get("rel") == "next"
        ]
        host = urlsplit(self._url).hostname
        return Page(found, next((url for url in older if url and urlsplit(url).hostname == host), None))

    def _post(self, entry: Any, has_own_link: bool) -> Post | None:
        """A link that other entries have too, such as the site's, is no id."""
        if "im_name" in entry:  # the App Store lists the app itself first
            return None
        title = text_of(entry.get("title_detail"))
        body = text_of(next(iter(entry.get("content", ())), None)) or text_of(entry.get("summary_detail"))
        if not (text := body if title and body.startswith(title.rstrip(".…")) else titled(title, body)):
            return None
        link = entry.get("link", "")  # or else the id, which may be a mere number
        published = seconds(entry, "published", "updated")
        values = {
            "id": self._id(entry.get("id") or (has_own_link and link) or digest(text)),
            "text": text,
            "created_at": published if published and published < time.time() + 86_400 else None,
            "author": entry.get("author", "")[:MAX_DETAIL_LENGTH],
            "url": self._link(link) if link != entry.get("id") or "://" in link else None,
            "rating": read_rating(str(entry.get("im_rating", ""))),
            "reach": read_count(str(votes)) if (votes := entry.get("im_votesum")) else None,
            "attributes": from_feed(app_version=entry.get("im_version")),
        }
        return make_post(values, self._limits.max_text_length, self._limits.max_entity_length)

    def _id(self, given: str) -> str:
        """A URI is the same post in every feed. Any other id is unique only in its own."""
        name = given if re.match(r"(?i)(https?|tag|urn):", given) else f"{digest(self._url)}/{given}"
        return name if len(name) <= MAX_ID_LENGTH else digest(name)

    def _link(self, given: str | None) -> str | None:
        with suppress(ValueError):
            feed = urlsplit(self._url)  # whose login and query are no part of a link
            url = urljoin(f"{feed.scheme}://{feed.netloc.rpartition('@')[2]}{feed.path}", given or "")
            if given and urlsplit(url).scheme in ("http", "https") and len(url) <= MAX_DETAIL_LENGTH:
                return url
        return None


def text_of(detail: Any) -> str:
    if not detail or not detail.get("type", "text").startswith(("text", "application/xhtml")):
        return ""
    return from_html(detail.value) if "html" in detail.get("type", "") else str(detail.value).strip()


def seconds(entry: Any, *names: str) -> int | None:
    times = (dict.get(entry, f"{name}_parsed") for name in names)  # its own `get` falls back, with a warning
    return next((timegm(each) for each in times if each), None)


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def tombstones(body: bytes) -> list[tuple[str, float]]:
    """Each one's entry and time. feedparser keeps only the last."""
    if b"deleted-entry" not in body:
        return []
    root = etree.fromstring(body, etree.XMLParser(recover=True, resolve_entities=False))
    found = []
    for each in () if root is None else root.iter(TOMBSTONE):
        when = None
        with suppress(InvalidMessage):
            when = read_time(each.get("when", ""))
        found.append((each.get("ref", "").strip(), when.timestamp() if when else float("inf")))
    return found
