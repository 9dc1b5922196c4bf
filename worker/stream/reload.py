"""Taking up an edited watchlist while the worker runs."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from absa_nn import AbsaError
from worker import metrics
from worker.settings import Settings, load_settings

log = logging.getLogger(__name__)

POLL_S = 1
LIVE = ("entities", "aspects")


async def follow_edits(path: Path, settings: Settings, apply: Callable[[Settings], None]) -> None:
    """Call `apply`, on another thread, with each good edit. If it raises, the old watchlist stays."""
    # By content and through the path, since Kubernetes swaps a symlink and editors replace the file.
    seen: bytes | None = None
    handled: bytes | None = None
    while True:
        await asyncio.sleep(POLL_S)
        previous, seen = seen, read(path)
        if seen != previous or seen == handled:  # a file that is still changing may be half written
            continue
        handled = seen
        try:
            edited = await asyncio.to_thread(load_settings, path)
            if read(path) == seen:
                settings = await asyncio.to_thread(take_up, edited, settings, apply)
                metrics.WATCHLIST_BROKEN.set(0)
            else:
                handled = None
        except AbsaError as error:
            metrics.WATCHLIST_BROKEN.set(1)
            log.error("Keeping the old watchlist, since the edit is broken: %s", error)
        except Exception:
            metrics.WATCHLIST_BROKEN.set(1)
            log.exception("Keeping the old watchlist, since taking up the edit failed")


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError as error:
        return str(error).encode()  # stands for the content, so that it is reported once


def take_up(edited: Settings, current: Settings, apply: Callable[[Settings], None]) -> Settings:
    changed = [name for name in Settings.model_fields if getattr(edited, name) != getattr(current, name)]
    if any(name in LIVE for name in changed):
        current = current.model_copy(update={name: getattr(edited, name) for name in LIVE})
        apply(current)
        log.info(
            "Took up the edited watchlist: %d entities, %d aspects",
            len(current.entities),
            len(current.aspects),
        )
    if others := [name for name in changed if name not in LIVE]:
        log.warning("The edit of %s takes effect only after a restart", ", ".join(others))
    return current
