"""`absa reanalyze`"""

from pathlib import Path
from typing import Any

import click

from worker.cli import config_option


@click.command()
@click.option(
    "--since", metavar="WHEN", help="An age (12h, 7d) or a time, by the posts' own dates. [default: all]"
)
@click.option("--until", metavar="WHEN", help="The same, and excluded.")
@click.option("--entity", metavar="NAME", help="Only the posts that are now about this entity.")
@click.option(
    "--where", multiple=True, metavar="NAME:VALUE", help="topic, lang, rating, intent or an attribute."
)
@click.option("--text", default="", metavar="QUERY", help='Words, "a phrase", OR, -word and prefix*.')
@click.option(
    "--domain", metavar="NAME", help="Read them all in this domain. [default: the one that each had]"
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and publish nothing.")
@click.option("--restart", is_flag=True, help="Start anew, even if the same command was cut short.")
@click.option(
    "--examples", default=5, type=click.IntRange(0, 1000), show_default=True, help="Changed posts to quote."
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@config_option
def command(config: Path | None, **options: Any) -> None:
    """Analyse archived posts again, with the current model and watchlist, and publish the new versions.

    Edits, deletions and corrections stand, and live posts go first. If it is cut short, run it again.
    """
    from worker.cpus import limit_threads
    from worker.memory import tune_for_batches

    tune_for_batches()
    from worker.settings import load_settings

    limit_threads((settings := load_settings(config)).worker.threads)
    from worker.cli.reanalysing import reanalyse  # only now that the thread counts are set

    reanalyse(settings, **options)
