"""Gives a file's rows their ids, in the light of the files that were sent to the topic before."""

from collections.abc import Sequence
from hashlib import blake2b

from absa_nn import AbsaError
from worker.ingest.feeds.documents import parse
from worker.ingest.feeds.feed import Item
from worker.ingest.feeds.post import Deletion, Post, Skip
from worker.ingest.files.hash_index import Spool
from worker.ingest.files.ledger import ENTRY, ROW_NUMBER, Ledger, entries_of
from worker.ingest.files.reader import Row
from worker.ingest.files.reading import Reading
from worker.ingest.files.values import encode_post
from worker.kafka.admin import open_admin
from worker.kafka.errors import Unreachable
from worker.kafka.producer import Producer
from worker.kafka.reader import open_reader
from worker.kafka.topics import ensure_topics, message_limit
from worker.sections import InputSettings
from worker.settings import Settings

Rows = Sequence[tuple[Row, list[Item]]]


def _with_no_id(rows: Rows) -> list[tuple[Row, Post]]:
    return [
        (row, post) for row, items in rows if type(post := items[0]) is Post and post.id is None and row.key
    ]


class EarlierFiles:
    def __init__(
        self, settings: Settings, topic: str, reading: Reading, target: InputSettings, producer: Producer
    ) -> None:
        self._settings, self._reading, self._producer = settings, reading, producer
        self._prefix = f"{topic}/".encode()
        self._ledger: Ledger | None = None
        self._limit = 0
        self._is_denied = self._has_told = False
        # In JSON an id is unique within its topic, and an edit may change the post's entity.
        options = reading.options
        self._ids_may_clash = target.is_plain and (options.file_type != "json" or bool(options.entity))

    async def identify(self, rows: Rows, following: Rows) -> None:
        """It changes `rows`. What it decides is stored before they are sent."""
        keyed = _with_no_id(rows)
        numbered = self._numbered(rows) if self._ids_may_clash else []
        if self._is_denied or not (keyed or numbered):
            return
        try:
            self._ledger = ledger = self._ledger or await self._read()
            if keyed:
                own, posts = [row.key or b"" for row, _ in keyed], [post for _, post in keyed]
                entity, ahead = self._reading.source.entity, [post for _, post in _with_no_id(following)]
                for (row, _), key in zip(keyed, ledger.row_keys(own, posts, entity, ahead), strict=True):
                    row.key = key
            if numbered:
                self._rename(ledger, numbered)
            messages = [
                (self._prefix + blake2b(value, digest_size=12).hexdigest().encode(), value)
                for value in ledger.take_new(self._limit)
            ]
            await self._producer.publish_to(self._settings.files_topic, 0, messages)
        except Unreachable:
            raise
        except OSError as error:
            raise AbsaError(
                f"cannot keep earlier files' hashes in a temporary file: {error}; check TMPDIR"
            ) from None
        except AbsaError as error:
            self._is_denied = True
            self._reading.tell(f"rows are not compared with those of earlier files: {error}")

    def _numbered(self, rows: Rows) -> list[tuple[Row, list[Item], str, str]]:
        """With each, its id and entity."""
        numbered = []
        for row, items in rows:
            if not isinstance(item := items[0], Skip) and item.id and ROW_NUMBER.fullmatch(item.id):
                own = item.entity if isinstance(item, Post) else parse(row.value or b"").get("entity")
                entity = own or self._reading.source.entity
                if isinstance(entity, str) and len(items) == 1:
                    numbered.append((row, items, item.id, entity))
        return numbered

    def _rename(self, ledger: Ledger, numbered: list[tuple[Row, list[Item], str, str]]) -> None:
        texts = [item.text if isinstance(item, Post) else None for _, [item], _, _ in numbered]
        ids = ledger.ids([each[2] for each in numbered], [each[3] for each in numbered], texts)
        for (row, items, old, _), new in zip(numbered, ids, strict=True):
            if new != old:
                row.value = encode_post(parse(row.value or b"") | {"id": new})
                if isinstance(items[0], Post):
                    items[0].id = new
                elif isinstance(items[0], Deletion):
                    items[0] = items[0]._replace(id=new)
                if not self._has_told:
                    self._reading.tell(
                        f"another brand's posts have these ids, so {old!r} is sent as {new!r}, and so on"
                    )
                    self._has_told = True

    async def _read(self) -> Ledger:
        settings, topic = self._settings, self._settings.files_topic
        await ensure_topics(settings, [topic])
        async with open_admin(settings) as admin, open_reader(settings) as reader:
            if (await admin.topic_health(topic)).rights != {"Read", "Write"}:
                raise AbsaError(f"grant Read and Write on the topic {topic!r}")
            self._limit = await message_limit(settings, [topic], admin)
            with Spool(ENTRY) as stored:
                async for batch in reader.read(await reader.topic_bounds(topic)):
                    for message in batch:
                        if message.value and (message.key or b"").startswith(self._prefix):
                            stored.write(entries_of(message.value))
                entries = stored.array()
        file = self._reading.options.file
        return Ledger(entries, file.name if file else "")
