"""Refuses a second deployment in the first one's group: they would share the posts out between them."""

import contextlib

from aiokafka import errors

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.settings import Settings


async def check_group_is_ours(settings: Settings) -> None:
    """The aggregate group shows whose the group is, by the opinions topic that it reads."""
    async with open_admin(settings) as admin:
        with contextlib.suppress(errors.BrokerResponseError):  # joining the group will report it
            outputs = await admin.topics_read_by(settings.aggregate_group)
            if not outputs or settings.output_topic in outputs:
                return
            if shared := await admin.topics_read_by(settings.group) & {
                each.topic for each in settings.inputs
            }:
                raise AbsaError(
                    f"the group {settings.group!r} analyses {min(shared)!r} into {min(outputs)!r}, and would "
                    f"lose the posts that went to {settings.output_topic!r}: "
                    "give this one its own `group`"
                )
