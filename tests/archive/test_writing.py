"""The archive equals a recount, and keeps text only as long as it may."""

import random
import resource
import stat
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from absa_nn import AbsaError
from tests.archive.helpers import counted, put, texts
from tests.store.opinions import opinion_record, recount, surviving, traffic
from worker.settings import Settings
from worker.store.archive.database import Archive
from worker.store.archive.erasure import erase
from worker.store.archive.lookup import by_keys, keys_by_author
from worker.store.archive.schema import WORDS
from worker.store.archive.writer import Writer
from worker.store.connection import Unavailable

ACME = [("acme", "negative")]
DAY_MS = 86_400_000


def post(key, text="Made up.", entities=ACME, at=1.7e9, **fields):
    return key.encode(), opinion_record(entities, [], at, text=text, **fields)


def test_batches_that_are_repeated_late_or_cut_short_equal_a_recount(archive, monkeypatch):
    draw, records, writer = random.Random(1), list(traffic(1, 600, posts=150)), Writer(archive)
    insert = archive.insert

    def crash_before_the_posts(table, *rest):
        if table == "posts":
            raise Unavailable("killed")
        insert(table, *rest)

    for first in range(0, 600, 100):
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(archive, "insert", crash_before_the_posts)
            put(archive, records[first : first + 130], first=first, timestamp=1, writer=writer)
        put(archive, records[first : first + 100], first=first, timestamp=1, writer=writer)
        late = draw.randrange(first + 1)  # as from a slow replica
        put(archive, records[late : late + 70], first=late, timestamp=1, writer=writer)
    assert counted(archive) == recount(records)
    assert len(texts(archive)) == len(surviving(records))  # those with no entity too


def test_an_edit_moves_a_post_to_another_entity_and_month_after_a_restart(archive):
    put(archive, [post("t/1", "Before", [*ACME, ("globex", "neutral")], at=1e9)])
    put(archive, [edit := post("t/1", "After", [("hooli", "positive")], at=1.7e9)], first=1)
    assert counted(archive) == recount([edit])
    assert by_keys(archive, ["t/1", "t/2"])["t/1"]["text"] == "After"
    put(archive, [(b"t/1", None)], first=2)
    assert texts(archive) == by_keys(archive, ["t/1"]) == {}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_across_partitions_the_later_version_wins_whichever_is_read_first(archive, order):
    now = int(time.time() * 1000)
    versions = [(3, now - 2, "first"), (1, now, "tied, in a lower partition"), (2, now, "last")]
    for stream, timestamp, text in (versions[index] for index in order):
        put(archive, [post("t/1", text)], stream, timestamp=timestamp)
    assert texts(archive) == {"t/1": "last"}


def test_odd_records_are_archived_or_skipped_and_stop_nothing(archive):
    records = [
        post("t/undated", at=None),
        post("t/ancient", at=-1e9),
        post("t/future", at=9e9),
        post("t/'\\\t\n", "\0'\\", rating=10**30, reach=10**400),
        post("t/wrong-types", 7, author=[], attributes={"a": 1}),
    ]
    put(archive, [*records, (b"t/x", b"[not"), (b"t/y", b'{"version": 2}'), (None, b"{}"), (b"\xff", None)])
    assert counted(archive) == recount(records)
    assert by_keys(archive, ["t/'\\\t\n"])["t/'\\\t\n"]["text"] == "\0'\\"


def test_contact_details_are_masked_and_their_owner_can_still_be_found(archive):
    fields = {"author": "ann@example.com", "attributes": {"from": "ann@example.com", "order": "123456789012"}}
    put(archive, [post("t/1", "Call +44 20 7946 0958!", **fields), post("t/2", author="bob@example.com")])
    record = by_keys(archive, ["t/1"])["t/1"]
    assert (record["text"], record["author"]) == ("Call ****************!", "*" * 15)
    assert record["attributes"] == {"from": "*" * 15, "order": "123456789012"}
    assert keys_by_author(archive, "ann@example.com") == ["t/1"]
    assert keys_by_author(archive, "*" * 15) == keys_by_author(archive, "") == []


def files_hold(folder, words):
    """ZSTD leaves blocks as short as these as they are. A short word may be in the reserve's random bytes."""
    try:
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {word for word in words for path in files if word.encode() in path.read_bytes()}
    except FileNotFoundError:  # a part was being removed
        return files_hold(folder, words)


def test_deleted_edited_and_expired_text_leaves_the_files_and_counts_stay(tmp_path):
    words = ["jackdaws", "blowzyfrump", "vexingwaltz", "sphinxquartz", "glibnymph"]  # no digits to be masked
    kept, deleted, edited, expired, author = words
    folder, now = tmp_path / "archive", int(time.time() * 1000)
    with Archive(Settings(archive={"path": folder})) as archive:
        archive.command("SYSTEM STOP MERGES")  # which might do it by chance
        for offset, word in enumerate([kept, deleted, edited]):
            put(archive, [post(f"t/{offset}", word, at=1e9 + offset * 1e7)], first=offset)
        put(archive, [post("t/3", expired, author=author)], first=3, timestamp=now - 10 * DAY_MS)
        put(archive, [(b"t/1", None), post("t/2", "Edited")], first=4)
        assert files_hold(folder, words) == set(words)
        archive.settings = Settings(archive={"path": folder, "text_days": 7})
        assert by_keys(archive, ["t/3"])["t/3"]["text"] == ""  # at once

        archive.command("SYSTEM START MERGES")
        erase(archive)
        deadline = time.monotonic() + 60
        while files_hold(folder, words) != {kept}:
            assert time.monotonic() < deadline, files_hold(folder, words)
            time.sleep(0.2)
        assert counted(archive)["acme"]["mentions"]["negative"] == 3
        assert archive.query(f"SELECT key FROM posts WHERE hasToken({WORDS}, '{kept}')") == [("t/0",)]


