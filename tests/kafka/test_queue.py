import asyncio
from collections import deque
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from worker.kafka.messages import Message, TopicPartition, size_of
from worker.kafka.queue import Batch, BatchQueue, Sink

PARTITIONS = [TopicPartition("opinions", number) for number in range(2)]
FETCHES = st.tuples(st.sampled_from(PARTITIONS), st.integers(1, 4))
STEPS = st.lists(
    FETCHES | st.sampled_from(["start", "finish"] * 4 + ["commit"] * 3 + ["fail", "close", "drain"])
)


class NeverWaits(Sink):
    idle_commit_s = 0
    commit_bytes = 3000
    open = commit = None


def batch_of(partition, messages):
    return Batch(partition, messages, messages[-1].offset + 1, size_of(messages))


@given(STEPS)
def test_whatever_the_order_of_events_a_commit_holds_exactly_the_messages_before_its_offset(steps):
    async def play():
        queue, channel, working = BatchQueue(NeverWaits(), dict.fromkeys(PARTITIONS, 0)), deque(), None
        offsets = {partition: count() for partition in PARTITIONS}
        stored = {partition: [] for partition in PARTITIONS}
        processed = 0
        for step in [*steps, "finish", "close", *["commit"] * len(steps)]:
            if isinstance(step, tuple) and queue.is_open:
                partition, size = step
                messages = [Message(*partition, next(offsets[partition]), 0, None, b"") for _ in range(size)]
                channel.extend(filter(None, [queue.add(batch_of(partition, messages), 5)]))
            elif step == "start" and not working and channel and not (batch := channel.popleft()).cancelled:
                working, batch.started = batch, True
                batch.result = [message.offset for message in batch.messages]
            elif step == "finish" and working:
                processed += len(working.result)
                working = queue.finish(working)
            elif step == "fail" and working:
                working = queue.fail(working, "it failed")
            elif step in ("close", "drain"):
                getattr(queue, step)()
            elif step == "commit" and (batches := await queue.next_commit()):
                for batch in batches:
                    stored[batch.partition] += batch.result
                    assert stored[batch.partition] == list(range(batch.next_offset))
                queue.committed(batches)
        assert await queue.next_commit() is None
        assert sum(map(len, stored.values())) == processed

    asyncio.run(play())


def test_a_sink_rests_by_whether_it_is_behind_and_not_after_an_empty_commit():
    sink = NeverWaits()
    sink.commit_interval_s, sink.backlog_interval_s = 1, 2
    queue = BatchQueue(sink, dict.fromkeys(PARTITIONS, 0))
    small, full = (
        queue.add(batch_of(partition, [Message(*partition, 0, 0, b"key", bytes(400))] * posts), 1000)
        for partition, posts in zip(PARTITIONS, (100, 1000), strict=True)
    )

    assert [sink.interval_after(each) for each in ([], [small], [small, full])] == [0, 1, 2]
