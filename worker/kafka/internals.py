"""Every use of aiokafka's private names, and all that absa's own clients do differently from others.

tests/kafka/test_internals.py fails when one of the names changes, or is no longer needed.
"""

import asyncio
import contextlib
import random
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult, PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.api import Request
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequest_v1
from aiokafka.protocol.transaction import TxnOffsetCommitRequest

from worker.kafka.errors import BROKER_AWAY
from worker.kafka.fetch_protocol import QuickFetch
from worker.kafka.messages import Message
from worker.kafka.packing import RecordBatch
from worker.kafka.protocol import NO_MEMBER, Member, MemberOffsetCommit
from worker.kafka.unpacking import Unpacker, is_intact, is_plain
from worker.settings import Settings

CONNECT_TIMEOUT_S = 4
FOR_ANY_BROKER = {kind.API_KEY for kind in (MetadataRequest, FindCoordinatorRequest, DescribeConfigsRequest)}
UNPACKED_BYTES = 8_000_000  # of one fetch
LEAST_UNPACKED_BYTES = 2_000_000  # of each partition in it


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    def send(self, request: Request, expect_response: bool = True) -> Any:
        if isinstance(request, MetadataRequest):
            # A client asks for its topics again and again, and the broker would answer by re-creating one
            # that was deleted, with the wrong settings.
            topics = request.build(MetadataRequest_v1).topics
            request = MetadataRequest(topics, allow_auto_topic_creation=False)
        elif isinstance(request, FetchRequest):
            request = QuickFetch(request)
        return super().send(request, expect_response)


