"""The one function from messages to opinion records. Every command that analyses posts calls it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import compress
from operator import itemgetter
from typing import TYPE_CHECKING, Protocol

from worker.analysis.watchlist.matches import EntityMatches
from worker.analysis.watchlist.watchlist import Watchlist
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed
from worker.ingest.feeds.post import Deletion, Post, Skip, id_of_row
from worker.ingest.feeds.times import from_kafka_timestamp
from worker.records import Origin, encode, make_records, record_key
from worker.sections import InputSettings
from worker.settings import Settings

if TYPE_CHECKING:
    from absa_nn import Analyzer

STAGES = ("read", "watchlist", "model", "records")


class Message(Protocol):
    """The part of aiokafka's ConsumerRecord that the pipeline reads."""

    key: bytes | None
    value: bytes | None
    offset: int
    timestamp: int | None  # epoch milliseconds


@dataclass
class Outcome:
    """What became of a batch. An index is a message's place in the batch."""

    # (index, key, value), in input order. A value of None is a tombstone. A message gives one record, except
    # that an edit under a new id also gives tombstones for the ids that it replaces, and an API's list
    # response gives a record for each of its posts. A refused message gives none.
    records: list[tuple[int, bytes, bytes | None]] = field(default_factory=list)
    refused: list[tuple[int, str]] = field(default_factory=list)  # (index, reason), for the dead letters
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, from a small fixed set
    analysed: int = 0  # the records that are not tombstones
    without_opinion: int = 0  # of those
    # The calling thread's CPU time in each stage.
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0), compare=False)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - began


class Pipeline:
    """Immutable: to take up an edited watchlist, build another around the same analyzer."""

    def __init__(self, settings: Settings, analyzer: "Analyzer") -> None:
        for source in settings.inputs:
            analyzer.check_domain(source.domain)
        self._analyzer = analyzer
        self._limits = settings.limits
        self._watchlist = Watchlist(settings.entities, settings.aspects, settings.limits.max_entity_length)

    def process(self, source: InputSettings, partition: int | None, messages: Sequence[Message]) -> Outcome:
        """Pure. Bad input is refused in the outcome; an exception is a fault of ours.

        The partition is None for messages that did not come from Kafka: their records have no origin.
        """
        outcome, topic = Outcome(), source.topic
        # Each list below has an item for each post or deletion. One with no domain is not analysed.
        with outcome.timing("read"):
            indexes, items = self._read(source, partition, messages, outcome)
            texts = [item.text if type(item) is Post else "" for item in items]
            domains = [(item.domain or source.domain) if type(item) is Post else None for item in items]
        with outcome.timing("watchlist"):
            cast = EntityMatches(self._watchlist, items, texts, source.entity)
            dropped = self._refuse_crowded(indexes, cast, outcome)
            if source.require_entity:
                drop_without_entity(items, cast, domains, dropped, outcome)
            for place in dropped:
                domains[place] = None
        with outcome.timing("records"):
            keys = [record_key(topic, item.id) for item in items]
            values: list[bytes | None] = [None] * len(items)
            origins = [
                None if partition is None else Origin(topic, partition, messages[index].offset)
                for index in indexes
            ]

        for domain in filter(None, dict.fromkeys(domains)):
            with outcome.timing("model"):
                chosen = [each == domain for each in domains]
                found = self._analyzer.tabulate(list(compress(texts, chosen)), domain, *cast.of(chosen))
            with outcome.timing("records"):
                posts = [item for item in compress(items, chosen) if type(item) is Post]
                records = make_records(posts, compress(origins, chosen), found, domain, self._analyzer.name)
                for place, record in zip(compress(range(len(items)), chosen), records, strict=True):
                    if place in cast.owners:
                        record.leave_out(cast.owners[place])
                    values[place] = encode(record)
                outcome.analysed += len(records)
                outcome.without_opinion += sum([not record.opinions for record in records])
        rows = zip(indexes, keys, values, strict=True)
        outcome.records = [row for place, row in enumerate(rows) if place not in dropped]
        return outcome

    def _read(
        self, source: InputSettings, partition: int | None, messages: Sequence[Message], outcome: Outcome
    ) -> tuple[list[int], list[Post | Deletion]]:
        """The posts and deletions, and the index of the message that each came in."""
        read = Feed(source, self._limits).read
        domains = {None, *self._analyzer.domains}
        indexes: list[int] = []
        items: list[Post | Deletion] = []
        for index, message in enumerate(messages):
            before = len(items)
            try:
                for item in read(message.value, message.key):
                    if type(item) is Post:
                        if item.domain not in domains:
                            known = ", ".join(self._analyzer.domains)
                            raise InvalidMessage(f"unknown domain {item.domain!r}: use {known}")
                        if item.id is None:
                            item.id = _make_id(message, partition, len(items) - before)
                            item.edited = False  # nothing can have come before under this id
                        if item.created_at is None:
                            item.created_at = from_kafka_timestamp(message.timestamp)
                        elif item.created_at.microsecond:
                            item.created_at = item.created_at.replace(microsecond=0)
                        for earlier_id in item.replaces:
                            indexes.append(index)
                            items.append(Deletion(earlier_id))
                    elif type(item) is Skip:
                        outcome.skipped[item.reason] += 1
                        continue
                    indexes.append(index)
                    items.append(item)
            except InvalidMessage as refusal:
                del indexes[before:], items[before:]
                outcome.refused.append((index, str(refusal)))
        return indexes, items

    def _refuse_crowded(self, indexes: list[int], cast: EntityMatches, outcome: Outcome) -> set[int]:
        """Gives the places of all that the refused messages hold."""
        limit = self._limits.max_entities_per_post
        if not (crowded := {indexes[place] for place in cast.naming_more_than(limit)}):
            return set()
        reason = f"the text names more entities than limits.max_entities_per_post ({limit:,})"
        outcome.refused += [(index, reason) for index in crowded]
        outcome.refused.sort(key=itemgetter(0))
        return {place for place, index in enumerate(indexes) if index in crowded}


def drop_without_entity(
    items: list[Post | Deletion],
    cast: EntityMatches,
    domains: list[str | None],
    dropped: set[int],
    outcome: Outcome,
) -> None:
    """A post with no entity is not analysed. It gives a tombstone if an earlier version may have counted."""
    for place, post in enumerate(items):
        if type(post) is Post and place not in dropped and not cast.counts_for_someone(place):
            domains[place] = None
            if post.edited is False:
                dropped.add(place)
                if not post.replaces:
                    outcome.skipped["no entity"] += 1


def _make_id(message: Message, partition: int | None, place_in_message: int) -> str:
    """The place keeps identical texts apart, and the content keeps a re-created topic from reusing ids."""
    if given := id_of_row(message.key, place_in_message):
        return given
    place = f"{partition}/{message.offset}/{place_in_message}/".encode()
    return blake2b(place + (message.value or b""), digest_size=12).hexdigest()
