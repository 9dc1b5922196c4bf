from aiokafka import ConsumerRecord
from aiokafka.partitioner import murmur2 as one_at_a_time
from hypothesis import given
from hypothesis import strategies as st

from worker.kafka.dead_letters import DeadLetter
from worker.kafka.messages import FRAMING_BYTES
from worker.kafka.producer import murmur2

maybe_bytes = (
    st.none() | st.binary(max_size=40) | st.binary(min_size=1, max_size=3).map(lambda each: each * 5000)
)


@given(st.lists(st.binary(max_size=50), min_size=1))
def test_keys_hash_as_in_other_kafka_clients(keys):
    assert murmur2(keys).tolist() == [one_at_a_time(key) for key in keys]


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