@pytest.mark.parametrize(
    ("settings", "days"),
    [
        ({}, 400),
        ({"store": {"max_posts": 0}}, 0),
        ({"store": {"max_posts": 500}}, 400),
        ({"store": {"max_post_days": 30}}, 30),
        ({"store": {"max_post_days": 30}, "archive": {"text_days": 7}}, 7),
    ],
)
def test_limits_set_for_the_post_store_of_0_2_0_still_bound_the_text(settings, days):
    assert Settings(**settings).text_days == days


@contextmanager
def files_cut_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [0, 4096])
def test_a_merge_or_insert_that_the_disk_cuts_short_is_undone(archive, size):
    for first in (0, 500):
        put(archive, [post(f"t/{n}", f"Text {n**5}.") for n in range(first, first + 500)], first=first)
    whole = texts(archive)
    for write in (
        "OPTIMIZE TABLE posts FINAL",
        "INSERT INTO posts SELECT * REPLACE (version + 1 AS version, 'Cut.' || text AS text) FROM posts",
    ):
        with pytest.raises(Unavailable, match="disk is full"), files_cut_at(size):
            archive.command(write)
        assert texts(archive) == whole
    put(archive, [post("t/later")], first=1000)
    archive.command("OPTIMIZE TABLE posts FINAL")
    assert texts(archive) == whole | {"t/later": "Made up."}


def test_a_large_batch_that_the_disk_refuses_is_whole_when_written_again(archive):
    records = [post(f"t/{n}", f"Café {n} " * 100) for n in range(1000)]  # over BULK_BYTES
    with pytest.raises(Unavailable), files_cut_at(2**19):
        put(archive, records)
    assert texts(archive) == {}
    put(archive, records)
    assert texts(archive) == {f"t/{n}": f"Café {n} " * 100 for n in range(1000)}


def test_a_short_merge_that_no_write_follows_is_undone_too(archive):
    put(archive, [post(f"t/{n}", f"Text {n**5}.") for n in range(500)])
    whole = texts(archive)
    with archive.client() as client, files_cut_at(4096):
        client.command("OPTIMIZE TABLE posts FINAL")

    found, deadline = None, time.monotonic() + 60
    while found != whole and time.monotonic() < deadline:
        time.sleep(0.1)
        with suppress(Unavailable):
            found = texts(archive)
    assert found == whole


def test_with_no_text_kept_none_reaches_the_disk(tmp_path):
    with Archive(Settings(archive={"path": tmp_path / "archive"}, store={"max_posts": 0})) as archive:
        text, author, page = words = "vexingwaltz", "blowzyfrump", "sphinxquartz"
        put(archive, [record := post("t/1", f"é{text}", author=author, url=f"https://example.com/{page}")])
        assert counted(archive) == recount([record])
        assert not files_hold(tmp_path, words)


def test_the_folder_is_its_owners_and_one_process_has_it(archive):
    assert stat.S_IMODE(archive.folder.stat().st_mode) == 0o700
    second = subprocess.run(
        [sys.executable, "-m", "worker", "archive", "restore", __file__],
        env={"ABSA_ARCHIVE_PATH": str(archive.folder), "PYTHONPATH": ":".join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert second.returncode == 1 and "only one process may open it" in second.stderr


def test_it_refuses_a_later_format_another_topic_and_a_folder_of_other_things(tmp_path):
    settings = Settings(archive={"path": tmp_path / "archive"})
    with Archive(settings) as archive:
        archive.set_state({"topic": "theirs"})
    with pytest.raises(AbsaError, match="holds the topic 'theirs'"):
        Archive(settings).open()
    with Archive(settings.model_copy(update={"output_topic": "theirs"})) as archive:
        archive.set_state({"format": 2})
    with pytest.raises(AbsaError, match="has format 2"):
        Archive(settings).open()
    with pytest.raises(AbsaError, match="holds other files"):
        Archive(Settings(archive={"path": tmp_path})).open()


def test_each_deployment_has_its_own_default_folder():
    differing = [
        {},
        {"output_topic": "b"},
        {"store": {"prefix": "b"}},
        {"redis_url": "redis://localhost:6379/1"},
    ]
    assert len({Settings(**each).archive_path for each in differing}) == 4
    assert Settings(redis_url="redis://:new-password@localhost:6379").archive_path == Settings().archive_path


def test_a_post_is_found_by_its_key_while_a_new_version_is_half_written(archive, monkeypatch):
    put(archive, [post("t/1", "Before"), post("t/2")])
    insert = archive.insert
    monkeypatch.setattr(archive, "insert", lambda table, *rest: table == "posts" or insert(table, *rest))
    put(archive, [post("t/1", "After"), (b"t/2", None)], first=2)
    assert {key: each["text"] for key, each in by_keys(archive, ["t/1", "t/2"]).items()} == {"t/1": "Before"}
