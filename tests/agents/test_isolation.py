import asyncio
import json

import pytest
from aiokafka import ConsumerRecord, TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.launcher import FaultyAnalyzer
from tests.agents.site import post
from worker.agents.analyse import InputConsumer, KafkaSink
from worker.analysis.isolation import MAX_FAULTS_IN_A_ROW
from worker.analysis.pipeline import Pipeline
from worker.kafka.messages import Message, size_of
from worker.kafka.queue import Batch, BatchQueue, Pause
from worker.settings import Settings

PARTITION = TopicPartition("reviews", 0)


def new_agent():
    agent = InputConsumer(Settings())
    agent.pipeline = Pipeline(Settings(), FaultyAnalyzer())
    return agent


def analyse(agent, texts):
    values = [b"junk" if text == "junk" else post(offset, text) for offset, text in enumerate(texts)]
    messages = [
        ConsumerRecord(*PARTITION, n, 0, 0, None, value, None, 0, 0, ()) for n, value in enumerate(values)
    ]
    return agent.make_output(PARTITION, messages)


def offsets(values):
    return [json.loads(value)["origin"]["offset"] for value in values]


@given(
    st.lists(st.sampled_from(["fine", "junk", "BOOM"]), max_size=40).filter(
        lambda texts: texts.count("BOOM") < MAX_FAULTS_IN_A_ROW
    )
)
def test_each_message_has_one_outcome_in_order_wherever_the_bad_ones_stand(texts):
    output = analyse(new_agent(), texts)
    assert offsets(output.records.values) == [offset for offset, text in enumerate(texts) if text == "fine"]
    assert offsets(value for _, value, *_ in output.dead_letters) == [
        offset for offset, text in enumerate(texts) if text != "fine"
    ]


def test_a_run_of_posts_that_raise_is_taken_for_a_fault_of_ours():
    with pytest.raises(Pause, match="keeps failing"):
        analyse(new_agent(), ["fine"] + ["BOOM"] * MAX_FAULTS_IN_A_ROW)


def test_a_trickle_of_refusals_pauses_in_the_end_and_a_readable_post_ends_that():
    agent = new_agent()
    for _ in range(99):
        analyse(agent, ["junk"])
    with pytest.raises(Pause, match="100 of its last 100"):
        analyse(agent, ["junk"])
    assert analyse(agent, ["junk", "fine"]).tally.published == 1


def test_a_burst_of_junk_in_a_sound_input_does_not_pause_it():
    agent = new_agent()
    analyse(agent, ["fine"] * 100)
    assert analyse(agent, ["junk"] * 500).tally.dead_letters == 500


VALUES = {
    "fine": b'{"text": "Acme is fine."}',
    "nobody": b'{"id": "1", "text": "Fine.", "edited": false}',
    "deleted": b'{"id": "2", "deleted": true}',
    "huge": json.dumps({"text": "Acme " + "\x01" * 3000}).encode(),
    "junk": b"junk",
    "empty": b"",
    "BOOM": b'{"text": "Acme BOOM"}',
}


def play(partitions, most):
    """The batches, one a partition, once the agent has had them; and how often it called the model."""
    settings = Settings(
        inputs=[{"topic": "reviews", "require_entity": True}], entities={"acme": {"aliases": ["Acme"]}}
    )
    agent, batches, calls = InputConsumer(settings), [], []
    agent.analyzer, agent.batch_size = FaultyAnalyzer(), most
    agent.analyzer.broken = lambda: calls.append(1)
    agent.use_watchlist(settings)
    for number, kinds in enumerate(partitions):
        partition = TopicPartition("reviews", number)
        agent.message_limits[partition] = 10_000
        agent._queues[partition] = queue = BatchQueue(KafkaSink(agent, None, partition), {partition: 0})
        messages = [
            Message(*partition, offset, 1000, None, VALUES[kind]) for offset, kind in enumerate(kinds)
        ]
        batches.append(queue.add(Batch(partition, messages, len(kinds), size_of(messages)), most))

    async def channel():
        for batch in batches:
            yield batch

    asyncio.run(agent.analyse(channel()))
    return batches, len(calls)


@given(st.lists(st.lists(st.sampled_from(list(VALUES)), max_size=5), min_size=2, max_size=4))
def test_partitions_that_share_the_model_get_what_each_would_alone(partitions):
    def summary(batch):
        return batch.result.records, batch.result.tally, [key for key, *_ in batch.result.dead_letters]

    (together, calls), (alone, _) = play(partitions, 100), play(partitions, 0)
    assert list(map(summary, together)) == list(map(summary, alone))
    assert calls <= 1 or any("BOOM" in kinds for kinds in partitions)


def test_a_partition_that_pauses_takes_none_with_it_that_shared_the_model():
    (junk, sound), _ = play([["junk"] * 200, ["fine"]], 2000)
    assert (junk.cancelled, junk.finished, sound.finished, len(sound.result.records)) == (
        True,
        False,
        True,
        1,
    )
