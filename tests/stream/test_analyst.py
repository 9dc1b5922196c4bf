import json

import pytest
from aiokafka import ConsumerRecord, TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from tests.stream.launcher import FaultyAnalyzer
from tests.stream.site import post
from worker.analysis.pipeline import Pipeline
from worker.settings import Settings
from worker.stream.analyst import MAX_FAULTS_IN_A_ROW, Analyst, Stuck

PARTITION = TopicPartition("reviews", 0)


def new_analyst():
    return Analyst(Settings(), Pipeline(Settings(), FaultyAnalyzer()))


def analyse(analyst, texts):
    values = [b"junk" if text == "junk" else post(offset, text) for offset, text in enumerate(texts)]
    messages = [
        ConsumerRecord(*PARTITION, n, 0, 0, None, value, None, 0, 0, ()) for n, value in enumerate(values)
    ]
    return analyst.analyse(PARTITION, messages, len(messages), 1_000_000)


def offsets(records):
    return [json.loads(value)["origin"]["offset"] for _, value in records]


@given(
    st.lists(st.sampled_from(["fine", "junk", "BOOM"]), max_size=40).filter(
        lambda texts: texts.count("BOOM") < MAX_FAULTS_IN_A_ROW
    )
)
def test_each_message_has_one_outcome_in_order_wherever_the_bad_ones_stand(texts):
    output = analyse(new_analyst(), texts)
    assert offsets(output.records) == [offset for offset, text in enumerate(texts) if text == "fine"]
    assert offsets(output.letters) == [offset for offset, text in enumerate(texts) if text != "fine"]


def test_a_run_of_posts_that_raise_is_taken_for_a_fault_of_ours():
    with pytest.raises(Stuck, match="keeps failing"):
        analyse(new_analyst(), ["fine"] + ["BOOM"] * MAX_FAULTS_IN_A_ROW)


def test_a_trickle_of_refusals_pauses_in_the_end_and_a_readable_post_ends_that():
    analyst = new_analyst()
    for _ in range(99):
        analyse(analyst, ["junk"])
    with pytest.raises(Stuck, match="100 of its last 100"):
        analyse(analyst, ["junk"])
    assert analyse(analyst, ["junk", "fine"]).tally.published == 1


def test_a_burst_of_junk_in_a_sound_input_does_not_pause_it():
    analyst = new_analyst()
    analyse(analyst, ["fine"] * 100)
    assert analyse(analyst, ["junk"] * 500).tally.dead_letters == 500
