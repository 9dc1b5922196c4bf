"""The results of `absa reproduce`, as one picture."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from training.papers.reproduce import ABLATION, Results
from training.papers.tables import MEASURES, SYSTEMS, TAGGERS, semeval_rows

# Marker, colour and fill for each of SYSTEMS. The colours are Okabe and Ito's, which colour blindness spares.
STYLES = (
    ("o", "#0072B2", "full"),
    ("o", "#0072B2", "none"),
    ("x", "#555555", "full"),
    ("D", "#D55E00", "full"),
)


def plot(results: Results, path: Path) -> None:
    measures = list(MEASURES) if results.constrained else []
    count = len(measures) + bool(results.gti)
    figure = Figure(figsize=(1.5 + 3.8 * count, 4.8), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for panel, measure in zip(panels, measures, strict=False):
        _semeval(panel, results, measure)
    if measures:
        panels[1].tick_params(labelleft=False)
        figure.legend(panels[0].lines, SYSTEMS, loc="outside lower left", ncols=len(SYSTEMS), frameon=False)
    if results.gti:
        _stompol(panels[-1], results)
        figure.legend(handles=panels[-1].lines, loc="outside lower right", ncols=2, frameon=False)
    for panel in panels:
        panel.invert_yaxis()
        panel.grid(color="#e5e5e5")
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_xlabel("percent")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "absa"}):  # small, and repeatable
        figure.savefig(path, metadata={"Date": None})


def _semeval(panel: Axes, results: Results, measure: str) -> None:
    rows = semeval_rows(results, measure)
    for figures, (marker, colour, fill) in zip(zip(*rows.values(), strict=True), STYLES, strict=True):
        panel.plot(figures, list(rows), marker, color=colour, fillstyle=fill)
    panel.set_title(f"INSIGHT-1: {MEASURES[measure][0].lower()}{MEASURES[measure][1:]}")


def _stompol(panel: Axes, results: Results) -> None:
    rows = list(ABLATION)
    for (tagger, label), colour in zip(TAGGERS.items(), ("#0072B2", "#009E73"), strict=True):
        found = {
            rows.index(row): s.polarity_accuracy or 0 for (t, row), s in results.gti.items() if t == tagger
        }
        if found:
            panel.plot(list(found.values()), list(found), "o-", color=colour, label=label)
    for (label, scores), colour in zip(results.stompol_others.items(), ("#555555", "#D55E00"), strict=True):
        panel.axvline(scores.polarity_accuracy or 0, color=colour, linestyle="--", label=label)
    panel.set_yticks(range(len(rows)), rows)
    panel.set_title("GTI: accuracy on STOMPOL")
