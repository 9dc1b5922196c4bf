"""A summary as one HTML file with plotly.js figures, which needs no server and fetches nothing."""

import base64
import hashlib
import html
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from absa_nn.results import POLARITIES
from training.bootstrap import Estimate
from training.scoreboard import Card
from worker.replay import tables
from worker.replay.comparison import EntityShift
from worker.replay.scores import Group
from worker.replay.summary import Summary

Figure = dict[str, Any]

PLOT_ROWS = 20
ROW_PIXELS = 30
LABEL_LENGTH = 32
COLOURS = {"Model": "#4b48d6", "Baseline": "#8a93a6"}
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
        label_list=tables.label_list,
        marks=tables.MARKS,
        scripts=scripts,
        hashes=hashes,
    )
    path.write_text(page, "utf-8")


def _sections(summary: Summary) -> Iterator[tuple[tables.Table, list[Figure]]]:
    scores = tables.detailed(summary)
    for table in tables.headline_tables(summary):
        yield table, []
    if summary.entities:
        yield tables.entity_table(summary.entities, ROWS), [plot_entities(summary.entities)]
    if summary.comparison and summary.comparison.aspects:
        yield tables.aspect_table(summary.comparison.aspects, PLOT_ROWS), []
    if not scores:
        return
    sides = {"Model": scores.model, "Baseline": scores.baseline}
    if figures := [plot_confusion(card, side) for side, card in sides.items() if card and card.polarity_of]:
        yield tables.confusion_table(scores.model), figures
    for kind, groups in tables.breakdowns(scores):
        drawn = (plot_groups(groups, measure, title) for measure, title in tables.MEASURES.items())
        yield tables.group_table(kind, groups, ROWS), [figure for figure in drawn if figure]


def _intervals(names: Sequence[str], sides: dict[str, list[Estimate | None]], axis: str) -> Figure:
    """A row for each name, with each side's score and interval."""
    traces = []
    for (side, estimates), offset in zip(sides.items(), (-0.16, 0.16), strict=False):
        found = {row: each for row, each in enumerate(estimates) if each}
        bars = {
            "array": [each.high - each.value for each in found.values()],
            "arrayminus": [each.value - each.low for each in found.values()],
        }
        rows = [row + offset * (len(sides) > 1) for row in found]
        trace = _dots(side, [each.value for each in found.values()], rows)
        traces.append(trace | {"error_x": bars | {"width": 0, "color": COLOURS[side]}})
    return _by_row(traces, names, {"title": {"text": axis}, "range": [-2, 102]})


def plot_groups(groups: dict[str, Group], measure: str, axis: str) -> Figure | None:
    shown = dict(
        [(name, group) for name, group in groups.items() if getattr(group.model, measure)][:PLOT_ROWS]
    )
    sides = {"Model": [getattr(group.model, measure) for group in shown.values()]}
    if any(group.baseline for group in shown.values()):
        sides["Baseline"] = [getattr(group.baseline, measure) for group in shown.values()]
    return _intervals(list(shown), sides, axis) if shown else None


def plot_entities(entities: Sequence[EntityShift]) -> Figure:
    shown, rows = entities[:PLOT_ROWS], list(range(PLOT_ROWS))
    ours, theirs = (
        [each.model.net for each in shown],
        [each.baseline.net if each.baseline else None for each in shown],
    )
    traces = [_dots("Model", ours, rows)]
    if any(each.baseline for each in shown):
        link = {
            "x": [net for pair in zip(theirs, ours, strict=True) for net in (*pair, None)],
            "y": [row for row in rows for _ in range(3)],
            "mode": "lines",
            "line": {"color": "#c3c9d6", "width": 3},
            "showlegend": False,
            "hoverinfo": "skip",
        }
        traces = [link, _dots("Baseline", theirs, rows, 15), *traces]  # larger, to show under an equal one
    axis = {
        "title": {"text": "Net sentiment"},
        "range": [-104, 104],
        "zeroline": True,
        "zerolinecolor": "#c3c9d6",
    }
    return _by_row(traces, [each.entity for each in shown], axis)


def plot_confusion(card: Card, side: str) -> Figure:
    """Shaded by the share of each gold polarity, so that a rare one shows too."""
    counts = [[found[polarity] for polarity in POLARITIES] for found in card.confusion.values()]
    trace = {
        "type": "heatmap",
        "x": POLARITIES,
        "y": list(card.confusion),
        "z": [[count / (sum(row) or 1) for count in row] for row in counts],
        "text": counts,
        "texttemplate": "%{text:,}",
        "hovertemplate": "%{z:.0%} of gold %{y}<extra></extra>",
        "colorscale": [[0, "#f5f6f9"], [1, COLOURS[side]]],
        **{"zmin": 0, "zmax": 1, "showscale": False, "xgap": 3, "ygap": 3},
    }
    bare = {"showgrid": False, "automargin": True}
    axes = {
        "xaxis": bare | {"title": {"text": side}},
        "yaxis": bare | {"title": {"text": "Gold", "standoff": 12}, "autorange": "reversed"},
    }
    return {"data": [trace], "layout": _layout(260) | axes}


def _dots(side: str, values: Sequence[float | None], rows: Sequence[float], size: int = 9) -> Figure:
    marker = {"color": COLOURS[side], "size": size}
    return {
        "name": side,
        "x": values,
        "y": rows,
        "mode": "markers",
        "marker": marker,
        "hovertemplate": "%{x:.1f}",
    }


def _by_row(traces: list[Figure], names: Sequence[str], axis: Figure) -> Figure:
    # plotly.js reads tags in a label, and names come from strangers.
    labels = [
        html.escape(name[:LABEL_LENGTH] + "…" * (len(name) > LABEL_LENGTH), quote=False) for name in names
    ]
    grid = {"gridcolor": "#eceef3", "zeroline": False, "automargin": True}
    rows = {"tickvals": list(range(len(names))), "ticktext": labels, "range": [len(names) - 0.5, -0.5]}
    legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
    layout = {"xaxis": grid | axis, "yaxis": grid | rows, "legend": legend, "showlegend": len(traces) > 1}
    return {"data": traces, "layout": _layout(90 + ROW_PIXELS * len(names)) | layout}


def _layout(height: int) -> Figure:
    font = {"family": "system-ui, sans-serif", "color": "#161b28"}
    return {"height": height, "margin": {"l": 10, "r": 10, "t": 30, "b": 45}, "font": font, "dragmode": False}
