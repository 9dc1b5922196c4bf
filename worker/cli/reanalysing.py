"""`absa reanalyze`: reach the archive, show the progress, and print what changed."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from tqdm import tqdm

from absa_nn import AbsaError
from absa_nn.results import POLARITIES
from worker.analysis.pipeline import Pipeline
from worker.cli.promoting import load_live
from worker.cli.remote import Serve, archive_or_serve
from worker.records import encode
from worker.replay.options import Bounds
from worker.replay.tables import MARKS
from worker.revisions.changes import LEFT_ALONE, Changes
from worker.revisions.pages import LocalPages, Page, Pages, Plan, Range
from worker.revisions.reanalysis import Reanalysis
from worker.revisions.standing import Positions
from worker.settings import Settings
from worker.store.archive.progress import Position
from worker.store.archive.search import parse
from worker.store.archive.selection import EVER
from worker.store.table import plain
from worker.web.parameters import by_name

ROWS = 15
LOG_EVERY_S = 30


class ServedPages:
    def __init__(self, serve: Serve) -> None:
        self._serve = serve

    def archived_to(self) -> Positions:
        return msgspec.convert(self._serve.get("/archive/positions"), dict[int, Position], str_keys=True)

    def plan(self, wanted: Range) -> Plan:
        return msgspec.json.decode(self._ask("/archive/plan", wanted), type=Plan)

    def page(self, plan: Plan) -> Page:
        return msgspec.json.decode(self._ask("/archive/page", plan), type=Page)

    def _ask(self, path: str, question: Range | Plan) -> bytes:
        with self._serve.open(path, {"of": encode(question)}) as response:
            return response.read()


def reanalyse(
    settings: Settings, since: str | None, until: str | None, entity: str | None, where: Sequence[str],
    text: str, domain: str | None, dry_run: bool, restart: bool, examples: int, as_json: bool,
) -> None:  # fmt: skip
    since = None if since == "all" else since
    bounds = Bounds.parse(since, until, ())
    start = bounds.since_ms // 1000 if bounds.since_ms else int(bounds.until_ms is not None)  # 0 is no date
    end = EVER[1] if bounds.until_ms is None else bounds.until_ms // 1000
    try:
        wanted = Range((start, end), entity, by_name(list(where)), text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--where") from None
    parse(text)  # a bad search is refused before anything opens

    with archive_or_serve(settings, catch_up=False) as archive:
        analyzer = asyncio.run(load_live(settings))
        if domain:
            analyzer.check_domain(domain)
        pages: Pages = ServedPages(archive) if isinstance(archive, Serve) else LocalPages(archive)
        run = Reanalysis(settings, Pipeline(settings, analyzer), pages, Changes(examples), domain, dry_run)
        job = analyzer.name, settings.entities, settings.aspects, since, until, entity, where, text, domain
        gc.freeze()  # or each full collection walks all of torch's objects

        async def go(progress: Progress) -> None:
            async with contextlib.AsyncExitStack() as on_exit:
                if not isinstance(archive, Serve):
                    from worker.agents.archive import archiving  # Faust is slow to import

                    await on_exit.enter_async_context(archiving(archive))
                await run.run(wanted, blake2b(repr(job).encode()).hexdigest(), restart, progress.report)

        with contextlib.closing(Progress()) as progress:
            try:
                asyncio.run(go(progress))
            except (AbsaError, KeyboardInterrupt) as stop:
                if dry_run or not run.changes.posts:
                    raise
                cause = stop if isinstance(stop, AbsaError) else "interrupted"
                raise AbsaError(f"{cause}. Run the same command to go on from there") from None
    summary = {"model": analyzer.name, "dry_run": dry_run, **run.changes.summary()}
    click.echo(encode(summary)) if as_json else print_summary(summary)


class Progress:
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None
        self._logged_at = time.monotonic()

    def report(self, plan: Plan) -> None:
        if self._bar is None:
            if plan.done:
                click.echo(f"Resuming after {plan.done:,} of {plan.posts:,} posts.", err=True)
            self._bar = tqdm(
                desc="Analysing",
                total=plan.posts,
                initial=plan.done,
                unit=" posts",
                unit_scale=True,
                leave=False,
                disable=None,
            )
        self._bar.update(plan.done - self._bar.n)
        if self._bar.disable and time.monotonic() - self._logged_at > LOG_EVERY_S:
            click.echo(f"Analysed {plan.done:,} of {plan.posts:,} posts.", err=True)
            self._logged_at = time.monotonic()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def print_summary(summary: dict[str, Any]) -> None:
    console, is_dry_run = Console(highlight=False, soft_wrap=True), summary["dry_run"]
    if not summary["posts"] and not any(summary["left_alone"].values()):
        console.print("No archived post matches. For older posts, try --since all.")
        return
    changed = f"{summary['relabelled']:,} {'would get' if is_dry_run else 'got'} other labels"
    console.print(plain(f"Analysed {summary['posts']:,} posts with {summary['model']}: {changed}."))
    for reason, count in summary["left_alone"].items():
        if count:
            console.print(f"Left alone: {count:,} {LEFT_ALONE[reason]}.")
    if rows := summary["changes"]:
        table = Table("Entity", "Aspect", box=box.SIMPLE_HEAD)
        for polarity in reversed(POLARITIES):
            table.add_column(polarity.capitalize(), justify="right")
        for row in rows[:ROWS]:
            figures = (f"{row[each]:+,}" if row[each] else "" for each in reversed(POLARITIES))
            table.add_row(plain(row["entity"]), plain(row["aspect"] or "(mentions)"), *figures)
        table.caption = f"{ROWS} of {len(rows):,} rows: see --json" if len(rows) > ROWS else None
        console.print(table)
    for example in summary["examples"]:
        console.print(plain(f"{example['key']}: {' '.join(example['text'].split())}"))
        for side in ("before", "after"):
            labels = (
                f"{MARKS[sign]} {entity} {aspect or ''}".strip() for entity, aspect, sign in example[side]
            )
            console.print(plain(f"  {side:8}{'  '.join(dict.fromkeys(labels)) or 'no entity'}"), style="dim")
    verb = "Without --dry-run, it publishes" if is_dry_run else "Published"
    console.print(f"{verb} {summary['published']:,} new versions.")
