"""What a run was measured on."""

import os
import platform

from worker.cpus import usable_cores


def describe_machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {usable_cores()} cores, "
        f"load average {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"
    )