class Client(AIOKafkaClient):  # type: ignore[misc]
    """What a consumer, a producer or an admin client talks to the brokers through."""

    settings: Settings
    find_broker: Callable[[Settings], Awaitable[str]]
    fetch_from = 0.0  # on the monotonic clock: a fetch is not sent before
    member = NO_MEMBER  # for whom a producer commits offsets
    doubts_checksums = False  # set for good once our quick check fails. Then aiokafka's finds the batch

    async def bootstrap(self) -> None:
        self._first_broker = await self.find_broker(self.settings)
        await super().bootstrap()

    @property
    def hosts(self) -> Any:
        """aiokafka would try them in turn, and wait out its whole timeout for each that is gone."""
        return collect_hosts(self._first_broker)

    async def _get_conn(self, *arguments: Any, **options: Any) -> Any:
        if connection := await super()._get_conn(*arguments, **options):
            connection.__class__ = Connection
        return connection

    async def send(self, node_id: int, request: Request, **options: Any) -> Any:
        if request.API_KEY in FOR_ANY_BROKER:  # aiokafka draws one, and a dead one stays listed for a while
            nodes = [broker.nodeId for broker in self.cluster.brokers()]
            for node in random.sample(nodes, len(nodes)):
                with contextlib.suppress(*BROKER_AWAY, TimeoutError):
                    async with asyncio.timeout(CONNECT_TIMEOUT_S):
                        return await super().send(node, request, **options)
                self.force_metadata_update()
        if isinstance(request, TxnOffsetCommitRequest):
            request = MemberOffsetCommit(request, self.member)
        elif isinstance(request, FetchRequest) and (wait := self.fetch_from - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        response = await super().send(node_id, request, **options)
        if isinstance(request, FetchRequest):
            await self._unpack(request, response)
        return response

    async def _unpack(self, request: FetchRequest, response: Any) -> None:
        offsets = {(topic, number): at for topic, asked in request.topics for number, at, _ in asked}
        room = max(UNPACKED_BYTES // len(offsets), LEAST_UNPACKED_BYTES)
        for topic, partitions in response.topics:
            for index, (number, *fields, data) in enumerate(partitions):
                if data and not is_plain(data):
                    unpack = Unpacker.of(self.settings, topic).unpack
                    data = await asyncio.to_thread(unpack, data, offsets[topic, number], room)
                    partitions[index] = number, *fields, data
                if data and not is_intact(data):
                    self.doubts_checksums = True


class Fetched:
    """One partition's part of a fetch. It gives our Messages, at a fifth of the cost of aiokafka's."""

    def __init__(self, result: FetchResult, checks_crcs: bool) -> None:
        self.result = weakref.proxy(result)  # a cycle would keep the fetch's megabytes until a collection
        result._partition_records._records_iterator = None  # another one, which only its own end would break
        self.unread = chain.from_iterable(readable_batches(result._partition_records, checks_crcs))

    def getall(self, max_records: int | None = None) -> list[Message]:
        result: FetchResult = self.result
        topic, number = partition = result._topic_partition
        if not (result.has_more() and result.check_assignment(partition)):
            return []
        records, result._partition_records = result._partition_records, None  # so an error is fetched anew
        messages = [
            Message(topic, number, each.offset, each.timestamp, each.key, each.value, tuple(each.headers))
            for each in islice(self.unread, max_records)
        ]
        if len(messages) == max_records:
            records.next_fetch_offset, result._partition_records = messages[-1].offset + 1, records
        result._assignment.state_value(partition).consumed_to(records.next_fetch_offset)
        return messages


def readable_batches(records: PartitionRecords, checks_crcs: bool) -> Iterator[Iterable[Any]]:
    """Without markers, aborted transactions, and what lies before the offset that was asked for."""
    start, aborted = records.next_fetch_offset, records._aborted_producers
    while (batch := records._records.next_batch()) is not None:
        if checks_crcs and not batch.validate_crc():
            raise errors.CorruptRecordException
        if records._isolation_level == READ_COMMITTED and batch.producer_id is not None:
            records._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch and records._contains_abort_marker(batch):
                aborted.discard(batch.producer_id)
        if not (batch.is_control_batch or (batch.producer_id in aborted and batch.is_transactional)):
            is_past_start = records.next_fetch_offset > start
            yield batch if is_past_start else dropwhile(lambda each: each.offset < start, batch)
        records.next_fetch_offset = batch.next_offset


class FetchedByPartition(dict[TopicPartition, Any]):
    def __init__(self, client: Client) -> None:
        self.client = client

    def __setitem__(self, partition: TopicPartition, result: Any) -> None:
        if type(result) is FetchResult:  # aiokafka takes any other class for an error
            result.getall = Fetched(result, self.client.doubts_checksums).getall
        super().__setitem__(partition, result)


def fetch_messages(consumer: AIOKafkaConsumer) -> None:
    """After its start, and before it has partitions: make `getmany` give our Messages."""
    consumer._fetcher._records = FetchedByPartition(client_of(consumer))


async def stop_fetching(consumer: AIOKafkaConsumer) -> None:
    """Just after an assignment, aiokafka's task swallows a stop's one cancellation, and fetches for ever."""
    while consumer._fetcher and consumer._fetcher._fetch_task.cancel():  # noqa: ASYNC110
        await asyncio.sleep(0)


def member_of(consumer: AIOKafkaConsumer) -> Member:
    return Member(consumer._coordinator.generation, consumer._coordinator.member_id)


def client_of(owner: Any) -> Client:
    """Of a consumer, a producer or an admin client."""
    client: Client = owner.client if isinstance(owner, AIOKafkaProducer) else owner._client
    return client


def adopt(owner: Any, settings: Settings, find_broker: Callable[[Settings], Awaitable[str]]) -> None:
    """Before its start. It makes its own AIOKafkaClient, and takes no other class."""
    client = client_of(owner)
    client.__class__ = Client
    client.settings, client.find_broker = settings, find_broker


class Packed(BatchBuilder):  # type: ignore[misc]
    """A finished batch, for `send_batch`."""

    def __init__(self, batch: RecordBatch, timestamp: int, producer: AIOKafkaProducer) -> None:
        self.batch, self.timestamp, self.state = batch, timestamp, (-1, -1, -1)
        self.is_transactional = bool(producer._txn_manager and producer._txn_manager.transactional_id)
        self._relative_offset, self._closed = batch.count, True

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self.state = producer_id, epoch, sequence

    def _build(self) -> bytes:
        return self.batch.encode(self.timestamp, self.state, self.is_transactional)


def add_to_transaction(producer: AIOKafkaProducer, partition: TopicPartition) -> None:
    """If one is open. The public way is to write to the partition."""
    if producer._txn_manager and producer._txn_manager.is_in_transaction():
        producer._txn_manager.maybe_add_partition_to_txn(partition)


def drop_unsent(producer: AIOKafkaProducer) -> None:
    """With the broker away, a producer that is stopped would retry for ever, and write long afterwards."""
    accumulator = producer._message_accumulator
    accumulator._pending_batches = _TolerantSet(accumulator._pending_batches)
    accumulator.fail_all(errors.ProducerClosed())


class _TolerantSet(set[Any]):
    """aiokafka removes a batch twice from those under way, if it is failed between two tries."""

    def remove(self, batch: Any) -> None:
        self.discard(batch)
