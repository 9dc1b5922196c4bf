"""From input messages to Redis and the archive, with no Kafka: both must keep the version that wins."""

import itertools
import json
import time
from contextlib import aclosing, asynccontextmanager
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.agents.launcher import FaultyAnalyzer
from tests.archive.helpers import texts
from tests.store.opinions import Record, by_entity
from tests.store.test_counts import on_a_loop
from worker.analysis.pipeline import Pipeline
from worker.ingest.files.reader import Row
from worker.kafka.admin import Topic
from worker.settings import Settings
from worker.store import generations
from worker.store.archive import mending
from worker.store.archive.counts import ArchiveCounts
from worker.store.archive.database import Archive
from worker.store.archive.lookup import by_keys
from worker.store.archive.overflow import Overflow
from worker.store.archive.progress import PARTITIONS
from worker.store.archive.reading import ArchiveReader
from worker.store.archive.selection import Filter
from worker.store.archive.writer import Writer
from worker.store.counts import Parts, RedisCounts, Sum
from worker.store.layout import LIFETIME, Bucket
from worker.store.offsets import ShardWriter
from worker.store.reader import Reader
from worker.store.state import UNMENDED
from worker.versions import FILE_HEADER, FIRST_SENT_HEADER
from worker.web.parameters import SeriesQuery
from worker.web.queries import Queries

DAY = 86_400
NOW = int(time.time())
OLD, NEWER = NOW - 20 * DAY, NOW - 10 * DAY
FILE = [(FILE_HEADER, b"")]
numbers = itertools.count()


def sent(text, at, partition=0, headers=(), post_id="p", **fields):
    """The text is the entity too, so that the counts show which version stands. None is a deletion."""
    post = {"id": post_id, **({"text": text, "entity": text} if text else {"deleted": True}), **fields}
    return partition, Row(None, json.dumps(post).encode(), next(numbers), (NOW - 1000 + at) * 1000, headers)


class Both:
    """An opinions topic of one partition, as Redis and the archive read it."""

    def __init__(self, config, reader, archive):
        self.config, self.reader, self.archive = config, reader, archive
        self.pipeline, self.writer, self.end = Pipeline(config, FaultyAnalyzer()), Writer(archive), 0

    async def read(self, inputs):
        records = []
        for partition, row in inputs:
            for key, value, headers in self.pipeline.process(
                self.config.inputs[0], partition, [row]
            ).as_messages():
                records.append(Record(key, value, NOW * 1000, self.end + len(records), headers))
        shard, topic = await self.reader.store.live(0), Topic("opinions", "abc", 1)
        counter = ShardWriter(self.config.store, shard, topic)
        await counter.resume(await shard.state(), {0: range(self.end)})
        counter.counts.add(0, records)
        self.end = counter.offsets[0] = self.end + len(records)
        await counter.apply()
        batch = self.writer.new_batch()
        batch.add(PARTITIONS, [(r.key, r.value, r.offset, r.timestamp, *r.headers) for r in records])
        self.writer.write(batch)
        self.archive.set_state(
            {"topic": "opinions", f"stream:{PARTITIONS}": "abc", f"offset:{PARTITIONS}": self.end}
        )

    async def counted(self):
        """Each entity's mentions, by day."""
        report = await self.reader.report()
        days = {name: await self.reader.series(name, "day", 0, 1e11) for name in by_entity(report)}
        found = {
            name: {day: each["mentions"]["neutral"] for day, each in days[name].items()} for name in days
        }
        assert [sum(each.values()) for each in found.values()] == [
            e["mentions"]["neutral"] for e in report.entities
        ]
        return found

    def archived(self):
        found = {}
        for post in by_keys(self.archive, list(texts(self.archive))).values():
            day = int(datetime.fromisoformat(post["created_at"]).timestamp()) // DAY * DAY
            days = found.setdefault(post["text"], {})
            days[day] = days.get(day, 0) + 1
        assert self.archive.query("SELECT count() FROM posts FINAL") == [(len(texts(self.archive)),)]
        return found


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with Archive(Settings(archive={"path": tmp_path_factory.mktemp("versions")})) as archive:
        yield archive


