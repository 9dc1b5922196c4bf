"""Writes a file's records to standard output in input order, sharing a large file among processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import NamedTuple

from msgspec import msgpack

from absa_nn import AbsaError
from worker.analysis.pipeline import Pipeline
from worker.ingest.files.reader import FileReader, Row
from worker.sections import InputSettings

SOLO_BYTES = 2 << 20  # this much is done sooner than other processes would warm up
MIN_SHARED_BYTES = 16 << 10  # a smaller batch is not worth the trip
BATCHES_A_JOB = 3  # under way at once, so that none waits for the reader


class Answer(NamedTuple):
    """To a batch of rows."""

    lines: bytes
    refused: list[tuple[int, str]]  # line number, reason
    skipped: Counter[str]


class FileAnalysis:
    def __init__(self, reader: FileReader, pipeline: Pipeline, source: InputSettings, jobs: int) -> None:
        self._reader = reader
        self._answer = partial(_answer, pipeline, source)
        self._jobs = jobs
        self._pool: ProcessPoolExecutor | None = None
        self._under_way: deque[Future[Answer]] = deque()
        self._skipped: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        """Gives the number of rows that had no record to write, by reason."""
        try:
            self._write_all()
        except BrokenProcessPool:
            raise AbsaError("one of the processes was killed, as for lack of memory: try --jobs 1") from None
        finally:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)
        return self._skipped

    def _write_all(self) -> None:
        read = 0
        try:
            for batch in self._reader.batches(before_waiting=self._catch_up):
                size = sum([len(row.value or b"") for row in batch])
                if self._jobs > 1 and read >= SOLO_BYTES and (size >= MIN_SHARED_BYTES or self._under_way):
                    self._share(batch)
                    self._catch_up(but_for=BATCHES_A_JOB * self._jobs)
                else:
                    self._write(self._answer(batch))
                read += size
        except AbsaError:
            self._catch_up()  # what came before the damage is good
            raise
        self._catch_up()

    def _share(self, batch: list[Row]) -> None:
        # Forked at the first batch, so they share the loaded model. They inherit the blocked signal too, and
        # so leave Ctrl-C to us.
        self._pool = self._pool or ProcessPoolExecutor(
            self._jobs, multiprocessing.get_context("fork"), _start_job, (self._answer,)
        )
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._under_way.append(self._pool.submit(_answer_in_job, msgpack.encode(batch)))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _catch_up(self, but_for: int = 0) -> None:
        while len(self._under_way) > but_for:
            self._write(self._under_way.popleft().result())

    def _write(self, answer: Answer) -> None:
        sys.stdout.buffer.write(answer.lines)
        sys.stdout.buffer.flush()
        for line, reason in answer.refused:
            self._reader.report(line, reason)
        self._skipped += answer.skipped


def _answer(pipeline: Pipeline, source: InputSettings, batch: list[Row]) -> Answer:
    outcome = pipeline.process(source, None, batch)
    return Answer(
        b"\n".join([*(record for _, _, record in outcome.records if record is not None), b""]),
        [(batch[index].offset, reason) for index, reason in outcome.refused],
        outcome.skipped + Counter({"deleted or dropped": len(outcome.records) - outcome.analysed}),
    )


_job_answer: Callable[[list[Row]], Answer]  # set in a forked process only


def _start_job(answer: Callable[[list[Row]], Answer]) -> None:
    global _job_answer
    _job_answer = answer
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's processes would wait for ever on one that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _answer_in_job(batch: bytes) -> Answer:
    return _job_answer(msgpack.decode(batch, type=list[Row]))  # far quicker than pickle
