"""Publishes what a collector found, once, and moves its cursor only when Kafka has it."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any

import orjson

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.post import Post
from worker.ingest.files.values import encode_post
from worker.kafka.messages import KeyValue
from worker.kafka.producer import Producer
from worker.sections import FIELDS, CollectorSettings
from worker.store.collectors import CollectorStore, State

REACH_SETTLES = timedelta(days=7)  # after this, a new like is not worth a new version
NO_DIGEST = "-"

# A post by its handle. None deletes it, if it was sent.
Found = tuple[str, Post | None]


class Outbox:
    def __init__(
        self,
        collector: CollectorSettings,
        store: CollectorStore,
        state: State,
        producer: Producer,
        limit: int,
    ) -> None:
        """`limit` is the most bytes in a message."""
        self.store, self.state = store, state
        self._collector, self._producer, self._limit = collector, producer, limit

    def read(self, reader: Callable[..., Any], *arguments: object) -> Any:
        """What the reader gives, or None for a bad post, which must not hold up the rest."""
        try:
            return reader(*arguments)
        except InvalidMessage:
            self.state.unreadable += 1
            return None

    async def has_sent_any(self, found: Sequence[Found]) -> bool:
        marks = await self.store.sent([handle for handle, _ in found])
        return any(not mark.startswith(NO_DIGEST) for mark in marks.values())

    async def send(self, found: Sequence[Found], checked: Sequence[str] = (), **cursor: Any) -> None:
        """Leaves out what is unchanged. A crash at any step only makes a post come again, under its id."""
        before = await self.store.sent([*checked, *(handle for handle, _ in found)])
        sent: dict[str, str | None] = dict(before)  # "DIGEST ID", by handle
        messages: list[KeyValue] = []
        deletions = 0
        for handle, post in found:
            if post and (encoded := self.read(self._encode, post)):
                if sent.get(handle) != (mark := f"{encoded[1]} {post.id}"):
                    sent[handle] = mark
                    messages.append((str(post.id).encode(), encoded[0]))
            elif not post and (known := sent.get(handle)):
                sent[handle], post_id = None, known.partition(" ")[2]
                messages.append((post_id.encode(), encode_post({"id": post_id, "deleted": True})))
                deletions += 1
        if new := {h: f"{NO_DIGEST} {post.id}" for h, post in found if post and h not in before}:
            await self.store.save(self.state, new)  # first, so that whatever Kafka has can be deleted
        await self._producer.publish(self._collector.topic, messages)
        state = self.state
        state.posts, state.deletions = state.posts + len(messages) - deletions, state.deletions + deletions
        state.cursor |= cursor
        state.succeeded = state.due = time.time()
        state.error = None
        await self.store.save(state, sent)

    def _encode(self, post: Post) -> tuple[bytes, str]:
        """As a post of the `json` format, and the digest that tells an edit."""
        post.entity = self._collector.entity
        values = {name: value for name in FIELDS if (value := getattr(post, name, None)) is not None}
        if len(message := encode_post(values)) + len(str(post.id).encode()) > self._limit:
            raise InvalidMessage("it is too large for the topic")
        is_recent = post.created_at and datetime.now(UTC) - post.created_at < REACH_SETTLES
        compared = message if is_recent else orjson.dumps(values | {"reach": None})
        return message, blake2b(compared, digest_size=8).hexdigest()
