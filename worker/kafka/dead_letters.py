"""What an operator does with dead letters: read them, send them again, and make more to free a partition."""

import logging
from collections.abc import AsyncGenerator, Callable

from aiokafka import errors

from absa_nn import AbsaError
from worker.kafka.admin import open_admin
from worker.kafka.dead_letter import DeadLetter
from worker.kafka.errors import UNREADABLE
from worker.kafka.messages import TopicPartition
from worker.kafka.producer import open_producer
from worker.kafka.progress import Tally
from worker.kafka.reader import TopicReader, open_reader
from worker.kafka.topics import message_limit
from worker.kafka.transactions import TRANSACTION_TIMEOUT_MS, Output, Transactions
from worker.records import Origin
from worker.settings import Settings

log = logging.getLogger(__name__)

SKIP_REASON = "skipped with `absa dead-letters skip`"
SKIP_ATTEMPTS = 5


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
                        letters.append(DeadLetter.decode(message.value))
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
    )
    async with producing as producer, open_reader(settings) as reader:
        async for letters in pending_letters(settings, wanted):
            whole = []
            for letter in letters:
                original = await recover(reader, letter) if letter.truncated else letter
                if original and (original.key, original.value) != (None, None):
                    whole.append(original)
                else:
                    gone.append(letter.id)
            await producer.begin_transaction()
            deliveries = [
                await producer.send(
                    each.origin.topic, each.value, each.key, each.origin.partition, headers=list(each.headers)
                )
                for each in whole
            ]
            for delivery in deliveries:
                await delivery  # aiokafka would commit a transaction in which a message was refused
            await producer.publish(settings.dead_letter_topic, [(each.id.encode(), None) for each in whole])
            await producer.commit_transaction()
            sent += len(whole)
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
            transactions = Transactions(settings, reader, partition, limit)
            try:
                start = await transactions.open(admin)
                async for letters in as_letters(reader, partition, range(max(start, held.start), end)):
                    messages = [each.as_message(limit) for each in letters]
                    output = Output(dead_letters=messages, tally=Tally(dead_letters=len(letters)))
                    await transactions.commit(output, letters[-1].origin.offset + 1)
                    skipped, failures = skipped + len(letters), 0
                return skipped
            except errors.KafkaError:  # the worker takes the partition back each time it tries it again
                failures += 1
                if failures == SKIP_ATTEMPTS:
                    raise
            finally:
                await transactions.close()


async def as_letters(
    reader: TopicReader, partition: TopicPartition, offsets: range
) -> AsyncGenerator[list[DeadLetter], None]:
    start, batch_size = offsets.start, None
    while True:
        try:
            async for messages in reader.read({partition: range(start, offsets.stop)}, batch_size):
                yield [DeadLetter.of(message, SKIP_REASON) for message in messages]
                start = messages[-1].offset + 1
            return
        except UNREADABLE as error:
            if batch_size:  # all that can be read before it has been
                reason = f"the Kafka client cannot read it ({type(error).__name__})"
                yield [DeadLetter(origin=Origin(partition.topic, partition.partition, start), reason=reason)]
                start += 1
            batch_size = 1
