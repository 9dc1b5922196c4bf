"""Publishes a file's rows, keyed so that the versions of a post stay in order."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from absa_nn import AbsaError
from worker.ingest.feeds.documents import parse
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import Feed, Item
from worker.ingest.feeds.post import Deletion, Post, Skip, id_of_row
from worker.ingest.feeds.registry import registry_of
from worker.ingest.files.earlier import EarlierFiles
from worker.ingest.files.ledger import RUN
from worker.ingest.files.options import FileOptions
from worker.ingest.files.reader import BATCH_ROWS, FileReader, Row
from worker.ingest.files.reading import Reading
from worker.ingest.files.values import encode_post
from worker.kafka.messages import FRAMING_BYTES, KeyValue
from worker.kafka.producer import open_producer
from worker.kafka.topics import ensure_topics, message_limit
from worker.sections import FIELDS, InputSettings
from worker.settings import Settings
from worker.versions import FILE_HEADER, Headers

_REMEMBERED_EDITS = 100_000
_LABEL_FIELDS = ("gold", "two_point")
_FROM_FILE = [(FILE_HEADER, b"")]

_Message = tuple[bytes | None, bytes | None]
Report = Callable[[int, InvalidMessage], None]


async def send_file(
    settings: Settings, options: FileOptions, topic: str, lang: str | None = None
) -> tuple[int, int]:
    """Returns the number of messages sent, and of bad rows."""
    maker = MessageMaker(settings, options, topic, lang)
    with FileReader(options, settings.limits, maker.target) as reader:
        sent = await _send(settings, topic, reader.batches(), maker, reader.report, reader.reading)
    for reason, count in reader.reading.skipped.items():
        reader.reading.tell(f"not sent: {reason} ({count:,})")
    return sent, reader.bad_rows


async def send_posts(
    settings: Settings, posts: Sequence[Mapping[str, Any]], topic: str, report: Report
) -> int:
    """Posts of the `json` format. A bad one is reported by its number, counted from 1."""
    if not all(source.is_plain and not source.html for source in settings.inputs if source.topic == topic):
        raise AbsaError(f"these go as plain json posts, and {topic} is read otherwise: choose another topic")
    rows = []
    for number, post in enumerate(posts, 1):
        try:
            rows.append(Row(None, encode_post(post), number))
        except InvalidMessage as error:
            report(number, error)
    batches = (rows[first : first + BATCH_ROWS] for first in range(0, len(rows), BATCH_ROWS))
    return await _send(
        settings, topic, batches, MessageMaker(settings, FileOptions(None), topic, None), report
    )


async def prepare_topic(settings: Settings, topic: str) -> int:
    """Creates it if it is missing. Returns the most bytes in a message."""
    if topic in (settings.output_topic, settings.dead_letter_topic):
        raise AbsaError(f"{topic} is where the worker writes: send posts to an input")
    await ensure_topics(settings, [topic])
    return await message_limit(settings, [topic]) - FRAMING_BYTES


def check_size(message: KeyValue, limit: int) -> None:
    if len(message[0] or b"") + len(message[1] or b"") > limit:
        raise InvalidMessage(f"it is over the {limit:,} bytes that the topic takes")


async def _send(
    settings: Settings,
    topic: str,
    batches: Iterable[list[Row]],
    maker: "MessageMaker",
    report: Report,
    reading: Reading | None = None,
) -> int:
    limit, sent = await prepare_topic(settings, topic), 0
    async with open_producer(settings) as producer:
        earlier = reading and EarlierFiles(settings, topic, reading, maker.target, producer)
        following: list[tuple[Row, list[Item]]] = []
        for batch in batches:
            records: list[KeyValue] = []
            rows, following = following, []
            for row in batch:
                try:
                    rows.append((row, maker.feed.read(row.value)))
                except InvalidMessage as error:
                    report(row.offset, error)
            if reading and not reading.is_pipe and len(batch) == BATCH_ROWS:  # another batch is sure to come
                rows, following = rows[:-RUN], rows[-RUN:]
            if earlier:
                await earlier.identify(rows, following)
            for row, items in rows:
                try:
                    messages = maker.messages(row, items)
                    for message in messages:
                        check_size(message, limit)
                    records += messages
                    sent += len(messages)
                    if reading and reading.ids_replace_keys and row.key and messages[0][0] != row.key:
                        records.append(_deletion(row.key.decode()))
                except InvalidMessage as error:
                    report(row.offset, error)
            await producer.publish(topic, records)
    return sent


def _deletion(post_id: str, updated_at: datetime | None = None) -> _Message:
    dated = {"updated_at": updated_at} if updated_at else {}
    return post_id.encode(), encode_post({"id": post_id, "deleted": True, **dated})


class MessageMaker:
    """Rows are sent unchanged, or as plain posts if the options differ from the topic's input settings."""

    def __init__(self, settings: Settings, options: FileOptions, topic: str, lang: str | None) -> None:
        target = next((source for source in settings.inputs if source.topic == topic), None)
        if target is None:  # not an input in these settings, so the options give its format
            stated = FileOptions(options.file, options.type, format=options.format, wrappers=options.wrappers)
            target = stated.apply_to(InputSettings(topic="file"))
        self.target = target
        self._source = options.apply_to(target)
        self._converts = (
            self._source != target or bool(lang) or (options.domain is not None and target.is_plain)
        )
        if self._converts and not target.is_plain:
            raise AbsaError(
                f"these rows would be sent as plain json posts, and {topic} is read in another format: "
                "send them to another topic, or set these options on its input"
            )
        if self._converts:  # the worker applies the input's own settings later
            self._source = options.apply_to(InputSettings(topic="file", attributes=target.attributes))
        self._domain, self._lang = options.domain, lang
        self.feed = Feed(self._source, settings.limits, registry_of(settings.schema_registry))
        self._first_ids: OrderedDict[str, str] = OrderedDict()
        self._deleted_now: set[str] = set()

    def _headers(self, item: Item) -> Headers:
        """Marks a row that loses to a version with a later date."""
        if isinstance(item, Skip) or not item.id:  # known by its key, it has no other version than itself
            return []
        if isinstance(item, Deletion) and not item.updated_at:
            self._deleted_now.add(item.id)  # it dates from now, so the post's later rows must not go by date
        return [] if item.id in self._deleted_now else _FROM_FILE

    def messages(self, row: Row, items: list[Item]) -> list[KeyValue]:
        headers = self._headers(items[0])
        if not self._converts:
            return [(self._key(items[0], row.key), row.value, headers)]
        converted = (each for index, item in enumerate(items) for each in self._converted(item, row, index))
        return [(key, value, headers) for key, value in converted]

    def _converted(self, item: Item, row: Row, index: int) -> Iterator[_Message]:
        if isinstance(item, Skip):
            return
        if isinstance(item, Deletion):
            yield _deletion(item.id, item.updated_at)
            return
        for earlier_id in item.replaces:
            yield from self._converted(Deletion(earlier_id), row, index)
        item.id = item.id or id_of_row(row.key, index)
        item.entity = item.entity or self._source.entity
        item.domain = item.domain or self._domain
        item.lang = item.lang or self._lang
        post = {name: value for name in FIELDS if (value := getattr(item, name, None)) is not None}
        if item.date_only and item.created_at:
            post["created_at"] = item.created_at.date()
        if item.undated:
            post["undated"] = True
        if row.value and row.value.lstrip().startswith(b"{") and b'"gold"' in row.value:
            post |= {name: value for name, value in parse(row.value).items() if name in _LABEL_FIELDS}
        yield post["id"].encode(), encode_post(post)

    def _key(self, item: Item, row_key: bytes | None) -> bytes | None:
        if isinstance(item, Skip):
            return None
        if item.id is None:
            return row_key
        # On X an edit has a new id. It, and a later deletion of it, must follow the first version.
        if isinstance(item, Post) and item.replaces:
            self._first_ids[item.id] = item.replaces[0]
            if len(self._first_ids) > _REMEMBERED_EDITS:
                self._first_ids.popitem(last=False)
        return self._first_ids.get(item.id, item.id).encode()
