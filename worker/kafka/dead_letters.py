"""Dead letters: messages that gave no record. An operator lists them, re-sends them, and makes more."""

import logging
from collections.abc import AsyncGenerator, Callable

import msgspec
import orjson
from aiokafka import errors
from msgspec.structs import replace

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.kafka.errors import UNREADABLE
from worker.kafka.messages import CUT_HEADER, FRAMING_BYTES, KeyValue, Message, TopicPartition, split
from worker.kafka.producer import open_producer
from worker.kafka.progress import Tally
from worker.kafka.reader import TopicReader, open_reader
from worker.kafka.topics import message_limit
from worker.kafka.transactions import TRANSACTION_TIMEOUT_MS, Output, TransactionalWriter
from worker.kafka.unpacking import KEPT_BYTES
from worker.records import Origin
from worker.settings import Settings
from worker.versions import FIRST_SENT_HEADER

log = logging.getLogger(__name__)

VERSION = 1
MAX_REASON_CHARS = 500
SKIP_REASON = "skipped with `absa dead-letters skip`"
SKIP_ATTEMPTS = 5
SKIP_BYTES = 1_000_000  # of one commit


class DeadLetter(msgspec.Struct, frozen=True, kw_only=True):
    """Stored as JSON, with its bytes in base64."""

    version: int = VERSION
    origin: Origin
    reason: str
    timestamp: int | None = None
    key: bytes | None = None
    value: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    size: int = 0  # of the whole value
    truncated: bool = False

    @classmethod
    def of(cls, message: Message, reason: str) -> "DeadLetter":
        letter = cls(
            origin=Origin(message.topic, message.partition, message.offset),
            # It may quote a lone surrogate.
            reason=reason[:MAX_REASON_CHARS].encode(errors="backslashreplace").decode(),
            timestamp=message.timestamp,
            key=message.key,
            value=message.value,
            headers=tuple(message.headers),
            size=len(message.value or b""),
        )
        if (size := dict(letter.headers).get(CUT_HEADER)) and size.isdigit() and len(size) < 19:
            return replace(letter.shortened(), size=int(size))
        return letter

    def shortened(self) -> "DeadLetter":
        return replace(
            self, key=None, value=self.value and self.value[:KEPT_BYTES], headers=(), truncated=True
        )

    @property
    def id(self) -> str:
        return f"{self.origin.topic}/{self.origin.partition}/{self.origin.offset}"

    def as_message(self, message_limit: int) -> KeyValue:
        """As a message that the broker will take: cut down to the start of the value, if need be."""
        key, value = self.id.encode(), self.encode()
        if len(key) + len(value) + FRAMING_BYTES > message_limit:
            value = self.shortened().encode()
        return key, value

    def resent_headers(self) -> list[tuple[str, bytes | None]]:
        """They say when it was first sent, so that it undoes no later edit or deletion."""
        if self.timestamp is None or FIRST_SENT_HEADER in dict(self.headers):
            return list(self.headers)
        return [*self.headers, (FIRST_SENT_HEADER, b"%d %d" % (self.timestamp, self.origin.offset))]

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, value: bytes) -> "DeadLetter":
        """Raise ValueError if it is not a dead letter of ours."""
        try:
            fields = orjson.loads(value)
            if fields["version"] != VERSION:
                raise ValueError(f"its version is {fields['version']!r}")
            return msgspec.convert({name: fields[name] for name in cls.__struct_fields__}, cls)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise ValueError("it lacks a dead letter's fields") from error


async def pending_letters(
    settings: Settings, wanted: Callable[[DeadLetter], bool]
) -> AsyncGenerator[list[DeadLetter], None]:
    """The letters that have not been sent again, oldest first. A tombstone marks one that has."""
    async with open_reader(settings) as reader:
        bounds = await reader.topic_bounds(settings.dead_letter_topic)
        resent_at = {
            message.key: message.offset
            async for messages in reader.read(bounds)
            for message in messages
            if message.value is None
        }
        async for messages in reader.read(bounds):
            letters = []
            for message in messages:
                if message.offset > resent_at.get(message.key, -1):
                    try:
                        letters.append(DeadLetter.decode(message.value or b""))
                    except ValueError as error:
                        log.warning("Passing over offset %d of %s: %s", message.offset, message.topic, error)
            if letters := list(filter(wanted, letters)):
                yield letters


