"""Running readers' queries: each on a thread and a client of its own, within limits of time and memory."""

import asyncio
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from clickhouse_connect.driver.exceptions import ClickHouseError
from numpy.typing import NDArray

from absa_nn import AbsaError
from worker.store.archive.database import Archive
from worker.store.archive.selection import Filter, Scope, Selection
from worker.store.counts import Interval
from worker.store.spellings import Spellings

Result = TypeVar("Result")
Rows = Sequence[Sequence[Any]]

THREADS = 64
MB = 2**20
LIMITS = {
    "max_execution_time": 10,
    "max_memory_usage": 500 * MB,
    "max_memory_usage_for_user": 800 * MB,  # of all queries together
    "use_text_index_postings_cache": 0,  # it would grow to 2 GB
    "max_bytes_before_external_group_by": 150 * MB,
    "max_bytes_before_external_sort": 100 * MB,
}
TIMEOUT_EXCEEDED, MEMORY_LIMIT_EXCEEDED = 159, 241


class Stopped(AbsaError):
    """The query would have taken too long, or too much memory."""


class ArchiveReader:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.spellings = Spellings()
        self.apply_theme: Callable[[str, Selection, float | None], int]  # set by ArchiveThemes
        self._threads = ThreadPoolExecutor(THREADS, "query")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def select(self, scope: Scope, intervals: Sequence[Interval], wanted: Filter) -> Selection:
        return Selection(scope, intervals, wanted, self.archive.text_since())

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def query(self, sql: str, selection: Selection) -> Rows:
        def query() -> Rows:
            parameters = self._parameters(selection, LIMITS["max_execution_time"])
            with self._explained(), self.archive.client() as client:
                return client.query(sql, parameters, LIMITS).result_rows

        return await self.run(query)

    def array(self, sql: str, selection: Selection, row: np.dtype[Any]) -> NDArray[Any]:
        """It blocks. The columns must be the fields of `row`, in type and order."""
        parameters = self._parameters(selection, LIMITS["max_execution_time"])
        # Given apart, the embedded client would set and restore each limit by a query of its own.
        limited = f"{sql} SETTINGS {', '.join(f'{name} = {value}' for name, value in LIMITS.items())}"
        with self._explained(), self.archive.client() as client:
            return np.frombuffer(client.raw_query(limited, parameters, fmt="RowBinary"), row)

    def stream(self, sql: str, selection: Selection, rows_a_block: int) -> Generator[Rows, None, None]:
        """It blocks, and has no limit of time, since the reader sets the pace."""
        limits = LIMITS | {"max_execution_time": 0, "max_block_size": rows_a_block}
        parameters = self._parameters(selection, None)
        with (
            self._explained(),
            self.archive.client() as client,
            client.query_row_block_stream(sql, parameters, limits) as blocks,
        ):
            yield from blocks

    def _parameters(self, selection: Selection, wait_s: float | None) -> dict[str, object]:
        if not selection.theme:
            return selection.parameters
        return selection.parameters | {
            "rule": self.apply_theme(selection.theme, selection.candidates, wait_s)
        }

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with self.archive.explained():
            try:
                yield
            except ClickHouseError as error:
                limit = {
                    TIMEOUT_EXCEEDED: f"{LIMITS['max_execution_time']} s",
                    MEMORY_LIMIT_EXCEEDED: "the memory that it may use",
                }.get(getattr(error, "code", 0))
                if not limit:
                    raise
                raise Stopped(
                    f"the query was stopped at {limit}: narrow the range, or add an entity or a filter"
                ) from None
