"""The one function from messages to opinion records. The worker, `analyze` and `bench` all call it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from absa_nn import Mention, Result
from worker.feeds.feed import Feed
from worker.feeds.post import Deletion, Post, id_of_row
from worker.feeds.refusal import Refusal
from worker.feeds.settings import InputSettings
from worker.feeds.times import from_kafka_timestamp
from worker.settings import Settings
from worker.watchlist.watchlist import Watchlist

if TYPE_CHECKING:
    from absa_nn import Analyzer

RECORD_VERSION = 1

_JSON_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS | orjson.OPT_SERIALIZE_NUMPY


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


# A post on its way to the model: the place of its record in the outcome, the post, its subject, its mentions,
# its keywords, and the entities whose own account wrote it. A plain tuple, since one is made for every post.
_Job = tuple[int, Post, str | None, Sequence[Mention], Sequence[Mention], Sequence[str]]


def record_key(topic: str, post_id: str) -> bytes:
    """A topic's name cannot hold a slash, so no two posts share a key."""
    return f"{topic}/{post_id}".encode()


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
        outcome = Outcome()
        items = self._read(source, partition, messages, outcome)
        for domain, jobs in self._plan(source, items, outcome).items():
            _, posts, subjects, mentions, keywords, _ = zip(*jobs, strict=True)
            results = self._analyzer.analyze(
                [post.text for post in posts], domain, subjects=subjects, mentions=mentions, keywords=keywords
            )
            for (place, post, _, _, _, owners), result in zip(jobs, results, strict=True):
                index, key, _ = outcome.records[place]
                if owners:
                    result = _without(result, owners)
                record = self._record(post, domain, result, source.topic, partition, messages[index])
                outcome.records[place] = (index, key, record)
        return outcome

    def _read(
        self, source: InputSettings, partition: int | None, messages: Sequence[Message], outcome: Outcome
    ) -> list[tuple[int, Post | Deletion]]:
        read = Feed(source, self._limits).read
        domains = self._analyzer.domains
        items: list[tuple[int, Post | Deletion]] = []
        for index, message in enumerate(messages):
            before = len(items)
            try:
                for item in read(message.value, message.key):
                    if isinstance(item, Post):
                        if item.domain is not None and item.domain not in domains:
                            raise Refusal(f"unknown domain {item.domain!r}: use {', '.join(domains)}")
                        if item.id is None:
                            item.id = _make_id(message, partition, len(items) - before)
                            item.edited = False  # nothing can have come before under this id
                        items.append((index, item))
                    elif isinstance(item, Deletion):
                        items.append((index, item))
                    else:
                        outcome.skipped[item.reason] += 1
            except Refusal as refusal:
                del items[before:]
                outcome.refused.append((index, str(refusal)))
        return items

    def _plan(
        self, source: InputSettings, items: list[tuple[int, Post | Deletion]], outcome: Outcome
    ) -> dict[str, list[_Job]]:
        """Lay out the outcome's records in order, and list by domain the posts that will fill them in."""
        watchlist, records, topic = self._watchlist, outcome.records, source.topic
        found = watchlist.find([item.text if isinstance(item, Post) else "" for _, item in items])
        crowded = self._refuse_crowded(items, found[0], outcome)
        jobs: dict[str, list[_Job]] = defaultdict(list)
        for (index, post), mentions, keywords in zip(items, *found, strict=True):
            if index in crowded:
                continue
            key = record_key(topic, post.id or "")
            if isinstance(post, Deletion):
                records.append((index, key, None))
                continue
            for earlier_id in post.replaces:
                records.append((index, record_key(topic, earlier_id), None))
            named = post.entity or source.entity
            subject = self._subject(post, named, mentions) if named or post.entity_hints else None
            owners = watchlist.owners(post.author, post.author_id) if post.author else ()
            if owners and subject is None:
                subject = owners[0]  # "sorry for the delay" is about the brand, not a rival that it names

            if source.require_entity and not _counts_for_someone(subject, mentions, owners):
                if post.edited is not False:
                    records.append((index, key, None))  # an earlier version may have been counted
                elif not post.replaces:
                    outcome.skipped["no entity"] += 1
                continue
            jobs[post.domain or source.domain].append(
                (len(records), post, subject, mentions, keywords, owners)
            )
            records.append((index, key, None))
        return jobs

    def _refuse_crowded(
        self, items: list[tuple[int, Post | Deletion]], found: list[Sequence[Mention]], outcome: Outcome
    ) -> set[int]:
        limit = self._limits.max_entities_per_post
        if max(map(len, found), default=0) <= limit:
            return set()
        crowded = {
            index
            for (index, _), mentions in zip(items, found, strict=True)
            if len({mention.name for mention in mentions}) > limit
        }
        reason = f"the text names more entities than limits.max_entities_per_post ({limit:,})"
        outcome.refused += [(index, reason) for index in crowded]
        outcome.refused.sort(key=itemgetter(0))
        return crowded

    def _subject(self, post: Post, named: str | None, mentions: Sequence[Mention]) -> str | None:
        if named and (watched := self._watchlist.look_up(named)):
            return watched
        for hint in post.entity_hints:
            watched = self._watchlist.look_up(hint)
            # A rule's tag says only that the text matched, which adds nothing to a mention.
            if watched and (named or all(mention.name != watched for mention in mentions)):
                return watched
        return named

    def _record(
        self, post: Post, domain: str, result: Result, topic: str, partition: int | None, message: Message
    ) -> bytes:
        record: dict[str, Any] = {
            "version": RECORD_VERSION,
            "id": post.id,
            "created_at": post.created_at or from_kafka_timestamp(message.timestamp),
            "lang": post.lang,
            "domain": domain,
            "text": post.text,
            "polarity": result.polarity,
            "entities": [{"name": name, "polarity": polarity} for name, polarity in result.entities.items()],
            "opinions": result.opinions,
            "model": self._analyzer.name,
            "origin": None
            if partition is None
            else {"topic": topic, "partition": partition, "offset": message.offset},
        }
        if post.author is not None:
            record["author"] = post.author
        if post.url is not None:
            record["url"] = post.url
        if post.rating is not None:
            record["rating"] = post.rating
        if post.repost is not None:
            record["repost"] = post.repost
        return orjson.dumps(record, option=_JSON_OPTIONS)


def _make_id(message: Message, partition: int | None, place_in_message: int) -> str:
    """The place keeps identical texts apart, and the content keeps a re-created topic from reusing ids."""
    if given := id_of_row(message.key, place_in_message):
        return given
    place = f"{partition}/{message.offset}/{place_in_message}/".encode()
    return blake2b(place + (message.value or b""), digest_size=12).hexdigest()


def _counts_for_someone(subject: str | None, mentions: Sequence[Mention], owners: Sequence[str]) -> bool:
    if not owners:
        return bool(subject or mentions)
    return subject not in owners or any(mention.name not in owners for mention in mentions)


def _without(result: Result, owners: Sequence[str]) -> Result:
    """The model saw the owners like any entity, so what is said of them is dropped, not handed to another."""
    entities = {name: polarity for name, polarity in result.entities.items() if name not in owners}
    opinions = [opinion for opinion in result.opinions if opinion.entity not in owners]
    return Result(result.polarity, entities, opinions)