@pytest.fixture
def both(archive, redis_url, name):
    @asynccontextmanager
    async def make(**store):
        for table in ("posts", "versions", "rivals", "state"):
            archive.command(f"TRUNCATE TABLE {table}")
        config = Settings(redis_url=redis_url, store={"prefix": f"{name}-{next(numbers)}", **store})
        async with aclosing(Reader(config)) as reader:
            yield Both(config, reader, archive)

    return make


def cases(post_id):
    """By name: the inputs, in the order of analysis, and the text and date that must stand."""

    def at(text, second, partition=0, headers=(), **fields):
        return sent(text and f"{text} {post_id}", second, partition, headers, post_id, **fields)

    exported = at("old", 0, 0, FILE, created_at=OLD)
    midnight = OLD // DAY * DAY
    day, eve = (time.strftime("%Y-%m-%d", time.gmtime(each)) for each in (midnight, midnight - 1))
    by_day, today = (
        at("old", 0, 0, FILE, created_at=each) for each in (day, time.strftime("%F", time.gmtime(NOW)))
    )
    return {
        "edit by an added partition": (
            [at("new", 1, 4, created_at=OLD), at("old", 0, created_at=OLD)],
            "new",
            OLD,
        ),
        "deletion by an added partition": ([at(None, 1, 4), at("old", 0, created_at=OLD)], None, 0),
        "clock that goes back": ([at("old", 5, created_at=NEWER), at("new", 0, created_at=OLD)], "new", OLD),
        "live post after its deletion": ([at(None, 0), at("new", 1, created_at=OLD)], "new", OLD),
        "edit with no date": ([at("old", 0, created_at=OLD), at("new", 1), at("last", 2)], "last", OLD),
        "export after a later edit": ([exported, at("new", 1, created_at=NEWER), exported], "new", NEWER),
        "export after a dated edit": (
            [exported, at("new", 1, created_at=OLD, updated_at=NEWER), exported],
            "new",
            OLD,
        ),
        "export after an edit with no date": ([exported, at("new", 1), exported], "new", OLD),
        "export after a deletion": ([exported, at(None, 1), exported], None, 0),
        "export after an older deletion in a file": (
            [at(None, 0, 0, FILE, updated_at=OLD), at("new", 1, 0, FILE, created_at=OLD, updated_at=NEWER)],
            "new",
            OLD,
        ),
        "older deletion in a file after an edit": (
            [at("new", 0, created_at=OLD, updated_at=NEWER), at(None, 1, 0, FILE, updated_at=OLD)],
            "new",
            OLD,
        ),
        "export around a deletion of its own day": (
            [exported, at(None, 1, 0, FILE, updated_at=OLD // DAY * DAY), exported],
            None,
            0,
        ),
        "today's export by day after a deletion": ([today, at(None, 1), today], None, 0),
        "export by day after an edit that morning in Sydney": (
            [by_day, at("new", 1, created_at=day, updated_at=midnight - 3600), by_day],
            "new",
            OLD,
        ),
        "export by day around an edit of that day": (
            [by_day, at("new", 1, 0, FILE, created_at=day, updated_at=day), by_day],
            "new",
            OLD,
        ),
        "export with times around an edit by day": (
            [exported, at("new", 1, 0, FILE, created_at=OLD, updated_at=day), exported],
            "new",
            OLD,
        ),
        "edit in a file that has lost its times": (
            [at("old", 0, 0, FILE, created_at=midnight + DAY - 1), at("new", 1, 0, FILE, created_at=day)],
            "new",
            OLD,
        ),
        "export by day after a post of the next day": (
            [at("new", 0, created_at=day), at("old", 1, 0, FILE, created_at=eve)],
            "new",
            OLD,
        ),
        "edit in a file": ([at("old", 0, created_at=OLD), at("new", 1, 0, FILE, created_at=OLD)], "new", OLD),
        "file read anew": ([at("old", 0, 0, FILE, created_at=NEWER), exported], "old", OLD),
        "dead letter after an edit": (
            [
                at("new", 1, created_at=OLD),
                at("old", 2, 0, [(FIRST_SENT_HEADER, b"%d 0" % ((NOW - 1000) * 1000))]),
            ],
            "new",
            OLD,
        ),
    }


@pytest.mark.parametrize("way", ["together", "one by one", "past the window", "recounted"])
@on_a_loop
async def test_the_version_that_wins_is_the_same_everywhere(both, way):
    chosen = {name: cases(name)[name] for name in cases("")}
    expected = {f"{text} {name}": {date // DAY * DAY: 1} for name, (_, text, date) in chosen.items() if text}
    steps = [
        list(filter(None, step)) for step in itertools.zip_longest(*(each[0] for each in chosen.values()))
    ]
    async with both(window_posts=20 if way in ("past the window", "recounted") else 1000) as site:
        for step in [list(itertools.chain(*steps))] if way == "together" else steps:
            await site.read(step)
            if way == "past the window":
                assert not await mending.mend(site.reader.store, site.archive)
            if way in ("past the window", "recounted"):
                [keys] = await site.reader.store.live_keys()
                await site.reader.redis.call("DEL", keys.unsettled)  # as if their copies were needless
                await flush_window(site)
                assert not await site.reader.store.window([f"reviews/{name}" for name in chosen])
            if way == "past the window":
                await mending.mend(site.reader.store, site.archive)
        if way == "recounted":
            assert await mending.mend(site.reader.store, site.archive)
            assert await site.counted() != expected and (await site.reader.report()).problems
            await mending.recount_here(site.reader.store, site.archive)
        assert not (await site.reader.report()).problems
        assert await site.counted() == site.archived() == expected


@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(random=st.randoms(use_true_random=True))
@on_a_loop
async def test_inputs_in_any_order_of_partitions_and_past_the_window_equal_their_last_versions(both, random):
    partitions, last = [[], [], []], {}
    for second in range(240):
        post_id, text = str(random.randrange(120)), random.choice([None, "a", "b", "c"])
        partition = random.randrange(3)
        partitions[partition].append(sent(text, second, partition, post_id=post_id, created_at=OLD))
        last[post_id] = text
    async with both(window_posts=40) as site:
        while waiting := [each for each in partitions if each]:
            chosen = random.choice(waiting)
            await site.read(chosen[:40])
            del chosen[:40]
            assert not await mending.mend(site.reader.store, site.archive)
        expected = {text: {OLD // DAY * DAY: list(last.values()).count(text)} for text in "abc"}
        assert await site.counted() == site.archived() == expected


async def flush_window(site):
    for _ in range(2):
        await site.read([sent(None, 0, post_id=str(next(numbers))) for _ in range(100)])


@pytest.mark.parametrize("is_recounted", [False, True])
@on_a_loop
async def test_a_post_that_needs_a_copy_outlasts_the_window_and_a_recount(both, is_recounted):
    async with both(window_posts=20) as site:
        await site.read([sent("new", 1, 4, created_at=OLD), sent("old", 0, created_at=OLD)])
        await flush_window(site)
        if is_recounted:
            site.archive.command(
                "ALTER TABLE versions UPDATE timestamp = 1 WHERE offset < 2 SETTINGS mutations_sync = 1"
            )
            await mending.recount_here(site.reader.store, site.archive)
        shard = await site.reader.store.live(0)
        assert await shard.unsettled(0) == (0, ["reviews/p"])
        assert (await shard.window(["reviews/p"]))["reviews/p"].stale_homes == {0: 1}


@on_a_loop
async def test_a_loser_among_versions_past_the_window_still_needs_a_copy(both):
    async with both(window_posts=20) as site:
        await site.read([sent("first", 0, created_at=OLD)])
        await flush_window(site)
        await site.read([sent("new", 2, 4, created_at=OLD), sent("old", 1, created_at=OLD)])
        await mending.mend(site.reader.store, site.archive)
        assert await site.counted() == {"new": {OLD // DAY * DAY: 1}}
        assert (await site.reader.store.window(["reviews/p"]))["reviews/p"].stale_homes == {0: 202}


@on_a_loop
async def test_totals_past_the_window_are_in_doubt_while_no_archive_mends_them(both, monkeypatch):
    async def problems():
        return (await site.reader.report()).problems

    async with both(window_posts=20) as site:
        await site.read([sent("a", 0, created_at=OLD)])
        assert await problems() == []
        await flush_window(site)
        await site.read([sent("a", 1, created_at=OLD)])
        assert await problems() == [UNMENDED]
        await mending.mend(site.reader.store, site.archive)
        await site.read([sent("b", 2, post_id="b", created_at=OLD)])
        assert await problems() == [] and await site.counted() == site.archived()
        monkeypatch.setattr(generations, "MENDER_AWAY_S", -1)
        assert await problems() == [UNMENDED]
        await mending.mend(site.reader.store, site.archive)
        assert await problems() == []


@on_a_loop
async def test_the_archive_answers_for_entities_that_are_in_no_bucket(both):
    names = list("abcd")
    async with both(live_entities=2) as site:
        await site.read(
            [sent(name, 0, post_id=f"{name}{n}", created_at=OLD) for name in names for n in range(3)]
        )
        sources = Sum(RedisCounts(site.reader, 10**6), ArchiveCounts(ArchiveReader(site.archive), Filter()))
        counts = Overflow(sources, await site.reader.whole_entities())
        ranges = [Parts([Bucket("day", at // DAY * DAY)]) for at in (OLD, NEWER)] + [Parts([LIFETIME])]
        assert (await sources.mentions(names, ranges)).sum(axis=2).tolist()[0] == [3, 3, 0, 0]
        expected = [[3] * 4, [0] * 4, [3] * 4]
        assert (await counts.mentions(names, ranges)).sum(axis=2).tolist() == expected
        cells, totals = await counts.totals(ranges)
        assert totals[:, cells.rows(names)].sum(axis=2).tolist() == expected


@on_a_loop
async def test_an_old_post_of_an_entity_in_no_bucket_counts_where_the_archive_is_incomplete(both):
    async with both(live_entities=1) as site:
        await site.read([sent(name, 0, post_id=name, created_at=OLD) for name in "ab"])
        site.archive.set_state({"complete_since": NEWER})
        async with aclosing(Queries(site.config, site.archive)) as queries:
            for asked, total in [("30d", 1), ("24h", 0)]:
                series = await queries.series(SeriesQuery(entity=["b"], range=asked))
                assert sum(point.total for point in series.points) == total
                assert any("Kafka dropped them" in note for note in series.notes) == bool(total)


@pytest.mark.parametrize(("is_revived", "is_archive_behind"), [(True, False), (True, True), (False, True)])
@on_a_loop
async def test_an_export_after_a_deletion_past_the_window_stands_only_if_the_post_came_back(
    both, is_revived, is_archive_behind
):
    async with both(window_posts=20) as site:
        await site.read([sent("a", 0, created_at=OLD), sent(None, 1)])
        await flush_window(site)
        await site.read([sent("a", 2, 0, FILE, created_at=OLD)])
        write, set_state, held = site.writer.write, site.archive.set_state, []
        site.writer.write = site.archive.set_state = held.append
        await site.read([sent("a", 3, 0, () if is_revived else FILE, created_at=OLD)])
        await site.read([sent("a", 4, 0, FILE, created_at=OLD)])
        del site.archive.set_state
        if is_archive_behind:
            assert not await mending.mend(site.reader.store, site.archive)
        for step, held_back in zip([write, set_state] * 2, held, strict=True):
            step(held_back)
        assert not await mending.mend(site.reader.store, site.archive)
        expected = {"a": {OLD // DAY * DAY: 1}} if is_revived else {}
        assert await site.counted() == site.archived() == expected
        window = await (await site.reader.store.live(0)).window(["reviews/p"])
        assert bool(window["reviews/p"].stale_homes) != is_revived
