"""Each topic: whether it is there or can be made, our rights to it, and its settings."""

import math
from collections.abc import AsyncIterator, Iterator, Mapping

from worker.cli.doctor.finding import Finding
from worker.kafka.admin import Admin, TopicHealth
from worker.kafka.errors import TopicAuthorizationFailedError
from worker.kafka.topics import topic_configs, why_not_creatable
from worker.settings import Settings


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
