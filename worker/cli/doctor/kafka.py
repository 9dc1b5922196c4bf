"""The rights to Kafka's groups and transactions, and whether their coordinators work."""

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.group import HeartbeatRequest

from absa_nn import AbsaError
from worker.cli.doctor.finding import Finding
from worker.settings import Settings
from worker.stream.clients import Unreachable, connected
from worker.stream.progress import read_progress
from worker.stream.transaction import TRANSACTION_TIMEOUT_MS


async def check_groups(settings: Settings, admin: AIOKafkaAdminClient) -> Finding:
    groups = [settings.group, settings.aggregate_group]
    if denied := [group for group in groups if not await may_join(admin, group)]:
        return Finding("fault", "groups", f"grant Read on these groups: {', '.join(denied)}")
    try:
        await read_progress(admin, settings.group, [TopicPartition(settings.inputs[0].topic, 0)])
    except errors.TopicAuthorizationFailedError:
        pass  # the coordinator has answered, and the topic's own check tells of this
    except TimeoutError:
        advice = "with fewer than three brokers, lower their offsets.topic.replication.factor"
        return Finding("fault", "groups", f"Kafka has no coordinator for them: {advice}")
    return Finding("ok", "groups", f"may join {' and '.join(groups)}")


async def may_join(admin: AIOKafkaAdminClient, group: str) -> bool:
    # To join would rebalance the workers. A stranger's heartbeat needs the same right, and is turned away.
    response = await admin._send_request(HeartbeatRequest(group, -1, "doctor"))
    return bool(response.error_code != errors.GroupAuthorizationFailedError.errno)


async def check_transactions(settings: Settings) -> Finding:
    prefix = f"{settings.group}/"
    # A worker's id ends in a topic and a partition, so this one shuts none of them out.
    options = {"transactional_id": f"{prefix}doctor", "transaction_timeout_ms": TRANSACTION_TIMEOUT_MS}
    try:
        async with connected(AIOKafkaProducer, settings, **options):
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
