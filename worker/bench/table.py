"""A run's figures, for the terminal."""

from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

LABELS = {
    "worker": "The whole worker",
    "no_transactions": "The same, no transactions",
    "forward": "Stock Faust, forwarding",
    "straightforward": "The straightforward build",
    "analyzer": "Analyzer alone",
}


def show(run: dict[str, Any]) -> Group:
    table = Table("CPU time a post, µs", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Posts", "Process", "Range", "Redis", "Kafka"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, label in LABELS.items():
        result = run["results"][name]
        rounds = result["cpu_us_by_round"]
        table.add_row(
            label,
            f"{result['posts']:,}",
            f"[bold]{result['cpu_us']:,.1f}",
            f"{min(rounds):,.0f}-{max(rounds):,.0f}",
            *(f"{result[key]:,.1f}" if result[key] else "" for key in ("redis_cpu_us", "broker_cpu_us")),
        )

    intro = Text(
        f"{run['posts']:,} posts, each on average {run['characters_per_post']:,} characters, "
        f"{run['entities_per_post']} entities and {run['opinions_per_post']} opinions.\n"
        f"{run['watched_entities']:,} watched entities. Model {run['model']}.\n{run['machine']}.",
    )
    notes: list[RenderableType] = []
    if run["made_up"]:
        notes.append("[yellow]The texts are made up. Name your own files for figures on real ones.")
    if run["repeated"]:
        notes.append(
            f"[yellow]The {run['distinct_texts']:,} texts were repeated, "
            "which flatters the worker's word cache."
        )
    verdict = (
        f"The worker is [bold]{run['speedup_over_forward']}x[/] as fast as stock Faust that only forwards,\n"
        f"and [bold]{run['speedup_over_straightforward']:.0f}x[/] as fast as the straightforward build.\n"
        f"Transactions take [bold]{run['transactions_cost_percent']}%[/] of its throughput."
    )
    return Group(intro, *notes, table, verdict)
