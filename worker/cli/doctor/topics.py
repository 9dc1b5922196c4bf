"""Each topic: whether it is there or can be made, our rights to it, and its settings."""

import math
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from absa_nn import AbsaError
from worker.aggregate.topic import TopicRequest
from worker.cli.doctor.finding import Finding
from worker.settings import Settings
from worker.stream.topics import new_topic, topic_configs

RIGHT_BITS = {"Read": 3, "Write": 4}  # in Kafka's field of authorized operations
RIGHTS_NOT_TOLD = -(2**31)
NO_LEADER = -1


class Seen(NamedTuple):
    exists: bool
    rights: set[str]
    partitions: int
    leaderless: int
    replicas: int


def needed_rights(settings: Settings) -> dict[str, list[str]]:
    needed = {source.topic: ["Read"] for source in settings.inputs}
    needed |= {topic: ["Read", "Write"] for topic in (settings.output_topic, settings.dead_letter_topic)}
    if settings.alerts.enabled:
        needed[settings.alerts.topic] = ["Write"]
    return needed


async def check_topics(
    settings: Settings, admin: AIOKafkaAdminClient, brokers: int
) -> tuple[set[str], list[Finding]]:
    """The topics that can be read now, and what was found."""
    readable, findings = set(), []
    for topic, needed in needed_rights(settings).items():
        seen = await look_at(admin, topic)
        if seen.exists and "Read" in seen.rights and not seen.leaderless:
            readable.add(topic)
        faults = [fault async for fault in faults_of(settings, admin, topic, seen, needed)]
        warnings: list[str] = []
        if topic == settings.output_topic:
            partitions = seen.partitions or settings.kafka.partitions
            if partitions % settings.store.shards:
                faults.append(f"make its partitions ({partitions}) a multiple of store.shards")
            warnings += doubts_about_output(settings, await configs_of(admin, topic) if seen.exists else {})
        if seen.replicas == 1 < brokers:
            warnings.append("it has one replica, and would be lost with a broker: add more")

        subject = f"topic {topic}"
        findings += [Finding("fault", subject, fault) for fault in faults]
        findings += [Finding("warning", subject, warning) for warning in warnings]
        if not faults and not warnings:
            shape = f"partitions: {seen.partitions}; replicas: {seen.replicas}"
            findings.append(Finding("ok", subject, shape if seen.exists else "a worker will create it"))
    return readable, findings


async def look_at(admin: AIOKafkaAdminClient, topic: str) -> Seen:
    try:
        response = await admin._send_request(TopicRequest(topic, with_rights=True))
    except NotImplementedError:
        raise AbsaError("the broker is too old: absa needs Kafka 2.8 or later") from None
    [(code, _, _, _, partitions, bits, _)] = response.topics
    if code == errors.TopicAuthorizationFailedError.errno:
        bits = 0
    return Seen(
        exists=bool(partitions),
        rights={right for right, bit in RIGHT_BITS.items() if bits == RIGHTS_NOT_TOLD or bits >> bit & 1},
        partitions=len(partitions),
        leaderless=sum(leader == NO_LEADER for _, _, leader, *_ in partitions),
        replicas=min((len(replicas) for _, _, _, _, replicas, *_ in partitions), default=0),
    )


async def faults_of(
    settings: Settings, admin: AIOKafkaAdminClient, topic: str, seen: Seen, needed: list[str]
) -> AsyncIterator[str]:
    if missing := [right for right in needed if right not in seen.rights]:
        yield f"grant {' and '.join(missing)} on it"
    if seen.leaderless:
        yield f"{seen.leaderless} of its partitions have no leader: bring their brokers back"
    if seen.rights and not seen.exists:  # with no right at all, Kafka does not say whether it exists
        response = await admin.create_topics([new_topic(settings, topic)], validate_only=True)
        [(_, code, message)] = response.topic_errors
        if code == errors.TopicAuthorizationFailedError.errno:
            yield "it does not exist: create it as docs/worker.md says, or grant Create on it"
        elif code not in (errors.NoError.errno, errors.TopicAlreadyExistsError.errno):
            cause = (message or errors.for_code(code).__name__).rstrip(".")
            yield f"it cannot be created: {cause}; check kafka.partitions and kafka.replication_factor"


async def configs_of(admin: AIOKafkaAdminClient, topic: str) -> dict[str, str]:
    """Empty without the right DescribeConfigs, which is optional."""
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    return {name: value for *_, entries in response.resources for name, value, *_ in entries}


def doubts_about_output(settings: Settings, configs: Mapping[str, str]) -> Iterator[str]:
    """For an opinions topic that absa did not create."""
    if not configs:
        return

    def duration(name: str) -> float:
        milliseconds = int(configs.get(name, -1))
        return milliseconds if milliseconds >= 0 else math.inf

    wanted = topic_configs(settings, settings.output_topic)
    if "compact" not in configs["cleanup.policy"]:
        listed = " ".join(f"{name}={value}" for name, value in wanted.items())
        yield f"it is not compacted, so deleted text stays in it: set {listed}"
        return
    if duration("delete.retention.ms") < duration("retention.ms"):
        yield (
            "a tombstone may go before Redis has counted it: raise delete.retention.ms to its retention.ms"
        )
    if duration("max.compaction.lag.ms") > duration("retention.ms"):
        lag = wanted["max.compaction.lag.ms"]
        yield f"with light traffic, deleted text stays in it: set max.compaction.lag.ms={lag}"
