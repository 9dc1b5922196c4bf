import tracemalloc
from unittest.mock import patch

import pytest
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import CorruptRecordException, KafkaError
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

from worker.kafka import unpacking
from worker.kafka.dead_letters import DeadLetter
from worker.kafka.messages import CUT_HEADER, TopicPartition
from worker.kafka.unpacking import HEADER, Unpacker, is_plain, varint, with_length, zstd
from worker.settings import Settings

ZSTD = 4
maybe_bytes = st.none() | st.binary(max_size=20) | st.integers(0, 900).map(bytes)
MESSAGES = st.lists(st.tuples(maybe_bytes, maybe_bytes, st.sampled_from([(), (("h", b"1"),)])), min_size=1)


def built(base, codec, messages):
    """Every other offset is missing, as after compaction."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 10**9)
    for index, (key, value, headers) in enumerate(messages):
        builder.append(2 * index, 1000 + index, key, value, list(headers))
    return base.to_bytes(8) + bytes(builder.build())[8:]


def framed(body, attributes, count):
    checked = HEADER.pack(0, 0, 0, 2, 0, attributes, max(count - 1, 0), bytes(30), count)[21:] + body
    return HEADER.pack(0, len(checked) + 9, 0, 2, calc_crc32c(checked), 0, 0, b"", 0)[:21] + checked


def parse(data, offset=0):
    """As aiokafka does: the messages, and where it fetches next."""
    where = TopicPartition("reviews", 0)
    records = PartitionRecords(where, MemoryRecords(data), [], offset, None, None, True, READ_COMMITTED)
    return list(records), records.next_fetch_offset


@patch.multiple(unpacking, CHUNK_BYTES=100, WHOLE_BATCH_BYTES=500)
@given(st.lists(st.tuples(st.integers(0, 4), MESSAGES), min_size=1, max_size=4), st.integers(1, 3000))
def test_fetch_after_fetch_gives_every_message_once_in_any_codec_and_room(sent, room):
    log, end = [], 0
    for codec, messages in sent:
        log.append((end + 2 * len(messages) - 1, built(end, codec, messages)))
        end = log[-1][0]
    read, offset = [], 0
    while offset < end:
        fetched = b"".join(batch for stop, batch in log if stop > offset)
        messages, position = parse(
            Unpacker(2000, 2001).unpack(fetched + log[0][1][:-1], offset, room), offset
        )
        assert position > offset
        read, offset = read + messages, position
    assert read == parse(b"".join(batch for _, batch in log))[0]


def test_a_huge_message_is_never_in_memory_and_its_neighbours_are_whole():
    def start(delta, size):
        fields = b"\0" + varint(0) + varint(delta) + with_length(b"key") + varint(size)
        return varint(len(fields) + size + 1) + fields

    packer = zstd.ZstdCompressor()
    parts = [start(0, 1), b"a\0", start(1, 90_000_000), *[b"x" * 10**6] * 90, b"\0", start(2, 1), b"b\0"]
    batch = framed(b"".join(map(packer.compress, parts)) + packer.flush(), ZSTD, 3)
    settings = Settings()
    tracemalloc.start()
    plain = Unpacker.of(settings, "reviews").unpack(batch, 0, 8_000_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    (before, huge, after), position = parse(plain)
    assert (before.value, after.value, position) == (b"a", b"b", 3)
    assert peak < 20_000_000
    assert len(huge.value) > settings.limits.max_message_bytes and CUT_HEADER in dict(huge.headers)
    letter = DeadLetter.of(huge, "")
    assert (letter.truncated, letter.size // 100, letter.value) == (True, 900_000, b"x" * 2000)


@pytest.mark.parametrize("codec", [1, 2, 3, 4, 7])
def test_a_damaged_batch_raises_as_in_aiokafka(codec):
    sound = built(0, min(codec, ZSTD), [(None, bytes(500), ())])
    for batch in (sound[:-1] + bytes([sound[-1] ^ 1]), framed(b"\xffnot compressed", codec, 1)):
        with pytest.raises(CorruptRecordException):
            parse(Unpacker(2000, 2001).unpack(batch, 0, 1000))


def test_a_marker_that_compaction_has_emptied_is_passed_though_aiokafka_alone_still_raises():
    marker = framed(b"", unpacking.MARKER_BITS, 0)
    with pytest.raises(KafkaError, match="did not contain any records"):
        parse(marker)
    assert not is_plain(marker)
    assert parse(Unpacker(1, 1).unpack(marker, 0, 1)) == ([], 1)
