"""Real workers, with a trap at each moment of their commits: python -m tests.faults.launcher CONFIG [FLAW].

It loads torch and the model once, and forks a worker whenever the next `worker-N.log` appears beside CONFIG.
Cold starts would take most of a run's CPU.

A file in the folder `traps` arms the moment that it is named for. The first worker to get there with work
in hand renames the file to its process id, and stops itself with SIGSTOP.
"""

import asyncio
import gc
import inspect
import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

from aiokafka import AIOKafkaProducer

import worker.app
import worker.kafka.group
import worker.store.shard
from absa_nn import Analyzer
from tests.faults.traffic import SENTENCES
from worker.cli import main
from worker.kafka.admin import Admin
from worker.kafka.transactions import TransactionalWriter
from worker.store.offsets import ShardWriter
from worker.store.shard import Shard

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

    wrap(TransactionalWriter, "open", "open")
    wrap(Admin, "progress", "read_progress")
    wrap(TransactionalWriter, "begin", "begin")
    wrap(TransactionalWriter, "send_records", "send_records", lambda _, records: records)
    wrap(TransactionalWriter, "send_dead_letters", "send_dead_letters", lambda _, letters: letters)
    wrap(TransactionalWriter, "send_offset", "send_offset")
    wrap(TransactionalWriter, "end", "end")
    wrap(ShardWriter, "resume", "resume")  # Redis's offsets are read by then
    wrap(Shard, "apply", "apply", lambda _, batch, *__: batch.posts)
    wrap(
        worker.store.shard, "decode_entry", "reapply"
    )  # Redis has answered with some posts' earlier versions


def take_out_transactions():
    async def nothing(_):
        pass

    async def commit_offset(self, progress):
        await self.reader.commit({partition: each.encode() for partition, each in progress.items()})

    AIOKafkaProducer.begin_transaction = AIOKafkaProducer.commit_transaction = nothing
    TransactionalWriter.producer_options = lambda _: {"enable_idempotence": True}
    TransactionalWriter.send_offset = commit_offset


def take_out_offset_check():
    assert OFFSET_CHECK in worker.store.shard.APPLY
    worker.store.shard.APPLY = worker.store.shard.APPLY.replace(OFFSET_CHECK, "")


FLAWS = {"no transactions": take_out_transactions, "no offset check": take_out_offset_check}


def fork_on_demand(folder):
    """Returns in each child. None is ever reaped, so the id of a dead one cannot pass to another process."""
    for number in itertools.count():
        log = folder / f"worker-{number}.log"
        while not log.exists():
            time.sleep(0.05)
        if not (pid := os.fork()):
            with log.open("ab") as file:
                os.dup2(file.fileno(), sys.stdout.fileno())
                os.dup2(file.fileno(), sys.stderr.fileno())
            return
        log.with_suffix(".pid").write_text(str(pid))


if __name__ == "__main__":
    config = Path(sys.argv[1])
    for flaw in sys.argv[2:]:
        FLAWS[flaw]()
    set_traps(config.with_name("traps"))
    worker.kafka.group.FETCH_WAIT_MS = 500  # idle fetches are much of the brokers' work
    analyzer = Analyzer.load(device="cpu")
    analyzer.analyze(SENTENCES)  # or each worker would load the compiled loops, or compile them
    Analyzer.load = lambda *_, **__: analyzer
    gc.freeze()
    fork_on_demand(config.parent)
    main(["worker", "--config", str(config)])
