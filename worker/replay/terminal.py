"""A summary for the terminal. All that comes from a post is shown as text, never as markup."""

import rich.table
from rich import box
from rich.console import Console

from worker.replay import tables
from worker.replay.summary import Summary
from worker.store.table import plain

ROWS = 15
PLAIN_WIDTH = 110
CHARACTERS_SHOWN = 200


def print_summary(summary: Summary, *, to_stderr: bool) -> None:
    console = Console(highlight=False, stderr=to_stderr)
    if not console.is_terminal:
        console.width = PLAIN_WIDTH
    for name, text in tables.overview(summary):
        console.print(plain(f"{name + ':':12}{text}"))
    shown = list(tables.headline_tables(summary))
    if scores := tables.detailed(summary):
        shown += [tables.confusion_table(scores.model)] if scores.model.polarity_decisions else []
        shown += [tables.group_table(kind, groups, ROWS) for kind, groups in tables.breakdowns(scores)]
    if summary.entities:
        shown.append(tables.entity_table(summary.entities, ROWS))
    if summary.comparison and summary.comparison.aspects:
        shown.append(tables.aspect_table(summary.comparison.aspects, ROWS))
    for table in shown:
        _print_table(console, table)
    if summary.comparison and summary.comparison.most_different:
        console.print("\nThe posts that differ most", style="bold")
        for post in summary.comparison.most_different:
            text = " ".join(post.text.split())
            text = text if len(text) <= CHARACTERS_SHOWN else text[:CHARACTERS_SHOWN] + "…"
            console.print(plain(f"  {post.topic}/{post.id}: {text}"))
            for side, labels in (("model", post.model), ("baseline", post.baseline)):
                listed = "  ".join(f"{tables.MARKS[mark]} {what}" for mark, what in tables.label_list(labels))
                console.print(plain(f"    {side:10}{listed}"), style="dim", no_wrap=True, overflow="ellipsis")


def _print_table(console: Console, table: tables.Table) -> None:
    console.print(f"\n{table.title}", style="bold")
    if table.rows:
        grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for at, heading in enumerate(table.header):
            grid.add_column(plain(heading), justify="right" if at else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(plain, row))
        console.print(grid)
    if table.note:
        console.print(plain(f" {table.note.strip()}"), style="dim")
