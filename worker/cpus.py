"""How many cores this process may use, and thread pools to match."""

import contextlib
import os
import sys
import threading
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that we may run on, or the container's CPU limit if that is less. At least one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Rounded down: with a thread too many, the kernel throttles all of them until the next period.
    return max(1, min([cores, *map(int, cgroup_limits(root))]))


def cgroup_limits(root: Path) -> list[float]:
    """In cores, of our control group and of each one above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    limits = []
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:  # cgroup v2
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):  # a container may see its own group as the top
            with contextlib.suppress(OSError, ValueError):  # no such folder, or "max"
                words = [
                    word for name in names for word in (root / mount / folder / name).read_text().split()
                ]
                quota, period = map(int, words)
                if quota > 0:
                    limits.append(quota / period)
    return limits


def thread_variables(threads: int) -> dict[str, str]:
    """Left alone, each of these libraries starts a thread for every core of the machine."""
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}


def limit_threads(wanted: int) -> int:
    """Return how many the libraries will use. They read it when imported, so call this first."""
    threads = min(wanted, usable_cores())
    os.environ.update(thread_variables(threads))
    return threads


def lower_thread_priority(nice: int) -> None:
    """For good. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # it is lower already
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), nice)
