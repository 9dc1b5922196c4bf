"""The alerts timer: finds jumps in the counts, and sends them on. One replica at a time does the work."""

import asyncio
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable

from absa_nn import AbsaError
from worker import metrics
from worker.alerts.delivery import AlertSender
from worker.alerts.detector import Detector, Jump, window_start
from worker.alerts.examples import Examples
from worker.alerts.message import make_alert
from worker.alerts.store import CHANNELS, AlertStore, Channel
from worker.settings import Settings
from worker.store.generations import Store

log = logging.getLogger(__name__)

LEASE_CHECKS = 3  # another replica takes over after this many checks were missed
FINISH_WITHIN_S = 2


class Alerter:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._rule = settings.alerts
        self._name = secrets.token_hex(8)
        self._alerts = AlertStore(store)
        self._detector = Detector(store, settings.alerts)
        self._examples = Examples(settings, store)
        channels = CHANNELS if settings.alerts.webhook_url else CHANNELS[:1]
        self._senders = {channel: AlertSender(settings, store, channel) for channel in channels}
        self._sending: dict[Channel, asyncio.Task[None]] = {}
        self._last_fault = ""

    async def tick(self) -> None:
        await self._survive(self._check_if_leader())

    async def aclose(self) -> None:
        if sending := self._sending.values():
            # An alert that is cut off on its way may be sent twice.
            await asyncio.wait(sending, timeout=FINISH_WITHIN_S)
            for task in sending:
                task.cancel()
            await asyncio.wait(sending)

    async def check(self, now: float) -> None:
        """Raise an alert for each entity that has jumped. Safe to run on many replicas at once."""
        rule, start = self._rule, window_start(now, self._rule)
        by_entity: defaultdict[str, list[Jump]] = defaultdict(list)
        for jump in await self._detector.find(now, ignored=await self._alerts.cooling(now)):
            by_entity[jump.entity].append(jump)
        alerts = [make_alert(jumps, start, now) for jumps in by_entity.values()]
        await self._examples.choose(alerts, start, now + 60)
        for alert in alerts:
            if await self._alerts.add(alert, now + rule.cooldown_minutes * 60, list(self._senders)):
                metrics.ALERTS_RAISED.inc()
                log.info("Raised alert %s, for %r", alert["id"], alert["entity"])
        await self._alerts.prune(now)

    async def _check_if_leader(self) -> None:
        if await self._alerts.lease(self._name, LEASE_CHECKS * self._rule.check_every_s):
            await self.check(time.time())
            for channel, sender in self._senders.items():  # apart, so that a slow one holds nothing up
                if channel not in self._sending or self._sending[channel].done():
                    self._sending[channel] = asyncio.create_task(self._survive(sender.deliver_due()))
        self._last_fault = ""

    async def _survive(self, work: Awaitable[None]) -> None:
        """No fault here is a reason to stop analysing and counting. A lasting one is logged once."""
        try:
            await work
        except Exception as fault:
            if repr(fault) != self._last_fault:
                ours = isinstance(fault, AbsaError)  # another's words may quote a post
                log.error(
                    "Alerts are held up: %s", fault if ours else type(fault).__name__, exc_info=not ours
                )
            self._last_fault = repr(fault)
