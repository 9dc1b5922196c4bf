"""The workers of a run. It stops one at a chosen moment, and notices any that ends unasked."""

import itertools
import math
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.faults.checker import PATIENCE_S
from worker.stack import Process
from worker.stack.launch import PYTHON_MODULE, environment

ROOT = Path(__file__).resolve().parents[2]
# The worker sets these itself, but the launcher imports numpy first.
ONE_THREAD = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}


class Worker(Process):
    is_leaving = False
    wakes_at = None  # while it is frozen
    saw_outage = False

    @property
    def has_joined(self):
        return "Joined the group" in self.log.read_text()

    def signal(self, number):
        os.kill(self.pid, number)


class Fleet:
    def __init__(self, config, size, flaws=()):
        self.size = size
        self.workers = []
        self.kafka_is_away = False
        self.command = [*PYTHON_MODULE, "tests.faults.launcher", config, *flaws]
        self.logs = (config.with_name(f"worker-{number}.log") for number in itertools.count())
        self.traps = config.with_name("traps")
        self.traps.mkdir()

    def close(self):
        for worker in self.workers:
            worker.kill()

    @property
    def staying(self):
        return [worker for worker in self.workers if not worker.is_leaving]

    def add(self):
        worker = Worker(
            "A worker", self.command, next(self.logs), environment(ONE_THREAD | {"PYTHONPATH": ROOT})
        )
        worker.start()
        self.workers.append(worker)
        return worker

    def kill(self, worker):
        worker.kill()
        self.workers.remove(worker)

    def dismiss(self, worker):
        worker.is_leaving = True
        worker.signal(signal.SIGTERM)

    def hold(self, moment, provoke=lambda: None):
        """Give the first worker that reaches the moment, stopped there."""
        (self.traps / moment).touch()

        def caught():
            for worker in self.workers:
                mark = self.traps / str(worker.pid)
                if mark.exists() and psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED:
                    mark.unlink()
                    return worker
            return None

        provoke()
        return self.wait_for(caught, f"a worker to reach {moment!r}")

    @contextmanager
    def frozen(self, worker, then_for):
        """Leave a held worker as it is during the block, and for some seconds after."""
        worker.wakes_at = math.inf
        yield
        worker.wakes_at = time.monotonic() + then_for

    @contextmanager
    def outage(self, seconds):
        """Wait with Kafka away, and then run the block, which brings it back."""
        self.kafka_is_away = True
        self.pause(seconds)
        yield
        self.kafka_is_away = False

    def wait_for(self, condition, what, seconds=PATIENCE_S):
        """Tend the workers until the condition gives something true, and return that."""
        deadline = time.monotonic() + seconds
        while True:
            self.tend()
            if result := condition():
                return result
            assert time.monotonic() < deadline, f"waited {seconds} s for {what}\n{self.last_words()}"
            time.sleep(0.05)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() >= end, "time to pass", seconds + PATIENCE_S)

    def tend(self):
        """Wake and replace workers, as is due."""
        for worker in list(self.workers):
            worker.saw_outage |= self.kafka_is_away
            if worker.exit_code is not None:
                # A worker that finds no Kafka at its start says so and ends, by design.
                is_excused = worker.is_leaving or (worker.saw_outage and not worker.has_joined)
                assert is_excused, f"{worker.log.name} ended by itself:\n{worker.log.read_text()[-3000:]}"
                self.kill(worker)
            elif worker.wakes_at and time.monotonic() > worker.wakes_at:
                worker.wakes_at = None
                worker.signal(signal.SIGCONT)
        if not self.kafka_is_away:
            while len(self.staying) < self.size or all(worker.wakes_at for worker in self.staying):
                self.add()

    def last_words(self):
        return "\n".join(f"{each.log.name}:\n{each.log.read_text()[-1500:]}" for each in self.workers)
