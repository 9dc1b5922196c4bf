"""Reading alerts. Their examples come from the post store at that moment, so a forgotten post is gone."""

from collections.abc import Sequence

import orjson

from worker.alerts.ledger import CHANNELS, EVERYONE, alert_keys, delivery_field, digest
from worker.store.generations import Store
from worker.store.posts import Item, Page, PostReader, bounds, make_cursor


class AlertReader:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._keys = alert_keys(store.settings.prefix)
        self._posts = PostReader(store)

    async def find(
        self,
        entity: str | None = None,
        start: float | None = None,
        end: float | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Page:
        """Alerts raised in [start, end). A bad cursor is a ValueError."""
        first, past = bounds(start, end, cursor)
        whose = EVERYONE if entity is None else digest(entity)
        async with self._redis.client() as client:
            span = f"({whose}{past}", f"[{whose}{first}"
            slots = await client.zrange(
                self._keys.listing, *span, desc=True, bylex=True, offset=0, num=limit + 1
            )
        ids = [slot.removeprefix(whose) for slot in slots[:limit]]
        return Page(await self.get(ids), make_cursor(ids[-1]) if len(slots) > limit else None)

    async def get(self, ids: Sequence[str]) -> list[Item]:
        if not ids:
            return []
        stored = await self._redis.call("HMGET", self._keys.records, *ids)
        alerts: list[Item] = [orjson.loads(record) for record in stored if record]
        fields = [delivery_field(alert_id, channel) for alert_id in ids for channel in CHANNELS]
        states = dict(zip(fields, await self._redis.call("HMGET", self._keys.delivery, *fields), strict=True))
        posts = await self._posts.get([key for alert in alerts for key in alert["examples"]])
        for alert in alerts:
            alert["examples"] = [posts[key] for key in alert["examples"] if key in posts]
            alert["delivery"] = {
                channel: state
                for channel in CHANNELS
                if (state := states[delivery_field(alert["id"], channel)])
            }
        return alerts
