"""The results of `absa reproduce`, as Markdown tables."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from absa_nn.models.gti.taggers import TaggerName
from training.domains import SEMEVAL_DOMAINS
from training.papers.published import Pair
from training.papers.reproduce import ABLATION, Results

MEASURES = {"aspect_f1": "Aspect F1", "polarity_accuracy": "Polarity accuracy"}
SYSTEMS = ("Ours", "Paper", "Winner", "Default model")
TAGGERS: dict[TaggerName, str] = {"spacy": "Lemmas and tags", "simplemma": "Lemmas only"}


def semeval_rows(results: Results, measure: str) -> dict[str, list[float]]:
    """For each pair, and for their mean, a figure for each of SYSTEMS."""
    rows = {
        _label(pair): [
            getattr(each, measure) for each in (ours, pair.paper, pair.winner, results.default[pair])
        ]
        for pair, ours in results.constrained.items()
    }
    return rows | {"Mean": [fmean(column) for column in zip(*rows.values(), strict=True)]}


def tables(results: Results) -> str:
    return "\n\n".join(
        [*_insight(results), *_gti(results), f"The default model is `{results.default_model}`."]
    )


def _insight(results: Results) -> Iterator[str]:
    if results.constrained:
        for measure, title in MEASURES.items():
            rows = [[label, *figures] for label, figures in semeval_rows(results, measure).items()]
            yield _table([f"INSIGHT-1, constrained: {title[0].lower()}{title[1:]}", *SYSTEMS], rows)
    if results.pretrained:
        yield _table(
            [f"INSIGHT-1 with `{results.vectors}`", "Aspect F1", "Paper, GloVe", "Accuracy", "Paper, GloVe"],
            [
                [
                    _label(pair),
                    *(getattr(each, name) for name in MEASURES for each in (ours, pair.paper_pretrained)),
                ]
                for pair, ours in results.pretrained.items()
            ],
        )


def _gti(results: Results) -> Iterator[str]:
    if not results.gti:
        return
    taggers = [tagger for tagger in TAGGERS if any(tagger == each for each, _ in results.gti)]
    complete = {f"GTI, {TAGGERS[each].lower()}": results.gti[each, list(ABLATION)[-1]] for each in taggers}
    yield _table(
        ["STOMPOL", "Accuracy", "Macro-F1"],
        [
            [name, s.polarity_accuracy, s.polarity_macro_f1]
            for name, s in (complete | results.stompol_others).items()
        ],
    )
    rows: dict[str, list[str | float | None]] = {row: [row] for row in ABLATION}
    for tagger in taggers:
        before = None
        for row, cells in rows.items():
            scores = results.gti.get((tagger, row))
            accuracy = scores.polarity_accuracy if scores else None
            cells += [accuracy, None if accuracy is None or before is None else f"{accuracy - before:+.1f}"]
            before = before if accuracy is None else accuracy
    headings = [heading for tagger in taggers for heading in (TAGGERS[tagger], "Change")]
    yield _table(["GTI's ablation: accuracy", *headings], list(rows.values()))


def _label(pair: Pair) -> str:
    return f"{pair.language.title()} {SEMEVAL_DOMAINS.get(pair.subject, pair.subject)}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    cells = [[f"{x:.1f}" if isinstance(x, float) else str(x or "") for x in row] for row in (headings, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = (" | ".join([label.ljust(first), *map(str.rjust, rest, widths)]) for label, *rest in cells)
    return "\n".join(f"| {line} |" for line in lines)
