"""What an operator does with dead letters: read them, send them again, and make more to free a partition."""

import logging
from collections.abc import AsyncGenerator, Callable

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from absa_nn import AbsaError
from worker.settings import Settings
from worker.stream.clients import connected
from worker.stream.letter import Letter
from worker.stream.progress import Tally
from worker.stream.publish import open_producer, publish
from worker.stream.reading import UNREADABLE, extent, open_reader, read
from worker.stream.topics import message_limit
from worker.stream.transaction import TRANSACTION_TIMEOUT_MS, Output, Transactions

log = logging.getLogger(__name__)

SKIP_REASON = "skipped with `absa dead-letters skip`"
SKIP_ATTEMPTS = 5


async def open_letters(
    settings: Settings, wanted: Callable[[Letter], bool]
) -> AsyncGenerator[list[Letter], None]:
    """The letters that have not been sent again, oldest first. A tombstone marks one that has."""
    async with open_reader(settings) as reader:
        stretches = await extent(reader, settings.dead_letter_topic)
        resent_at = {
            message.key: message.offset
            async for messages in read(reader, stretches)
            for message in messages
            if message.value is None
        }
        async for messages in read(reader, stretches):
            letters = []
            for message in messages:
                if message.offset > resent_at.get(message.key, -1):
                    try:
                        letters.append(Letter.decode(message.value))
                    except ValueError as error:
                        log.warning("Passing over offset %d of %s: %s", message.offset, message.topic, error)
            if letters := list(filter(wanted, letters)):
                yield letters


async def resend(settings: Settings, wanted: Callable[[Letter], bool]) -> tuple[int, list[str]]:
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
        async for letters in open_letters(settings, wanted):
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
                    each.topic, each.value, each.key, each.partition, headers=list(each.headers)
                )
                for each in whole
            ]
            for delivery in deliveries:
                await delivery  # aiokafka would commit a transaction in which a message was refused
            await publish(producer, settings.dead_letter_topic, [(each.id.encode(), None) for each in whole])
            await producer.commit_transaction()
            sent += len(whole)
    return sent, gone


async def recover(reader: AIOKafkaConsumer, letter: Letter) -> Letter | None:
    """The whole of a letter that was cut down, if its input still has the message."""
    partition = TopicPartition(letter.topic, letter.partition)
    if letter.offset in (await extent(reader, letter.topic)).get(partition, ()):
        async for [message] in read(reader, {partition: range(letter.offset, letter.offset + 1)}):
            if message.timestamp == letter.timestamp:  # or the topic was made anew
                return Letter.of(partition, message, letter.reason)
    return None


async def skip(settings: Settings, partition: TopicPartition, until: int | None) -> int:
    """Dead-letter the messages from the group's offset up to `until`, as a worker would. Return how many."""
    async with connected(AIOKafkaAdminClient, settings) as admin, open_reader(settings) as reader:
        held = (await extent(reader, partition.topic)).get(partition)
        if held is None:
            raise AbsaError(f"topic {partition.topic!r} has no partition {partition.partition}")
        end = held.stop if until is None else min(until, held.stop)
        limit = await message_limit(settings, [settings.dead_letter_topic], admin)
        reader.assign([partition])
        skipped = failures = 0
        while True:
            transactions = Transactions(settings, reader, partition, limit)
            try:
                start = await transactions.open(admin)
                async for letters in as_letters(reader, partition, range(max(start, held.start), end)):
                    records, tally = (
                        [each.record(limit) for each in letters],
                        Tally(dead_letters=len(letters)),
                    )
                    await transactions.commit(Output(letters[-1].offset + 1, letters=records, tally=tally))
                    skipped, failures = skipped + len(letters), 0
                return skipped
            except errors.KafkaError:  # the worker takes the partition back each time it tries it again
                failures += 1
                if failures == SKIP_ATTEMPTS:
                    raise
            finally:
                await transactions.close()


async def as_letters(
    reader: AIOKafkaConsumer, partition: TopicPartition, offsets: range
) -> AsyncGenerator[list[Letter], None]:
    start, batch_size = offsets.start, None
    while True:
        try:
            async for messages in read(reader, {partition: range(start, offsets.stop)}, batch_size):
                yield [Letter.of(partition, message, SKIP_REASON) for message in messages]
                start = messages[-1].offset + 1
            return
        except UNREADABLE as error:
            if batch_size:  # all that can be read before it has been
                reason = f"the Kafka client cannot read it ({type(error).__name__})"
                yield [Letter(partition.topic, partition.partition, start, reason)]
                start += 1
            batch_size = 1
