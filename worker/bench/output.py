"""What the parts' reports share: the machine's description, and the style of a table."""

import os
import platform

from rich import box
from rich.table import Table

from worker.cpus import usable_cores


def describe_machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {usable_cores()} cores, "
        f"load average {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"
    )


def figures(title: str, *headings: str) -> Table:
    table = Table(title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
