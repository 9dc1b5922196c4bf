"""Finding the archive's default folder again, after the address that it is named for has changed."""

import asyncio
import contextlib

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.kafka.errors import Unreachable
from worker.settings import Settings
from worker.store.archive import folder


def find_folder(settings: Settings) -> None:
    """If these settings have none, link their name to the one that has read their topic."""

    async def topic_id() -> str:
        async with open_admin(settings) as admin:
            with contextlib.suppress(Unreachable):  # it does not exist
                return (await admin.topic(settings.output_topic)).id
        return "none"

    if others := folder.under_other_names(settings):
        try:
            found = others.get(asyncio.run(topic_id()))
        except AbsaError as error:
            raise AbsaError(f"only Kafka can tell which archive is this deployment's: {error}") from None
        if found:
            with contextlib.suppress(FileExistsError):  # another process was quicker
                settings.archive_path.symlink_to(found.resolve().name)
