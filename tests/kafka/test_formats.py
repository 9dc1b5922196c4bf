import numpy as np
from aiokafka import ConsumerRecord
from aiokafka.partitioner import murmur2 as one_at_a_time
from aiokafka.record.memory_records import MemoryRecords
from hypothesis import given
from hypothesis import strategies as st

from worker.kafka.dead_letters import DeadLetter
from worker.kafka.messages import FRAMING_BYTES
from worker.kafka.packing import Columns, lone_headers, pack
from worker.kafka.producer import murmur2

maybe_bytes = (
    st.none() | st.binary(max_size=40) | st.binary(min_size=1, max_size=3).map(lambda each: each * 5000)
)


@given(st.lists(st.binary(max_size=50), min_size=1))
def test_keys_hash_as_in_other_kafka_clients(keys):
    assert murmur2(keys).tolist() == [one_at_a_time(key) for key in keys]


HEADERS = st.lists(st.tuples(st.text(max_size=3), maybe_bytes), max_size=3)


@given(
    st.lists(st.tuples(st.integers(0, 3), maybe_bytes, maybe_bytes, HEADERS), min_size=1, max_size=8),
    st.sampled_from([1, 1, 70]),
    st.sampled_from([100, 1000, 1_000_000]),
)
def test_packed_batches_read_back_whole_and_in_order_within_their_limit(sent, times, limit):
    sent, read = sent * times, []
    for batch in pack(Columns.of([each[1:] for each in sent]), np.array([each[0] for each in sent]), limit):
        data = batch.encode(1234, (5, 6, 7), True)
        assert len(data) == batch.size and (batch.size <= limit or batch.count == 1)
        decoded = MemoryRecords(data).next_batch()
        assert decoded.validate_crc() and decoded.is_transactional
        assert (decoded.producer_id, decoded.producer_epoch, decoded.base_sequence) == (5, 6, 7)
        records = list(decoded)
        assert [(each.offset, each.timestamp) for each in records] == [(n, 1234) for n in range(batch.count)]
        read += [(batch.partition, each.key, each.value, list(each.headers)) for each in records]
    assert read == sorted(sent, key=lambda each: each[0])


def test_a_lone_header_is_encoded_like_any():
    values = [b"", b"[1]", bytes(200)]
    assert lone_headers("h", values) == Columns.of([(None, None, [("h", each)]) for each in values]).headers


@given(
    maybe_bytes,
    maybe_bytes,
    st.lists(st.tuples(st.text(), maybe_bytes)),
    st.text(st.characters(), max_size=2000),
)
def test_a_letter_always_fits_and_keeps_the_message_or_says_that_it_does_not(key, value, headers, reason):
    message = ConsumerRecord("t" * 249, 1, 2, 3, 0, key, value, None, 0, 0, headers)
    letter_key, encoded = DeadLetter.of(message, reason).as_message(10_000)
    assert len(letter_key) + len(encoded) + FRAMING_BYTES <= 10_000
    letter = DeadLetter.decode(encoded)
    assert letter.truncated or (letter.key, letter.value, list(letter.headers)) == (key, value, headers)


def test_a_letter_of_version_1_opens():
    letter = DeadLetter.decode(
        b'{"version":1,"origin":{"topic":"t","partition":1,"offset":2},"reason":"r","timestamp":3,'
        b'"key":null,"value":"aGk=","headers":[["h","aGk="]],"size":2,"truncated":false}'
    )
    assert (letter.id, letter.value, letter.headers) == ("t/1/2", b"hi", (("h", b"hi"),))
