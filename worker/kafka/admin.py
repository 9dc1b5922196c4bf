"""Questions to the cluster about topics and groups."""

import asyncio
import contextlib
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.group import HeartbeatRequest

from absa_nn import AbsaError
from worker.kafka.clients import REQUEST_TIMEOUT_MS, connected
from worker.kafka.errors import DENIALS, Unreachable
from worker.kafka.internals import send_request
from worker.kafka.progress import Progress
from worker.kafka.protocol import StableOffsetRequest, TopicRequest
from worker.settings import Settings

UNSTABLE_OFFSET_COMMIT = 88
RIGHT_BITS = {"Read": 3, "Write": 4}  # in Kafka's field of authorized operations
RIGHTS_NOT_TOLD = -(2**31)
NO_LEADER = -1


class Topic(NamedTuple):
    name: str
    id: str  # offsets mean nothing under another id
    partitions: int


class TopicHealth(NamedTuple):
    rights: set[str]
    partitions: int  # 0 if it does not exist, or we may not know
    leaderless: int
    replicas: int


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    async def topic(self, name: str) -> Topic:
        code, _, topic_id, _, partitions, _, _ = await self._metadata(name, with_rights=False)
        if code == errors.UnknownTopicOrPartitionError.errno:
            raise Unreachable(f"the topic {name!r} does not exist; `absa worker` creates it when it starts")
        if code:
            raise errors.for_code(code)(name)
        return Topic(name, topic_id.hex(), len(partitions))

    async def cluster_id(self) -> str:
        return str((await self.describe_cluster())["cluster_id"])

    async def topic_health(self, name: str) -> TopicHealth:
        code, _, _, _, partitions, bits, _ = await self._metadata(name, with_rights=True)
        if code == errors.TopicAuthorizationFailedError.errno:
            bits = 0
        return TopicHealth(
            rights={right for right, bit in RIGHT_BITS.items() if bits == RIGHTS_NOT_TOLD or bits >> bit & 1},
            partitions=len(partitions),
            leaderless=sum(leader == NO_LEADER for _, _, leader, *_ in partitions),
            replicas=min((len(replicas) for _, _, _, _, replicas, *_ in partitions), default=0),
        )

    async def _metadata(self, name: str, *, with_rights: bool) -> Any:
        try:
            [topic] = (await send_request(self, TopicRequest(name, with_rights))).topics
        except NotImplementedError:
            raise AbsaError("the broker is too old: absa needs Kafka 2.8 or later") from None
        return topic

    async def configs(self, topic: str) -> dict[str, str]:
        """Empty without the right DescribeConfigs, which is optional."""
        [response] = await self.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        return {name: value for *_, entries in response.resources for name, value, *_ in entries}

    async def may_join(self, group: str) -> bool:
        # To join would rebalance the workers. A non-member's heartbeat needs the same right, and is ignored.
        response = await send_request(self, HeartbeatRequest(group, -1, "doctor"))
        return bool(response.error_code != errors.GroupAuthorizationFailedError.errno)

    async def count_members(self, group: str) -> int:
        """One that has died counts until its session times out."""
        [response] = await self.describe_consumer_groups([group])
        [(code, _, _, _, _, members, *_)] = response.groups
        if code:
            raise errors.for_code(code)(group)
        return len(members)

    async def progress(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Progress]:
        # A coordinator that is loading or has moved answers with no partitions and an error that aiokafka
        # overlooks. `consumer.committed` takes that for "no offset", which would start the topic over.
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            while True:
                try:
                    committed = await self.list_consumer_group_offsets(group, partitions=list(partitions))
                except DENIALS:
                    raise
                except errors.BrokerResponseError:
                    pass
                else:
                    with contextlib.suppress(KeyError):
                        return {partition: Progress.decode(committed[partition]) for partition in partitions}
                await asyncio.sleep(0.1)

    async def has_pending_offset(self, group: str, partition: TopicPartition) -> bool:
        """It asks until the group's coordinator answers, so call it under a timeout."""
        while True:
            try:
                coordinator = await self.find_coordinator(group)
                response = await send_request(self, StableOffsetRequest(group, partition), coordinator)
                if response.error:
                    raise errors.for_code(response.error)(group)
            except DENIALS:
                raise
            except errors.BrokerResponseError:
                await asyncio.sleep(0.1)
            else:
                [(_, [(*_, code, _)], _)] = response.topics
                return bool(code == UNSTABLE_OFFSET_COMMIT)


def open_admin(settings: Settings) -> AbstractAsyncContextManager[Admin]:
    return connected(Admin, settings)
