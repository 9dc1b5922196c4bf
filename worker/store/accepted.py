"""The losses of input that an operator has accepted. Kafka holds the losses themselves, and for good."""

from collections.abc import Sequence

from worker.store.generations import Store
from worker.store.layout import root_key


def key_of(store: Store) -> str:
    return f"{root_key(store.settings.prefix, 0)}:accepted"


async def unaccepted(store: Store, losses: Sequence[str]) -> list[str]:
    accepted = await store.redis.call("HKEYS", key_of(store)) if losses else ()
    return [loss for loss in losses if loss not in accepted]


async def accept_losses(store: Store, losses: Sequence[str]) -> list[str]:
    """Returns those that are new."""
    return [loss for loss in losses if await store.redis.call("HSETNX", key_of(store), loss, "")]