async def resend(settings: Settings, wanted: Callable[[DeadLetter], bool]) -> tuple[int, list[str]]:
    """Put the letters' messages back on their inputs, once. Return how many, and the ids of those gone."""
    sent, gone = 0, []
    producing = open_producer(
        settings,
        transactional_id=f"{settings.group}/resend",
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=16_384,
        max_request_size=2**30,  # the input took each of them once
        compression_type="gzip",  # but perhaps only compressed
    )
    async with producing as producer, open_reader(settings) as reader:
        async for letters in pending_letters(settings, wanted):
            await producer.begin_transaction()
            ids, deliveries = [], []
            for letter in letters:  # one at a time, since those that were cut down may be large
                whole = await recover(reader, letter) if letter.truncated else letter
                if whole and not whole.truncated and (whole.key, whole.value) != (None, None):
                    where, headers = whole.origin, whole.resent_headers()
                    sending = producer.send(
                        where.topic, whole.value, whole.key, where.partition, None, headers
                    )
                    deliveries.append(await sending)
                    ids.append(letter.id)
                else:
                    gone.append(letter.id)
            for delivery in deliveries:
                await delivery  # aiokafka would commit a transaction in which a message was refused
            await producer.publish(settings.dead_letter_topic, [(each.encode(), None) for each in ids])
            await producer.commit_transaction()
            sent += len(ids)
    return sent, gone


async def recover(reader: TopicReader, letter: DeadLetter) -> DeadLetter | None:
    """The whole of a letter that was cut down, if its input still has the message."""
    partition, offset = TopicPartition(letter.origin.topic, letter.origin.partition), letter.origin.offset
    if offset in (await reader.topic_bounds(partition.topic)).get(partition, ()):
        async for [message] in reader.read({partition: range(offset, offset + 1)}):
            if message.timestamp == letter.timestamp:  # or the topic was made anew
                return DeadLetter.of(message, letter.reason)
    return None


async def skip(settings: Settings, partition: TopicPartition, until: int | None) -> int:
    """Dead-letter the messages from the group's offset up to `until`, as a worker would. Return how many."""
    async with open_admin(settings) as admin, open_reader(settings) as reader:
        held = (await reader.topic_bounds(partition.topic)).get(partition)
        if held is None:
            raise AbsaError(f"topic {partition.topic!r} has no partition {partition.partition}")
        end = held.stop if until is None else min(until, held.stop)
        limit = await message_limit(settings, [settings.dead_letter_topic], admin)
        skipped = failures = 0
        while True:
            writer = TransactionalWriter(settings, reader, [partition], limit)
            try:
                await writer.open(admin)
                start = writer.progress[partition].offset or 0
                async for letters in as_letters(reader, partition, range(max(start, held.start), end)):
                    messages = [each.as_message(limit) for each in letters]
                    output = Output(dead_letters=messages, tally=Tally(dead_letters=len(letters)))
                    await writer.commit({partition: (output, letters[-1].origin.offset + 1)})
                    skipped, failures = skipped + len(letters), 0
                return skipped
            except errors.KafkaError:  # a worker that we have fenced takes its partitions back
                failures += 1
                if failures == SKIP_ATTEMPTS:
                    raise
            finally:
                await writer.close()


async def as_letters(
    reader: TopicReader, partition: TopicPartition, offsets: range
) -> AsyncGenerator[list[DeadLetter], None]:
    start, batch_size = offsets.start, None
    while True:
        try:
            async for messages in reader.read({partition: range(start, offsets.stop)}, batch_size):
                for run, _ in split(messages, len(messages), SKIP_BYTES):
                    yield [DeadLetter.of(message, SKIP_REASON) for message in run]
                start = messages[-1].offset + 1
            return
        except UNREADABLE as error:
            if batch_size:  # all that can be read before it has been
                reason = f"the Kafka client cannot read it ({type(error).__name__})"
                yield [DeadLetter(origin=Origin(partition.topic, partition.partition, start), reason=reason)]
                start += 1
            batch_size = 1
