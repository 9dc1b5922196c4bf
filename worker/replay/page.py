"""A summary as one HTML file, which needs no server and fetches nothing."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import jinja2

from worker.replay import plots, tables
from worker.replay.summary import Summary

ROWS = 100
DRAW = """
for (const plot of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(plot.dataset.figure);
  Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false });
}
"""


def write_page(summary: Summary, shortfalls: list[str], path: Path) -> None:
    scripts = [(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"), DRAW]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string((files(__package__) / "report.html").read_text("utf-8")).render(
        summary=summary,
        shortfalls=shortfalls,
        overview=tables.overview(summary),
        sections=list(_sections(summary)),
        verdicts=tables.verdicts,
        marks=tables.MARKS,
        scripts=scripts,
        hashes=hashes,
    )
    path.write_text(page, "utf-8")


def _sections(summary: Summary) -> Iterator[tuple[tables.Table, list[plots.Figure]]]:
    scores = tables.detailed(summary)
    for table in tables.headline_tables(summary):
        yield table, []
    if summary.entities:
        yield tables.entity_table(summary.entities, ROWS), [plots.of_entities(summary.entities)]
    if summary.comparison and summary.comparison.aspects:
        yield tables.aspect_table(summary.comparison.aspects, plots.ROWS), []
    if not scores:
        return
    sides = {"Model": scores.model, "Baseline": scores.baseline}
    if figures := [
        plots.of_confusion(card, side) for side, card in sides.items() if card and card.polarity_of
    ]:
        yield tables.confusion_table(scores.model), figures
    for kind, groups in tables.breakdowns(scores):
        drawn = (plots.of_groups(groups, measure, title) for measure, title in tables.MEASURES.items())
        yield tables.group_table(kind, groups, ROWS), [figure for figure in drawn if figure]
