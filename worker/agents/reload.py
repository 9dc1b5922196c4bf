"""The reload timer: takes up an edited watchlist while the worker runs."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from absa_nn import AbsaError
from worker import metrics
from worker.settings import Settings, load_settings

log = logging.getLogger(__name__)

RELOAD_EVERY_S = 1
LIVE = ("entities", "aspects")


class WatchlistReloader:
    def __init__(self, path: Path, settings: Settings, apply: Callable[[Settings], None]) -> None:
        """Each good edit goes to `apply`, on another thread. If that raises, the old watchlist stays."""
        self._path = path
        self._settings = settings
        self._apply = apply
        self._seen: bytes | None = None
        self._handled: bytes | None = None

    async def follow(self) -> None:
        while True:
            await self.tick()
            await asyncio.sleep(RELOAD_EVERY_S)

    async def tick(self) -> None:
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or self._seen == self._handled:  # while it changes, it may be half written
            return
        self._handled = self._seen
        try:
            edited = await asyncio.to_thread(load_settings, self._path)
            if self._read() == self._seen:
                await asyncio.to_thread(self._take_up, edited)
                metrics.WATCHLIST_BROKEN.set(0)
            else:
                self._handled = None
        except AbsaError as error:
            metrics.WATCHLIST_BROKEN.set(1)
            log.error("Keeping the old watchlist, since the edit is broken: %s", error)
        except Exception:
            metrics.WATCHLIST_BROKEN.set(1)
            log.exception("Keeping the old watchlist, since taking up the edit failed")

    def _read(self) -> bytes:
        # By content and through the path, since Kubernetes swaps a symlink and editors replace the file.
        try:
            return self._path.read_bytes()
        except OSError as error:
            return str(error).encode()  # stands for the content, so that it is reported once

    def _take_up(self, edited: Settings) -> None:
        current = self._settings
        changed = [name for name in Settings.model_fields if getattr(edited, name) != getattr(current, name)]
        if any(name in LIVE for name in changed):
            updated = current.model_copy(update={name: getattr(edited, name) for name in LIVE})
            self._apply(updated)
            self._settings = updated
            log.info(
                "Took up the edited watchlist: %d entities, %d aspects",
                len(edited.entities),
                len(edited.aspects),
            )
        if others := [name for name in changed if name not in LIVE]:
            log.warning("The edit of %s takes effect only after a restart", ", ".join(others))
