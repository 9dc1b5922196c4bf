"""The one function from messages to opinion records. Every command that analyses posts calls it."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain, compress, repeat
from typing import TYPE_CHECKING

from absa_nn.results import GENERAL
from worker.analysis.records import make_records, post_of
from worker.analysis.stamps import Message, first_sent, make_stamp
from worker.analysis.watchlist.watchlist import EntityMatches, Watchlist
from worker.corrections import Corrections, correct
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed
from worker.ingest.feeds.post import Deletion, Post, Skip, id_of_row
from worker.ingest.feeds.registry import registry_of
from worker.ingest.feeds.times import from_kafka_timestamp
from worker.records import Origin, Record, encode, record_key
from worker.sections import InputSettings
from worker.settings import Settings
from worker.versions import STAMP_HEADER, Headers, Stamp, encode_stamp

if TYPE_CHECKING:
    from absa_nn import Analyzer

STAGES = ("read", "watchlist", "model", "records")


@dataclass
class Outcome:
    """The result of a batch. Each index is that of a message in the batch."""

    # (index, key, value), in input order. A value of None is a tombstone. A message gives one record, except
    # that an edit under a new id also gives tombstones for the ids that it replaces, and an API's list
    # response gives a record for each of its posts. A refused message gives none.
    records: list[tuple[int, bytes, bytes | None]] = field(default_factory=list)
    stamps: list[Stamp] = field(default_factory=list)  # of each record, if they are from Kafka
    refused: list[tuple[int, str]] = field(default_factory=list)  # (index, reason), for the dead letters
    skips: list[tuple[int, str]] = field(default_factory=list)  # likewise, with a few fixed reasons
    analysed: int = 0  # the records that are not tombstones
    without_opinion: int = 0  # of those
    unread: int = 0  # of those again
    # The calling thread's CPU time in each stage.
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0), compare=False)

    @property
    def skipped(self) -> Counter[str]:
        return Counter(reason for _, reason in self.skips)

    def part(self, start: int, end: int) -> "Outcome":
        """What came of these messages, as if they were the batch. The counts of work stay with the whole."""
        first, last = (bisect_left(self.records, (index,)) for index in (start, end))
        refused, skips = (
            [(index - start, reason) for index, reason in each if start <= index < end]
            for each in (self.refused, self.skips)
        )
        records = [(index - start, key, value) for index, key, value in self.records[first:last]]
        return Outcome(records, self.stamps[first:last], refused, skips)

    def as_messages(self) -> list[tuple[bytes, bytes | None, Headers]]:
        return [
            (key, value, [(STAMP_HEADER, stamp)])
            for (_, key, value), stamp in zip(self.records, map(encode_stamp, self.stamps), strict=True)
        ]

    def keep(self, chosen: Sequence[bool]) -> None:
        """Only these of the records."""
        self.records = list(compress(self.records, chosen))
        self.stamps = list(compress(self.stamps, chosen))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - began


class Pipeline:
    """Immutable: to use an edited watchlist, build another with the same analyzer."""

    def __init__(
        self,
        settings: Settings,
        analyzer: "Analyzer",
        forgotten: Collection[bytes] = (),
        corrections: Corrections | None = None,
    ) -> None:
        """`forgotten` holds the keys of posts to skip. Both it and `corrections` may change meanwhile."""
        for source in settings.inputs:
            analyzer.check_domain(source.domain)
        self._analyzer = analyzer
        self._forgotten, self._corrections = forgotten, corrections
        self._limits = settings.limits
        self._with_accounts = {name for name, entity in settings.entities.items() if entity.accounts}
        self._registry = registry_of(settings.schema_registry)
        self._watchlist = Watchlist(settings.entities, settings.aspects, settings.limits.max_entity_length)

    def process(self, source: InputSettings, partition: int | None, messages: Sequence[Message]) -> Outcome:
        """No side effects. Invalid messages are listed in the outcome; an exception means a bug.

        The partition is None for messages that did not come from Kafka: their records have no origin.
        """
        return self.process_together(source, {partition: messages})

    def process_together(
        self, source: InputSettings, parts: Mapping[int | None, Sequence[Message]]
    ) -> Outcome:
        """Each partition's messages in turn, as one batch: a call of the model costs as much as 200 posts."""
        outcome, topic = Outcome(), source.topic
        messages = list(chain.from_iterable(parts.values()))
        partitions = list(chain.from_iterable(repeat(number, len(part)) for number, part in parts.items()))
        # The lists below are parallel, with a row for each post or deletion. A row with no domain
        # skips the model and becomes a tombstone, unless it is in `dropped`.
        with outcome.timing("read"):
            indexes, items = self._read(source, partitions, messages, outcome)
            texts = [item.text if type(item) is Post else "" for item in items]
            domains = [(item.domain or source.domain) if type(item) is Post else None for item in items]
            keys = [record_key(topic, item.id) for item in items]
            if indexes != list(range(len(messages))):  # from here on, by row
                messages, partitions = [messages[at] for at in indexes], [partitions[at] for at in indexes]
            corrected = self._corrections.labels_by_row(keys, texts) if self._corrections else {}
        with outcome.timing("watchlist"):
            matches = EntityMatches(self._watchlist, items, texts, source.entity)
            dropped = self._refuse_over_entity_limit(indexes, matches, outcome)
            if source.require_entity:
                skipped = drop_without_entity(items, matches, domains, dropped, corrected)
                outcome.skips += [(indexes[row], "no entity") for row in skipped]
            for row in dropped:
                domains[row] = None
        with outcome.timing("records"):
            values: list[bytes | None] = [None] * len(items)
            origins = [
                None if number is None else Origin(topic, number, message.offset)
                for number, message in zip(partitions, messages, strict=True)
            ]
            lack_entity = matches.lack_own_entity()

        for domain in filter(None, dict.fromkeys(domains)):
            with outcome.timing("model"):
                chosen = [each == domain for each in domains]
                chosen_texts = list(compress(texts, chosen))
                found = self._analyzer.tabulate(chosen_texts, domain, *matches.select(chosen))
            with outcome.timing("records"):
                posts = [item for item in compress(items, chosen) if type(item) is Post]
                columns = compress(origins, chosen), compress(lack_entity, chosen)
                records = make_records(posts, *columns, found, domain, self._analyzer.name)
                without_opinion = 0
                for row, record in zip(compress(range(len(items)), chosen), records, strict=True):
                    if row in matches.owners:
                        record.leave_out(matches.owners[row])
                    values[row] = encode(correct(record, corrected[row]) if row in corrected else record)
                    without_opinion += not record.opinions
                outcome.analysed += len(posts)
                outcome.without_opinion += without_opinion
                outcome.unread += sum(found.unread)
        with outcome.timing("records"):
            outcome.records = list(zip(indexes, keys, values, strict=True))
            outcome.stamps = [
                make_stamp(item, message, partition, value is None)
                for item, message, partition, value in zip(items, messages, partitions, values, strict=True)
                if partition is not None
            ]
            if dropped:
                outcome.keep([row not in dropped for row in range(len(items))])
        return outcome

    def analyse_again(self, records: Sequence[Record], domain: str | None = None) -> list[Record | None]:
        """What these posts would give now, in `domain` or their own. None for one with too many entities."""
        # A record lacks its author's id, so an account that was known by it is taken to be so still.
        accounts = [
            [*filter(self._with_accounts.__contains__, each.account_of)] if each.account_of else ()
            for each in records
        ]
        posts = list(map(post_of, records, accounts))
        texts, domains = (
            [post.text for post in posts],
            [domain or record.domain or GENERAL for record in records],
        )
        matches = EntityMatches(self._watchlist, posts, texts, None)
        for row in matches.rows_over_limit(self._limits.max_entities_per_post):
            domains[row] = ""
        analysed: list[Record | None] = [None] * len(records)
        lack_entity = matches.lack_own_entity()
        for name in filter(None, dict.fromkeys(domains)):
            chosen = [each == name for each in domains]
            found = self._analyzer.tabulate(list(compress(texts, chosen)), name, *matches.select(chosen))
            origins = (record.origin for record in compress(records, chosen))
            columns = list(compress(posts, chosen)), origins, compress(lack_entity, chosen)
            made = make_records(*columns, found, name, self._analyzer.name)
            for row, record in zip(compress(range(len(records)), chosen), made, strict=True):
                old = records[row]
                if owners := matches.owners.get(row) or accounts[row]:
                    record.leave_out(owners)
                record.found_in_text = bool(record.entities) and (
                    posts[row].entity in (None, *owners) or lack_entity[row]
                )
                record.first_published, record.author_hash = old.first_published, old.author_hash
                analysed[row] = record
        return analysed

    def _read(
        self, source: InputSettings, partitions: list[int | None], messages: list[Message], outcome: Outcome
    ) -> tuple[list[int], list[Post | Deletion]]:
        """The posts and deletions, and the index of the message that each came in."""
        read = Feed(source, self._limits, self._registry).read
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
                            item.id = _make_id(message, partitions[index], len(items) - before)
                            item.edited = False  # nothing can have come before under this id
                        if self._forgotten and self._is_forgotten(source.topic, item):
                            outcome.skips.append((index, "forgotten"))
                            continue
                        if item.created_at is None:
                            if not item.undated:
                                sent = first_sent(message)[0] if message.headers else message.timestamp
                                item.created_at = from_kafka_timestamp(sent)
                        elif item.created_at.microsecond:
                            item.created_at = item.created_at.replace(microsecond=0)
                        for earlier_id in item.replaces:
                            indexes.append(index)
                            items.append(Deletion(earlier_id))
                    elif type(item) is Skip:
                        outcome.skips.append((index, item.reason))
                        continue
                    indexes.append(index)
                    items.append(item)
            except InvalidMessage as error:
                del indexes[before:], items[before:]
                outcome.refused.append((index, str(error)))
        return indexes, items

    def _is_forgotten(self, topic: str, post: Post) -> bool:
        return record_key(topic, post.id) in self._forgotten or (
            bool(post.replaces) and any(record_key(topic, each) in self._forgotten for each in post.replaces)
        )

    def _refuse_over_entity_limit(
        self, indexes: list[int], matches: EntityMatches, outcome: Outcome
    ) -> set[int]:
        """Returns the rows to drop: every post and deletion of a refused message."""
        limit = self._limits.max_entities_per_post
        if not (refused := {indexes[row] for row in matches.rows_over_limit(limit)}):
            return set()
        reason = f"the text names more entities than limits.max_entities_per_post ({limit:,})"
        outcome.refused += [(index, reason) for index in refused]
        outcome.refused.sort()
        return {row for row, index in enumerate(indexes) if index in refused}


def drop_without_entity(
    items: list[Post | Deletion],
    matches: EntityMatches,
    domains: list[str | None],
    dropped: set[int],
    corrected: Collection[int],
) -> list[int]:
    """A post with no entity is not analysed. It gives a tombstone if an earlier version may have counted.

    Returns the rows that give nothing.
    """
    skipped = []
    for row, post in enumerate(items):
        if type(post) is Post and row not in dropped and not matches.has_entity(row) and row not in corrected:
            domains[row] = None
            if post.edited is False:
                dropped.add(row)
                if not post.replaces:
                    skipped.append(row)
    return skipped


def _make_id(message: Message, partition: int | None, index_in_message: int) -> str:
    """The offset keeps identical texts apart, and the content keeps a re-created topic from reusing ids."""
    if given := id_of_row(message.key, index_in_message):
        return given
    position = f"{partition}/{message.offset}/{index_in_message}/".encode()
    return blake2b(position + (message.value or b""), digest_size=12).hexdigest()
