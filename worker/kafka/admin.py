"""Questions to the cluster about topics and groups."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.api import Request
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from absa_nn import AbsaError
from worker.kafka.clients import REQUEST_TIMEOUT_MS, connected
from worker.kafka.errors import BROKER_AWAY, DENIALS, KAFKA_FAULTS, NoSuchTopic
from worker.kafka.internals import CONNECT_TIMEOUT_S, client_of
from worker.kafka.progress import Progress
from worker.kafka.protocol import StableOffsetRequest, TopicRequest
from worker.settings import Settings

Answer = TypeVar("Answer")

UNSTABLE_OFFSET_COMMIT = 88
RIGHT_BITS = {"Read": 3, "Write": 4}  # in Kafka's field of authorized operations
RIGHTS_NOT_TOLD = -(2**31)
NO_LEADER = -1
OF_TRANSACTIONS = 1  # the kind of coordinator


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
        code, _, topic_id, _, count = await self._metadata(name, in_full=False)
        if code == errors.UnknownTopicOrPartitionError.errno:
            raise NoSuchTopic(f"the topic {name!r} does not exist; `absa worker` creates it when it starts")
        if code:
            raise errors.for_code(code)(name)
        return Topic(name, topic_id.hex(), count - 1)

    async def cluster_id(self) -> str:
        return str((await self.describe_cluster())["cluster_id"])

    async def topic_health(self, name: str) -> TopicHealth:
        code, _, _, _, partitions, bits, _ = await self._metadata(name, in_full=True)
        if code == errors.TopicAuthorizationFailedError.errno:
            bits = 0
        return TopicHealth(
            rights={right for right, bit in RIGHT_BITS.items() if bits == RIGHTS_NOT_TOLD or bits >> bit & 1},
            partitions=len(partitions),
            leaderless=sum(leader == NO_LEADER for _, _, leader, *_ in partitions),
            replicas=min((len(replicas) for _, _, _, _, replicas, *_ in partitions), default=0),
        )

    async def _metadata(self, name: str, *, in_full: bool) -> Any:
        try:
            [topic] = (await self._send(TopicRequest(name, in_full))).topics
        except NotImplementedError:
            raise AbsaError("the broker is too old: absa needs Kafka 2.8 or later") from None
        return topic

    async def configs(self, topic: str) -> dict[str, str]:
        """Empty without the right DescribeConfigs, which is optional."""
        [response] = await self.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        return {name: value for *_, entries in response.resources for name, value, *_ in entries}

    async def may_join(self, group: str) -> bool:
        # To join would rebalance the workers. A non-member's heartbeat needs the same right, and is ignored.
        heartbeat = HeartbeatRequest(group, -1, "doctor")
        response = await self._ask(self._find_controller, lambda node: self._send(heartbeat, node))
        return bool(response.error_code != errors.GroupAuthorizationFailedError.errno)

    async def create(self, topic: NewTopic, *, validate_only: bool) -> tuple[int, str | None]:
        """Kafka's error code, and its words."""
        configs = list(topic.topic_configs.items())
        fields: Any = topic.name, topic.num_partitions, topic.replication_factor, [], configs
        request = CreateTopicsRequest([fields], REQUEST_TIMEOUT_MS, validate_only)
        response = await self._ask(self._find_controller, lambda node: self._send(request, node))
        [(_, code, message)] = response.topic_errors
        return code, message

    async def count_members(self, group: str) -> int:
        """One that has died counts until its session times out."""

        async def ask(coordinator: int) -> int:
            [response] = await self.describe_consumer_groups([group], coordinator)
            [(code, _, _, _, _, members, *_)] = response.groups
            if code:
                raise errors.for_code(code)(group)
            return len(members)

        return await self._ask(lambda: self.find_coordinator(group), ask)

    async def topics_read_by(self, group: str) -> set[str]:
        """Now, or for as long as Kafka keeps the group's offsets."""

        async def ask(coordinator: int) -> set[str]:
            topics = {each.topic for each in await self.list_consumer_group_offsets(group, coordinator)}
            return topics | await self._subscriptions(group, coordinator)

        return await self._ask(lambda: self.find_coordinator(group), ask)

    async def groups_reading(self, topic: str, suffix: str) -> set[str]:
        """Of those whose names end so, the ones with a member that reads it now."""

        async def ask(node: int) -> set[str]:
            with contextlib.suppress(*KAFKA_FAULTS):
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    listed = await self.list_consumer_groups([node])
                    names = [name for name, kind in listed if name.endswith(suffix) and kind == "consumer"]
                    read = await asyncio.gather(*(self._subscriptions(name, node) for name in names))
                    return {name for name, topics in zip(names, read, strict=True) if topic in topics}
            return set()

        nodes = [broker["node_id"] for broker in (await self.describe_cluster())["brokers"]]
        return set().union(*await asyncio.gather(*map(ask, nodes)))

    async def _subscriptions(self, group: str, coordinator: int) -> set[str]:
        """One group a request, since aiokafka cannot read the answer about several."""
        [response] = await self.describe_consumer_groups([group], coordinator)
        [(_, _, _, _, _, members, *_)] = response.groups
        decode = ConsumerProtocolMemberMetadata.decode
        return {topic for *_, metadata, _ in members if metadata for topic in decode(metadata).subscription}

    async def progress(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Progress]:
        async def ask(coordinator: int) -> dict[TopicPartition, Progress]:
            committed = await self.list_consumer_group_offsets(group, coordinator, list(partitions))
            # One that is loading or has moved answers with no partitions and an error that aiokafka
            # overlooks. `consumer.committed` takes that for "no offset", which would start the topic over.
            if not committed.keys() >= set(partitions):
                raise errors.NotCoordinatorError(group)
            return {partition: Progress.decode(committed[partition]) for partition in partitions}

        return await self._ask(lambda: self.find_coordinator(group), ask)

    async def with_pending_offset(
        self, group: str, partitions: Sequence[TopicPartition]
    ) -> list[TopicPartition]:
        """Those of one topic's partitions whose offset is in a transaction that is still open."""

        async def ask(coordinator: int) -> list[TopicPartition]:
            response = await self._send(StableOffsetRequest(group, partitions), coordinator)
            if response.error:
                raise errors.for_code(response.error)(group)
            [(topic, offsets, _)] = response.topics
            return [TopicPartition(topic, n) for n, *_, code, _ in offsets if code == UNSTABLE_OFFSET_COMMIT]

        return await self._ask(lambda: self.find_coordinator(group), ask)

    async def fence(self, transactional_id: str, timeout_ms: int) -> None:
        """Shut out the producer with this id, and wait until its last transaction is committed or aborted."""

        async def ask(coordinator: int) -> None:
            response = await self._send(InitProducerIdRequest(transactional_id, timeout_ms), coordinator)
            if response.error_code:
                raise errors.for_code(response.error_code)(transactional_id)

        await self._ask(lambda: self.find_coordinator(transactional_id, OF_TRANSACTIONS), ask)

    async def _send(self, request: Request, node: int | None = None) -> Any:
        client = client_of(self)
        return await client.send(client.get_random_node() if node is None else node, request)

    async def _find_controller(self) -> int:
        return int((await self._send(MetadataRequest([]))).controller_id)

    async def _ask(
        self, find: Callable[[], Awaitable[int]], ask: Callable[[int], Awaitable[Answer]]
    ) -> Answer:
        """Ask the broker that has a role, and wait while the role passes to another."""
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            while True:
                try:
                    node = await find()
                    with contextlib.suppress(*BROKER_AWAY):
                        return await ask(node)
                except DENIALS:
                    raise
                except errors.BrokerResponseError:
                    pass
                await asyncio.sleep(0.1)


def open_admin(settings: Settings) -> AbstractAsyncContextManager[Admin]:
    return connected(Admin, settings)
