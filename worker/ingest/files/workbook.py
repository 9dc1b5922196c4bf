"""A workbook's rows, which a child process unpacks into a temporary file.

calamine holds a whole sheet as a full grid, and aborts its process if that does not fit. A file of a few
kilobytes can ask for gigabytes. The child runs this file, which therefore imports little.
"""

import errno
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

MAX_BYTES = 1 << 30  # of the child's memory, and of the temporary file
_CELLS_A_BLOCK = 10_000
_EXIT_TOO_LARGE, _EXIT_DISK_FULL = 3, 4

_one_child = threading.Lock()  # or a server's uploads would each take MAX_BYTES


class TooLarge(Exception):
    pass


class DiskFull(Exception):
    pass


def unpack(workbook: IO[bytes], chosen: str | None, spool: IO[bytes]) -> dict[str, list[int]]:
    """For each sheet, where its blocks are in `spool`. With none `chosen`, hidden sheets are left out."""
    command = [sys.executable, "-P", __file__, str(MAX_BYTES), *([] if chosen is None else [chosen])]
    with _one_child:
        child = subprocess.run(command, stdin=workbook, stdout=spool, stderr=subprocess.PIPE, check=False)
    if child.returncode in (_EXIT_TOO_LARGE, -signal.SIGABRT, -signal.SIGKILL, -signal.SIGXFSZ):
        raise TooLarge
    if child.returncode == _EXIT_DISK_FULL:
        raise DiskFull
    if child.returncode:
        raise ValueError(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    blocks: dict[str, list[int]] = {}
    end, position = spool.seek(0, 2), 0
    while spool.seek(position) < end:
        title, size = pickle.load(spool)
        blocks.setdefault(title, []).append(start := spool.tell())
        position = start + size
    return blocks


def read_block(spool: IO[bytes], position: int) -> list[list[Any]]:
    """Rows, without their last empty cells."""
    spool.seek(position)
    rows: list[list[Any]] = pickle.load(spool)
    return rows


def _write_sheets(workbook: IO[bytes], chosen: str | None, spool: IO[bytes]) -> None:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def write(title: str, rows: Sequence[list[Any]]) -> None:
        block = pickle.dumps(rows)
        spool.write(pickle.dumps((title, len(block))) + block)

    book = CalamineWorkbook.from_filelike(workbook)
    for each in book.sheets_metadata:
        if each.typ == SheetTypeEnum.WorkSheet and (chosen or each.visible == SheetVisibleEnum.Visible):
            write(each.name, [])
            if chosen in (None, each.name):
                for rows in _blocks(book.get_sheet_by_name(each.name, load_merged_cells=False)):
                    write(each.name, rows)


def _blocks(sheet: Any) -> Iterator[list[list[Any]]]:
    if not sheet.start:
        return
    rows, margin = sheet.iter_rows(), [""] * sheet.start[1]  # it gives the empty rows above, but no columns
    while block := [margin + row for row in islice(rows, _CELLS_A_BLOCK // (sheet.end[1] + 1) + 1)]:
        for row in block:
            while row and row[-1] == "":
                row.pop()
        yield block


def _main(max_bytes: int, chosen: str | None) -> None:
    limits = {resource.RLIMIT_AS: max_bytes, resource.RLIMIT_FSIZE: max_bytes, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError):  # it is lower already, or macOS has no such limit
            resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        _write_sheets(sys.stdin.buffer, chosen, sys.stdout.buffer)
        sys.stdout.flush()
    except MemoryError:
        sys.exit(_EXIT_TOO_LARGE)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            os._exit(_EXIT_DISK_FULL)  # a last flush would fail too, and change the status
        sys.exit(_EXIT_TOO_LARGE if "Cell limit exceeded" in str(error) else str(error))


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None)
