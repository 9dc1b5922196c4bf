"""The real worker, with a trap at each moment of its commits: python -m tests.faults.launcher CONFIG [FLAW].

A file in the folder `traps`, beside CONFIG, arms the moment that it is named for. The first worker to get
there with work in hand renames the file to its process id, and stops itself with SIGSTOP.
"""

import asyncio
import inspect
import os
import random
import signal
import sys
from pathlib import Path

from aiokafka import AIOKafkaProducer

import worker.store.shard
import worker.stream.transaction
from worker.aggregate.follower import Follower
from worker.settings import load_settings
from worker.store.shard import Shard
from worker.stream.process import run_worker
from worker.stream.transaction import Transactions

OFFSET_CHECK = 'if not offsets_match() then return "stale" end'
LONGEST_DELAY_S = 0.003  # from a step's start to the moment "during" it


def set_traps(folder):
    def reach(moment):
        try:
            (folder / moment).rename(folder / str(os.getpid()))
        except FileNotFoundError:
            return
        signal.raise_signal(signal.SIGSTOP)

    def wrap(owner, function, step, has_work=lambda *_: True):
        original = getattr(owner, function)

        async def around(*arguments):
            if not has_work(*arguments):
                return await original(*arguments)
            reach(f"before {step}")
            delay = random.uniform(0, LONGEST_DELAY_S)
            timer = asyncio.get_running_loop().call_later(delay, reach, f"during {step}")
            try:
                result = await original(*arguments)
            finally:
                timer.cancel()
            reach(f"after {step}")
            return result

        def before(*arguments):
            reach(f"before {step}")
            return original(*arguments)

        setattr(owner, function, around if inspect.iscoroutinefunction(original) else before)

    wrap(Transactions, "open", "open")
    wrap(worker.stream.transaction, "read_progress", "read_progress")
    wrap(Transactions, "begin", "begin")
    wrap(Transactions, "send_records", "send_records", lambda _, records: records)
    wrap(Transactions, "send_letters", "send_letters", lambda _, letters: letters)
    wrap(Transactions, "send_offset", "send_offset")
    wrap(Transactions, "end", "end")
    wrap(Follower, "bounds", "resume", lambda _, partitions: partitions)  # Redis's offsets are read by then
    wrap(Shard, "apply", "apply", lambda _, batch, *__: batch.posts)
    wrap(worker.store.shard, "subtract", "reapply")  # Redis has answered with some posts' earlier versions


def take_out_transactions():
    async def nothing(_):
        pass

    async def commit_offset(self, progress):
        await self.consumer.commit({self.partition: progress.encode()})

    AIOKafkaProducer.begin_transaction = AIOKafkaProducer.commit_transaction = nothing
    Transactions.producer_options = lambda _: {"enable_idempotence": True}
    Transactions.send_offset = commit_offset


def take_out_offset_check():
    assert OFFSET_CHECK in worker.store.shard.APPLY
    worker.store.shard.APPLY = worker.store.shard.APPLY.replace(OFFSET_CHECK, "")


FLAWS = {"no transactions": take_out_transactions, "no offset check": take_out_offset_check}

if __name__ == "__main__":
    config = Path(sys.argv[1])
    for flaw in sys.argv[2:]:
        FLAWS[flaw]()
    set_traps(config.parent / "traps")
    run_worker(load_settings(config), config)
