"""Kafka: our rights to its groups, transactions and topics, and whether each is fit for a worker."""

import math
from collections.abc import AsyncIterator, Iterator, Mapping

from absa_nn import AbsaError
from worker.cli.doctor import Finding
from worker.kafka.admin import Admin, TopicHealth
from worker.kafka.errors import TopicAuthorizationFailedError, Unreachable
from worker.kafka.messages import TopicPartition
from worker.kafka.producer import open_producer
from worker.kafka.topics import topic_configs, why_not_creatable
from worker.kafka.transactions import TRANSACTION_TIMEOUT_MS
from worker.settings import Settings


async def check_groups(settings: Settings, admin: Admin) -> Finding:
    groups = [settings.group, settings.aggregate_group]
    if denied := [group for group in groups if not await admin.may_join(group)]:
        return Finding("fault", "groups", f"grant Read on these groups: {', '.join(denied)}")
    try:
        await admin.progress(settings.group, [TopicPartition(settings.inputs[0].topic, 0)])
    except TopicAuthorizationFailedError:
        pass  # the coordinator has answered, and the topic's own check tells of this
    except TimeoutError:
        advice = "with fewer than three brokers, lower their offsets.topic.replication.factor"
        return Finding("fault", "groups", f"Kafka has no coordinator for them: {advice}")
    return Finding("ok", "groups", f"may join {' and '.join(groups)}")


async def check_transactions(settings: Settings) -> Finding:
    prefix = f"{settings.group}/"
    # A worker's id ends in a topic and a partition, so this one shuts none of them out.
    options = {"transactional_id": f"{prefix}doctor", "transaction_timeout_ms": TRANSACTION_TIMEOUT_MS}
    try:
        async with open_producer(settings, **options):
            return Finding("ok", "transactions", f"may use the ids that start with {prefix}")
    except Unreachable as error:
        advice = (
            "with fewer than three brokers, lower their transaction.state.log.replication.factor and "
            f"transaction.state.log.min.isr; transaction.max.timeout.ms must allow {TRANSACTION_TIMEOUT_MS}"
        )
        return Finding("fault", "transactions", f"none can be started ({error}): {advice}")
    except AbsaError:
        advice = f"grant Write on the transactional ids that start with {prefix}"
        return Finding("fault", "transactions", advice)


def needed_rights(settings: Settings) -> dict[str, list[str]]:
    needed = {source.topic: ["Read"] for source in settings.inputs}
    needed |= {topic: ["Read", "Write"] for topic in (settings.output_topic, settings.dead_letter_topic)}
    if settings.alerts.enabled:
        needed[settings.alerts.topic] = ["Write"]
    return needed


async def check_topics(settings: Settings, admin: Admin, brokers: int) -> tuple[set[str], list[Finding]]:
    """The topics that can be read now, and what was found."""
    readable, findings = set(), []
    for topic, needed in needed_rights(settings).items():
        health = await admin.topic_health(topic)
        if health.partitions and "Read" in health.rights and not health.leaderless:
            readable.add(topic)
        faults = [fault async for fault in faults_of(settings, admin, topic, health, needed)]
        warnings: list[str] = []
        if topic == settings.output_topic:
            partitions = health.partitions or settings.kafka.partitions
            if partitions % settings.store.shards:
                faults.append(f"make its partitions ({partitions}) a multiple of store.shards")
            warnings += warnings_about_output(
                settings, await admin.configs(topic) if health.partitions else {}
            )
        if health.replicas == 1 < brokers:
            warnings.append("it has one replica, and would be lost with a broker: add more")

        subject = f"topic {topic}"
        findings += [Finding("fault", subject, fault) for fault in faults]
        findings += [Finding("warning", subject, warning) for warning in warnings]
        if not faults and not warnings:
            shape = f"partitions: {health.partitions}; replicas: {health.replicas}"
            findings.append(Finding("ok", subject, shape if health.partitions else "a worker will create it"))
    if "Read" not in (await admin.topic_health(settings.overrides_topic)).rights:
        advice = "grant Read on it, or a forgotten post that a feed repeats is published again for a while"
        findings.append(Finding("warning", f"topic {settings.overrides_topic}", advice))
    return readable, findings


async def faults_of(
    settings: Settings, admin: Admin, topic: str, health: TopicHealth, needed: list[str]
) -> AsyncIterator[str]:
    if missing := [right for right in needed if right not in health.rights]:
        yield f"grant {' and '.join(missing)} on it"
    if health.leaderless:
        yield f"{health.leaderless} of its partitions have no leader: bring their brokers back"
    if health.rights and not health.partitions:  # with no right at all, Kafka does not say whether it exists
        try:
            if cause := await why_not_creatable(settings, admin, topic):
                advice = "check kafka.partitions and kafka.replication_factor"
                yield f"it cannot be created: {cause.rstrip('.')}; {advice}"
        except TopicAuthorizationFailedError:
            yield "it does not exist: create it as docs/worker.md says, or grant Create on it"


def warnings_about_output(settings: Settings, configs: Mapping[str, str]) -> Iterator[str]:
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
