"""The totals as a table for the terminal."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worker.store.reader import Counts, EntityCounts

# Control characters, line separators, and the marks that would turn the rest of a row around.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(name: str) -> Text:
    """A name from a post, which neither Rich nor the terminal will take for a command."""
    return Text(UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], name))


def print_table(entities: Sequence[EntityCounts], top: int) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Entity / aspect", overflow="fold")
    for heading in ("Total", "Positive", "Neutral", "Negative", "Net"):
        table.add_column(heading, justify="right", no_wrap=True)
    if len(entities) > top:
        table.caption = f"{top:,} of {len(entities):,} entities: see --top and --json"
    for entity in entities[:top]:
        table.add_row(plain(entity["entity"]), *figures(entity["mentions"]), style="bold")
        for aspect, counts in sorted(entity["aspects"].items(), key=lambda item: -sum(item[1].values())):
            table.add_row(plain(f"  {aspect}"), *figures(counts))
    Console().print(table)


def figures(counts: Counts) -> list[str]:
    total = sum(counts.values())
    net = f"{(counts['positive'] - counts['negative']) / total:+z.0%}" if total else ""
    return [*(f"{count:,}" for count in (total, *counts.values())), net]
