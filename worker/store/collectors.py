"""Each collector's cursor and status in Redis, and the posts that it has sent. README.md has the keys."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, Field

from worker.sections import CollectorSettings
from worker.settings import Settings
from worker.store.connection import Connection
from worker.store.hashes import FIELDS_A_SCAN

MAX_REMEMBERED = 200_000  # posts of one collector: those least recently seen go first
LATE_S = 300

SAVE = """
local states, sent, seen = unpack(KEYS)
for handle, value in pairs(cjson.decode(ARGV[3])) do
    if value == cjson.null then
        redis.call("HDEL", sent, handle)
        redis.call("ZREM", seen, handle)
    else
        redis.call("HSET", sent, handle, value)
        redis.call("ZADD", seen, ARGV[4], handle)
    end
end
local excess = redis.call("HLEN", sent) - ARGV[5]
if excess > 0 then
    for _, handle in ipairs(redis.call("ZRANGE", seen, 0, excess - 1)) do
        redis.call("HDEL", sent, handle)
        redis.call("ZREM", seen, handle)
    end
end
redis.call("HSET", states, ARGV[1], ARGV[2])
"""


class State(msgspec.Struct):
    cursor: dict[str, Any] = {}
    posts: int = 0
    deletions: int = 0
    unreadable: int = 0
    succeeded: float | None = None
    due: float = 0  # when it should next be heard from
    not_before: float = 0  # as the source asked
    error: str | None = None  # with no address or secret


class CollectorStatus(BaseModel):
    name: str
    topic: str
    state: Literal["new", "ok", "failing", "stopped"]
    posts: int = Field(description="Sent so far, with edits")
    deletions: int
    unreadable: int
    succeeded: datetime | None = Field(description="When the source was last read")
    error: str | None


class CollectorStore:
    """A handle is what the source knows a post by."""

    def __init__(self, redis: Connection, prefix: str, collector: CollectorSettings) -> None:
        self._redis = redis
        self._id = blake2b(collector.identity.encode(), digest_size=8).hexdigest()
        base = f"{prefix}:v1:{{collectors}}"
        self._keys = self._states, self._sent, self._seen = (
            f"{base}:states",
            f"{base}:sent:{self._id}",
            f"{base}:seen:{self._id}",
        )

    async def state(self) -> State:
        stored = await self._redis.call("HGET", self._states, self._id)
        return msgspec.json.decode(stored, type=State) if stored else State()

    async def sent(self, handles: Sequence[str]) -> dict[str, str]:
        values = await self._redis.call("HMGET", self._sent, *handles) if handles else []
        return {handle: value for handle, value in zip(handles, values, strict=True) if value is not None}

    async def handles(self) -> list[str]:
        async with self._redis.client() as client:
            return [handle async for handle, _ in client.hscan_iter(self._sent, count=FIELDS_A_SCAN)]

    async def least_recently_seen(self, count: int) -> list[str]:
        return list(await self._redis.call("ZRANGE", self._seen, 0, count - 1))

    async def save(self, state: State, sent: Mapping[str, str | None]) -> None:
        """In one step. These handles count as seen now, and None forgets one."""
        encoded = map(msgspec.json.encode, (state, sent))
        await self._redis.run(SAVE, self._keys, self._id, *encoded, str(time.time()), str(MAX_REMEMBERED))


async def read_statuses(redis: Connection, settings: Settings) -> list[CollectorStatus]:
    statuses = []
    for name, collector in settings.named_collectors.items():
        state = await CollectorStore(redis, settings.store.prefix, collector).state()
        is_late = time.time() > state.due + LATE_S
        statuses.append(
            CollectorStatus(
                name=name,
                topic=collector.topic,
                state="new"
                if not state.due
                else "stopped"
                if is_late
                else "failing"
                if state.error
                else "ok",
                succeeded=datetime.fromtimestamp(int(state.succeeded), UTC) if state.succeeded else None,
                **{field: getattr(state, field) for field in ("posts", "deletions", "unreadable", "error")},
            )
        )
    return statuses
