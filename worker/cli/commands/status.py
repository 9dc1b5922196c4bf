from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from absa_nn import AbsaError
from worker.cli import config_option

if TYPE_CHECKING:
    from worker.settings import Settings


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--collectors", "only_collectors", is_flag=True, help="Show the collectors alone, as for JSON.")
@config_option
def command(as_json: bool, only_collectors: bool, config: Path | None) -> None:
    """Show each input partition's lag, and what became of its messages so far; then each collector."""
    import asyncio
    import contextlib
    import json

    from worker.kafka.admin import open_admin
    from worker.kafka.messages import TopicPartition
    from worker.kafka.reader import open_reader
    from worker.kafka.workers import describe_loss
    from worker.settings import load_settings
    from worker.store.reader import Reader

    settings = load_settings(config)

    async def read_rows() -> list[dict[str, Any]]:
        rows = []
        async with open_admin(settings) as admin, open_reader(settings) as reader:
            for source in settings.inputs:
                held = await reader.topic_bounds(source.topic)
                for partition, progress in (await admin.progress(settings.group, held)).items():
                    offsets = {"offset": progress.offset, "lag": progress.lag(held[partition])}
                    lost = {"lost": progress.lost(held[partition])}
                    rows.append(partition._asdict() | offsets | vars(progress.tally) | lost)
        return rows

    if only_collectors:
        show_collectors(settings, as_json)
        return

    async def read_problems() -> list[str]:
        async with contextlib.aclosing(Reader(settings)) as counts:
            return (await counts.health()).problems

    rows = asyncio.run(read_rows())
    for row in rows:
        if row["lost"]:
            loss = describe_loss(TopicPartition(row["topic"], row["partition"]), row["lost"])
            click.echo(f"Warning: posts are lost: {loss}.", err=True)
    with contextlib.suppress(AbsaError):  # analysis goes on without Redis
        for problem in asyncio.run(read_problems()):
            click.echo(f"Warning: the totals may be wrong: {problem}", err=True)
    if as_json:
        click.echo(json.dumps(rows))
        return
    width = max(len(row["topic"]) for row in rows) + 5
    click.echo(f"{'input':{width}} {'lag':>12} {'published':>12} {'dead letters':>12}  skipped")
    for row in rows:
        name = f"{row['topic']}/{row['partition']}"
        skipped = ", ".join(f"{count} {reason}" for reason, count in row["skipped"].most_common()) or "0"
        click.echo(
            f"{name:{width}} {row['lag']:12} {row['published']:12} {row['dead_letters']:12}  {skipped}"
        )
    if settings.collectors:
        show_collectors(settings, as_json)


def show_collectors(settings: "Settings", as_json: bool) -> None:
    import asyncio
    import json
    from contextlib import aclosing

    from worker.store.collectors import CollectorStatus, read_statuses
    from worker.store.generations import Store

    async def read() -> list[CollectorStatus]:
        async with aclosing(Store(settings)) as store:
            return await read_statuses(store.redis, settings)

    statuses = asyncio.run(read())
    if as_json:
        click.echo(json.dumps([each.model_dump(mode="json") for each in statuses]))
        return
    for each in statuses:
        last = f"{each.succeeded:%Y-%m-%d %H:%M} UTC" if each.succeeded else "never"
        counts = f"posts {each.posts:,}, deletions {each.deletions:,}, unreadable {each.unreadable:,}"
        click.echo(f"{each.name}: {each.state}; last read {last}; {counts}; {each.error or ''}".rstrip("; "))
