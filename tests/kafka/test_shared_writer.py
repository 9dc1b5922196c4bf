"""Partitions that share a transaction are fenced, and paused, as if each had its own."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiokafka import errors

from tests.agents.site import ids, post, posts
from tests.kafka.inline import analysing
from worker.kafka.admin import open_admin
from worker.kafka.errors import on_stray_error
from worker.kafka.messages import TopicPartition
from worker.kafka.progress import Progress, Tally
from worker.kafka.protocol import NO_MEMBER, Member
from worker.kafka.reader import open_reader
from worker.kafka.transactions import Output, TransactionalWriter


def with_writers(site, play):
    """`play` gets a function that opens a writer for some partitions' numbers."""

    async def run():
        asyncio.get_running_loop().set_exception_handler(on_stray_error)
        async with AsyncExitStack() as on_exit:
            admin = await on_exit.enter_async_context(open_admin(site.settings))
            reader = await on_exit.enter_async_context(open_reader(site.settings))
            await reader.topic_bounds(site.input)

            async def open_writer(*numbers, member=NO_MEMBER):
                partitions = [TopicPartition(site.input, number) for number in numbers]
                writer = TransactionalWriter(site.settings, reader, partitions, 100_000, member)
                on_exit.push_async_callback(writer.close)
                await writer.open(admin)
                return writer

            await play(open_writer)

    asyncio.run(run())


def test_a_member_that_the_group_has_left_behind_commits_nothing(make_site):
    async def play(open_writer):
        await open_writer(0)  # so that the group exists
        with pytest.raises(errors.ProducerFenced):
            await open_writer(1, member=Member(1, "gone"))

    with_writers(make_site(partitions=2), play)


def test_a_skip_shuts_out_whoever_writes_for_its_partition_under_another_id(make_site):
    async def play(open_writer):
        worker = await open_writer(0, 1)
        await open_writer(1)
        with pytest.raises(errors.ProducerFenced):
            await worker.commit({worker.partitions[1]: (Output(), 5)})

    with_writers(make_site(partitions=2), play)


def test_a_new_owner_waits_for_an_offset_that_is_pending_under_another_id(make_site, monkeypatch):
    async def no_fence(*_):
        """As when the id's new owner is slow."""

    async def play(open_writer):
        old = await open_writer(0, 1)
        await old.begin()
        await old.send_offset({old.partitions[1]: Progress(7, Tally(), old.topic_id)})
        opening = asyncio.create_task(open_writer(1))
        await asyncio.wait([opening], timeout=0.3)
        await old.end()
        assert (await opening).progress[old.partitions[1]].offset == 7

    monkeypatch.setattr(TransactionalWriter, "_fence_the_rest", no_fence)
    with_writers(make_site(partitions=2), play)


def test_partitions_share_transactions_and_one_that_the_broker_refuses_pauses_alone(make_site, monkeypatch):
    commit, shares = TransactionalWriter.commit, []

    async def refusing(writer, outputs):
        if any(output.records for output, _ in outputs.values()):
            shares.append(len(outputs))
        if any(key.endswith(b"/pbad") for output, _ in outputs.values() for key in output.records.keys):
            raise errors.MessageSizeTooLargeError
        await commit(writer, outputs)

    monkeypatch.setattr(TransactionalWriter, "commit", refusing)
    site = make_site(partitions=3)
    for number, values in enumerate([[post("bad")], posts(0, 5), posts(5, 10)]):
        site.send(values, partition=number)
    with analysing(site.settings) as agent:
        agent.wait_until(lambda: agent.tally.published == 10 and agent.status.paused)
        assert list(agent.status.paused) == [TopicPartition(site.input, 0)]
    assert max(shares) > 1
    assert site.record_ids() == ids(0, 10)
