"""Writes a file's records in input order, with a process pool for a large file."""

import multiprocessing
import os
import signal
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

POOL_AFTER_BYTES = 2 << 20  # analysed in this process, sooner than a pool would warm up
MIN_POOL_BATCH_BYTES = 16 << 10  # a smaller batch is not worth sending to the pool
BATCHES_PER_JOB = 3  # in flight at once, so that no process waits for the reader


class BatchResult(NamedTuple):
    lines: bytes  # the records, as JSON Lines
    refused: list[tuple[int, str]]  # line number, reason
    skipped: Counter[str]


class FileAnalysis:
    def __init__(
        self, reader: FileReader, pipeline: Pipeline, source: InputSettings, jobs: int,
        write: Callable[[bytes], None],
    ) -> None:  # fmt: skip
        self._write_lines = write
        self._reader = reader
        self._analyse = partial(_analyse, pipeline, source)
        self._jobs = jobs
        self._pool: ProcessPoolExecutor | None = None
        self._in_flight: deque[Future[BatchResult]] = deque()
        self._skipped: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        """Returns the number of rows that had no record to write, by reason."""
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
            for batch in self._reader.batches(before_waiting=self._drain):
                size = sum([len(row.value or b"") for row in batch])
                if (
                    self._jobs > 1
                    and read >= POOL_AFTER_BYTES
                    and (size >= MIN_POOL_BATCH_BYTES or self._in_flight)
                ):
                    self._submit(batch)
                    self._drain(leave=BATCHES_PER_JOB * self._jobs)
                else:
                    self._write(self._analyse(batch))
                read += size
        except AbsaError:
            self._drain()  # what came before the damage is good
            raise
        self._drain()

    def _submit(self, batch: list[Row]) -> None:
        # Forked at the first batch, so they share the loaded model. They inherit the blocked signal too, and
        # so leave Ctrl-C to us.
        self._pool = self._pool or ProcessPoolExecutor(
            self._jobs, multiprocessing.get_context("fork"), _start_job, (self._analyse,)
        )
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._in_flight.append(self._pool.submit(_analyse_in_job, msgpack.encode(batch)))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _drain(self, leave: int = 0) -> None:
        while len(self._in_flight) > leave:
            self._write(self._in_flight.popleft().result())

    def _write(self, result: BatchResult) -> None:
        self._write_lines(result.lines)
        for line, reason in result.refused:
            self._reader.report(line, reason)
        self._skipped += result.skipped


def _analyse(pipeline: Pipeline, source: InputSettings, batch: list[Row]) -> BatchResult:
    outcome = pipeline.process(source, None, batch)
    return BatchResult(
        b"\n".join([*(record for _, _, record in outcome.records if record is not None), b""]),
        [(batch[index].offset, reason) for index, reason in outcome.refused],
        outcome.skipped + Counter({"deleted or dropped": len(outcome.records) - outcome.analysed}),
    )


_job_analyse: Callable[[list[Row]], BatchResult]  # set in a forked process only


def _start_job(analyse: Callable[[list[Row]], BatchResult]) -> None:
    global _job_analyse
    _job_analyse = analyse
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's processes would otherwise wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _analyse_in_job(batch: bytes) -> BatchResult:
    return _job_analyse(msgpack.decode(batch, type=list[Row]))  # far quicker than pickle
