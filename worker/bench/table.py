"""A run's figures, for the terminal."""

from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

LABELS = {
    "worker": "The whole worker",
    "no_transactions": "No transactions",
    "floor": "Floor: a bare copy",
    "forward": "Stock Faust",
    "straightforward": "Straightforward",
    "analyzer": "Analyzer alone",
}
STAGES = {
    "read": "Reading the posts",
    "watchlist": "The watchlist",
    "model": "The model",
    "records": "Writing the records",
    "aggregate": "Counting them",
    "kafka": "Kafka, and the rest",
}


def show(run: dict[str, Any]) -> Group:
    table = figures("CPU µs a post", "Posts", "Cold", "Warm", "Range", "Redis", "Kafka")
    for name, label in LABELS.items():
        result = run["results"][name]
        rounds = result["cpu_us_by_round"]
        table.add_row(
            label,
            f"{result['posts']:,}",
            f"{result['cold_cpu_us']:,.1f}",
            f"[bold]{result['cpu_us']:,.1f}",
            f"{min(rounds):,.0f}-{max(rounds):,.0f}",
            *(f"{result[key]:,.1f}" if result[key] else "" for key in ("redis_cpu_us", "broker_cpu_us")),
        )
    worker, floor = (run["results"][name]["cpu_us"] for name in ("worker", "floor"))
    stages = figures("The worker's stages, warm", "µs", "Share", "Floors")
    for name, label in STAGES.items():
        spent = run["stages_cpu_us"][name]
        stages.add_row(label, f"{spent:,.1f}", f"{spent / worker:.0%}", f"{spent / floor:.1f}")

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
    summary = (
        f"The worker is [bold]{run['speedup_over_forward']}x[/] as fast as stock Faust that only forwards "
        f"({run['cold_speedup_over_forward']}x cold),\n"
        f"and [bold]{run['speedup_over_straightforward']:.0f}x[/] as fast as the straightforward build "
        f"({run['cold_speedup_over_straightforward']:.0f}x cold).\n"
        f"Transactions take [bold]{run['transactions_cost_percent']}%[/] of its throughput. "
        f"Its peak memory is [bold]{run['peak_memory_mb']:,} MB[/]."
    )
    return Group(intro, *notes, table, stages, summary)


def figures(title: str, *headings: str) -> Table:
    table = Table(title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
