"""One check: from what has jumped, and what is new, to stored alerts. Many replicas may run it at once."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from itertools import chain, zip_longest
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from worker import metrics
from worker.alerts import examples, themes
from worker.alerts.complaints import Complaint, ComplaintReader, open_topic
from worker.alerts.detector import BACKGROUND, Detector, Found
from worker.alerts.events import MUCH_WORSE, Event
from worker.alerts.index import ComplaintIndex
from worker.alerts.message import figure, make_alert
from worker.alerts.rule import Numbers
from worker.alerts.store import (
    REMEMBERED_DAYS,
    AlertStore,
    Channel,
    Item,
    Lists,
    Memory,
    Remembered,
    make_id,
    raised_at,
)
from worker.alerts.themes import Named
from worker.settings import Settings
from worker.store.buckets import Buckets
from worker.store.generations import Store
from worker.store.layout import DAY_S
from worker.store.spellings import name_key

log = logging.getLogger(__name__)
Result = TypeVar("Result")

DESCRIBED = 1000  # of a jump's latest posts give its themes and examples
# The search for new themes takes this share of a core at most, and may save up so many seconds.
THEMES_SHARE, THEMES_SAVED_S, THEMES_S_A_CHECK = 0.005, 5, 2
INDEX_S = 0.005  # what it costs to read an entity's places
HELD_S = 900  # a theme that has waited longer is searched for again


class Held(NamedTuple):
    """A new theme waits for the next check. If its posts prove to be a jump, that alert names it."""

    theme: Named
    posts: list[Complaint]
    since: float


class Raiser:
    def __init__(self, settings: Settings, store: Store, channels: Sequence[Channel]) -> None:
        self._settings, self._rule, self._store, self._channels = settings, settings.alerts, store, channels
        self._alerts, self._index = AlertStore(store), ComplaintIndex(store)
        self._detector = Detector(settings, store)
        self._counts = self._detector.counts
        self._memories: dict[str, Remembered] = {}
        self._searched: dict[str, tuple[float, int]] = {}  # when, and at what volume
        self._held: dict[str, Held] = {}
        self._themes_paid_until = 0.0

    async def check(self, now: float, *, has_backlog: bool = False) -> None:
        await self._recall(now)
        events = {key: each.memory.event for key, each in self._memories.items() if each.memory.event}
        findings = await self._detector.find(now, events)
        grown = {found.entity: found.jump.event for found in findings.jumps if not found.jump.is_news}
        for entity, event in (findings.ended | grown).items():
            await self._remember(entity, replace(self._seen(entity).memory, event=event))
        for found in findings.jumps:
            if found.jump.is_news:
                await self._raise_jump(found, now)
        await self._alerts.prune(now)
        if self._rule.new_themes and examples.wanted(self._settings) and not has_backlog:
            for entity in self._held.keys() - findings.unsettled:
                await self._raise_theme(entity, self._held.pop(entity), now)
            await self._search_themes(now, findings.unsettled)

    async def _recall(self, now: float) -> None:
        self._memories = await self._alerts.memories()
        for entity, (memory, _) in list(self._memories.items()):
            is_cooling = memory.event and now < memory.event.cools_until
            if raised_at(memory.alerts[-1]) < now - REMEMBERED_DAYS * DAY_S and not is_cooling:
                await self._remember(entity, None)
        for name in await self._alerts.cooling(now):
            if name_key(name) not in self._memories:  # 0.2.0 stored the alert alone
                for alert in (await self._alerts.find(name, limit=1)).items:
                    await self._remember(name_key(name), Memory(self._event_of(alert), (alert["id"],)))

    def _seen(self, entity: str) -> Remembered:
        return self._memories.get(entity, Remembered())

    def _cooling_after(self, entity: str, now: float) -> str | None:
        """Its last alert's id, during that one's cool-down."""
        ids = self._seen(entity).memory.alerts
        return ids[-1] if ids and now < raised_at(ids[-1]) + self._rule.cooldown_minutes * 60 else None

    async def _remember(self, entity: str, memory: Memory | None) -> None:
        if remembered := await self._alerts.remember(entity, self._seen(entity), memory):
            self._memories[entity] = remembered

    def _event_of(self, alert: Item) -> Event:
        at, negative, expected = raised_at(alert["id"]), alert["negative"], alert["expected"]
        minutes = (at - datetime.fromisoformat(alert["window_start"]).timestamp()) / 60
        cools_until = at + self._rule.cooldown_minutes * 60
        return Event(
            alert["aspect"], at, cools_until, negative, (negative - expected) / minutes, expected / minutes
        )

    async def _raise_jump(self, found: Found, now: float) -> None:
        entity, jump, complaints, places = found
        memory, lead = self._seen(entity).memory, jump.figures[0]
        keys = [[complaints[row].key for row in reversed(each.rows.tolist())] for each in jump.figures]
        told = await self._told_as_theme(entity, keys[0], now)
        if lead.negative - lead.expected < MUCH_WORSE * told:  # that alert stands for this jump too
            await self._remember(entity, replace(memory, event=jump.event))
            return
        figures = [figure(*each[:3]) for each in jump.figures]
        alert = await self._draft(entity, "jump", jump.start, figures, now)
        if jump.is_calendar:
            alert["day"] = alert["window_start"][:10]
        if told or (memory.event and (memory.event.ended is None or now < memory.event.cools_until)):
            alert["follows"] = True
        lists = {f"aspect:{f.aspect}": own for f, own in zip(jump.figures, keys, strict=True) if f.aspect}
        named, counted = [], []
        if examples.wanted(self._settings):
            latest = [complaints[row] for row in lead.rows[-DESCRIBED:].tolist()]
            earlier = [each for each in complaints if each.date < jump.start][-BACKGROUND:]
            read = await self._read(entity, places[[each.row for each in earlier + latest]])
            counted = [each for each in read if each.date >= jump.start]
            if counted:
                before = read[: len(read) - len(counted)]
                named = await self._think(themes.name_jump, counted, before, self._store.watched)
        await self._add(alert, {"": keys[0]} | lists, named, counted, jump.event)

    async def _told_as_theme(self, entity: str, keys: Collection[str], now: float) -> int:
        """How many of these posts were just alerted as a new theme."""
        last = self._cooling_after(entity, now)
        if not last or not any(each.get("kind") == "theme" for each in await self._alerts.get([last])):
            return 0
        return len(set(keys).intersection((await self._alerts.lists(last) or {}).get("", ())))

    async def _search_themes(self, now: float, left_out: Collection[str]) -> None:
        """An entity's turn comes the sooner, the longer it has waited and the more complaints have come."""
        volumes, urgency = self._counts.volumes, {}
        for entity in volumes.keys() - left_out:
            searched_at, volume = self._searched.get(entity, (0, 0))
            if volume != volumes[entity] and not self._cooling_after(entity, now):
                urgency[entity] = (now - searched_at) * abs(volumes[entity] - volume)
        self._themes_paid_until = max(self._themes_paid_until, now - THEMES_SAVED_S / THEMES_SHARE)
        limit = min(now, self._themes_paid_until + THEMES_S_A_CHECK / THEMES_SHARE)
        for entity in sorted(urgency, key=urgency.__getitem__, reverse=True):
            if self._themes_paid_until >= limit:
                return
            self._searched[entity] = now, volumes[entity]
            await self._hold_new_theme(entity, now)

    async def _hold_new_theme(self, entity: str, now: float) -> None:
        self._pay(INDEX_S)
        places = themes.sample((await self._index.read(self._counts.spellings[entity])).places, now)
        if not themes.starts(places["date"], now, self._rule):
            return
        found = await self._read(entity, places)
        for theme in await self._think(themes.find_new, found, self._store.watched, now, self._rule):
            if not await self._is_told(entity, theme):
                own = set(theme.keys)
                self._held[entity] = Held(theme, [each for each in found if each.key in own], now)
                return

    async def _raise_theme(self, entity: str, held: Held, now: float) -> None:
        theme, posts, since = held
        is_current = now - since <= HELD_S and entity in self._counts.spellings
        if not is_current or self._cooling_after(entity, now) or await self._is_told(entity, theme):
            self._searched.pop(entity, None)
            return
        figures = [figure(None, len(theme.keys), theme.expected)]
        alert = await self._draft(entity, "theme", theme.start, figures, now)
        await self._add(alert, {"": theme.keys}, [theme], posts, None)

    async def _is_told(self, entity: str, theme: Named) -> bool:
        """By its name, or by its posts, since the same theme may get another name."""
        ids = self._seen(entity).memory.alerts
        names = {
            each["checksum"] for alert in await self._alerts.get(ids) for each in alert.get("themes", [])
        }
        lists = [keys for each in ids for keys in (await self._alerts.lists(each) or {}).values()]
        own = [*theme.keys, *theme.keys_before]
        return examples.name_checksum(theme.name) in names or any(
            themes.overlaps(own, keys) for keys in lists
        )

    def _pay(self, work_s: float) -> None:
        self._themes_paid_until += work_s / THEMES_SHARE

    async def _think(self, work: Callable[..., list[Named]], *arguments: Any) -> list[Named]:
        """Off the event loop. A fault here must not cost a jump its alert."""

        def timed() -> list[Named]:
            themes.load()
            began = time.thread_time()
            try:
                return work(*arguments)
            finally:
                self._pay(time.thread_time() - began)

        try:
            return await asyncio.to_thread(timed)
        except Exception as fault:
            log.error("No themes were found for an alert: %s", type(fault).__name__, exc_info=True)
            return []

    async def _read(self, entity: str, places: Numbers) -> list[Complaint]:
        async with open_topic(self._settings) as topic:
            reader = ComplaintReader(self._settings, self._store, topic)
            found = await reader.read(self._counts.spellings[entity], places, whole=True)
        self._pay(reader.work_s)
        return found

    async def _draft(self, entity: str, kind: str, start: float, figures: list[Item], now: float) -> Item:
        name = await self._counts.name(await Buckets.live(self._store), entity)
        ids = self._seen(entity).memory.alerts
        second = max(now, raised_at(ids[-1]) + 1) if ids else now  # an entity has one id a second
        return make_alert(make_id(name, second), kind, name, start, figures)

    async def _add(
        self,
        alert: Item,
        lists: Lists,
        named: Sequence[Named],
        posts: Iterable[Complaint],
        event: Event | None,
    ) -> None:
        lists |= {f"theme:{number}": each.keys for number, each in enumerate(named)}
        texts = {each.key: each.record.text for each in posts if each.record}
        for each in named:
            cited = examples.cite(each.name, [(key, texts[key]) for key in each.keys])
            alert["themes"].append(cited | {"posts": len(each.keys)})
        best = chain(*zip_longest(*(each.keys for each in named)), lists[""])  # each theme's in turn
        examples.quote(alert, ((key, texts[key]) for key in best if key in texts), self._rule.examples)
        entity = name_key(alert["entity"])
        if remembered := await self._alerts.add(alert, lists, self._seen(entity), event, self._channels):
            self._memories[entity] = remembered
            metrics.ALERTS_RAISED.inc()
            log.info("Raised alert %s, for %r", alert["id"], alert["entity"])
        else:  # another replica came between, perhaps with something else
            self._searched.pop(entity, None)
