"""How a process that analyses batch after batch should handle its memory."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_for_batches() -> None:
    """Call it before importing torch, whose import it also shortens."""
    collect_seldom()
    keep_freed_memory()


def collect_seldom() -> None:
    """A batch makes tens of thousands of short-lived objects, and hardly a cycle."""
    gc.set_threshold(100_000)


def keep_freed_memory() -> None:
    """glibc would return each batch's buffers to the kernel, and page-fault on every page of the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)


def return_freed_memory() -> None:
    """glibc keeps for each thread the most that it ever held."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
