"""The rights to Kafka's groups and transactions, and whether their coordinators work."""

from absa_nn import AbsaError
from worker.cli.doctor.finding import Finding
from worker.kafka.admin import Admin
from worker.kafka.errors import TopicAuthorizationFailedError, Unreachable
from worker.kafka.messages import TopicPartition
from worker.kafka.producer import open_producer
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
