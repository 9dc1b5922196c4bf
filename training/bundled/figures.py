"""Prints the model card's tables: python -m training.bundled.figures --help"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from absa_nn import Analyzer, Result
from absa_nn.models.base import Model
from absa_nn.models.registry import load_model
from absa_nn.results import GENERAL
from training.bootstrap import Estimate
from training.bundled import brand_talk
from training.bundled.corpora import M_ABSA_DOMAINS
from training.bundled.measures import calibration_error, evidence_overlap, matches
from training.device import use_device
from training.documents import Corpus, Document
from training.domains import semeval_domain
from training.evaluate import evaluate, read_for, score
from training.papers.published import PAIRS
from training.papers.runs import insight_run
from training.readers import read_corpus
from training.readers.labels import sign
from training.scoreboard import Card

VADER_NEUTRAL_BAND = 0.05  # as its makers advise
_VADER = SentimentIntensityAnalyzer()
MEASURES = {"aspect_f1": "Aspect F1", "polarity_accuracy": "Polarity accuracy"}
_SUBTASK_B = "semeval2017/SemEval2017-task4-test.subtask-BD.english.txt"
TARGETED = (
    ("MAMS ACSA", "mams/acsa/test.xml", "restaurants", "polarity_accuracy"),
    ("MAMS ATSA", "mams/atsa/test.xml", GENERAL, "polarity_accuracy"),
    ("SemEval-2017 4 B", _SUBTASK_B, GENERAL, "polarity_mean_recall"),
    ("Dong et al.", "dong2014/test.raw", GENERAL, "polarity_accuracy"),
    ("STOMPOL", "stompol/stompol-test-tagged.xml", GENERAL, "polarity_accuracy"),
)  # fmt: skip
Row = Sequence[str | float | Estimate | None]


def table(heading: Sequence[str], rows: Iterable[Row]) -> str:
    def cell(value: str | float | Estimate | None) -> str:
        if isinstance(value, Estimate):
            return f"{value.value:.1f} ({value.low:.1f} to {value.high:.1f})"
        return value if isinstance(value, str) else "" if value is None else f"{value:.1f}"

    lines = [heading, ["---"] + ["--:"] * (len(heading) - 1), *(map(cell, row) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def review_sets(root: Path) -> Iterator[tuple[Corpus, str]]:
    for pair in PAIRS:
        domain = semeval_domain(pair.file("test"))
        yield read_corpus(root / pair.file("test"), domain), domain


def contest(root: Path, model: Model) -> Iterator[str]:
    cards = [score(model, *each) for each in review_sets(root)]
    names = [f"{semeval_domain(pair.file('test')).title()}, {pair.language.title()}" for pair in PAIRS]
    for measure, title in MEASURES.items():
        others = [
            [getattr(source, measure) for source in (pair.paper_pretrained or pair.paper, pair.winner)]
            for pair in PAIRS
        ]
        ours = [getattr(card, measure) for card in cards]
        rows: list[Row] = [
            (name, *theirs, own) for name, theirs, own in zip(names, others, ours, strict=True)
        ]
        rows.append(("**Mean**", *map(fmean, zip(*others, strict=True)), fmean(own.value for own in ours)))
        yield table((title, "INSIGHT-1", "Winner", model.name), rows)


def mentions(root: Path, model: Model, most: int | None) -> Iterator[Row]:
    def card(path: Path, domain: str) -> Card:
        corpus, domain = read_for(model, path, domain)
        return score(
            model, replace(corpus, documents=list(brand_talk.sampled(corpus.documents, most))), domain
        )

    for name, file, domain, measure in TARGETED:
        yield name, getattr(card(root / file, domain), measure)
    tweets = {
        path.parent.name.title(): card(path, GENERAL).polarity_macro_f1 or 0
        for path in sorted(root.glob("xlm-t/*/test_text.txt"))
    }
    yield from ((f"XLM-T, {language}", figure) for language, figure in tweets.items())
    yield "XLM-T, mean", fmean(tweets.values())


def translated(root: Path, model: Model) -> Iterator[Row]:
    for language in ("en", "de", "pt", "ja"):
        files = [
            (root / f"m-absa/{folder}/{language}/test.txt", folder) for folder in ("restaurant", "hotel")
        ]
        scored = [evaluate(model, *read_for(model, path, M_ABSA_DOMAINS[folder])) for path, folder in files]
        yield language, *(f"{each.aspect_f1:.1f} / {each.polarity_accuracy:.1f}" for each in scored)


def served(root: Path, model: Model, papers: Path | None) -> Iterator[Row]:
    found = [match for each in review_sets(root) for match in matches(Analyzer(model), *each)]
    yield "Expected calibration error, from 0 to 1", f"{calibration_error(found):.3f}"
    yield "Evidence overlaps the gold target", evidence_overlap(found)
    runs = [insight_run(pair, None, root, papers, model.device) for pair in PAIRS] if papers else []
    contenders = {
        "this model": [model] * len(PAIRS),
        "`--arch insight`": [load_model(r.folder, model.device) for r in runs],
    }
    for name, models in contenders.items():
        scored = [evaluate(m, _mixed(c, d), d) for m, (c, d) in zip(models, review_sets(root), strict=False)]
        if count := sum(each.polarity_decisions for each in scored):
            right = sum((each.polarity_accuracy or 0) * each.polarity_decisions for each in scored)
            yield f"Accuracy on the {count:,} opinions in sentences of mixed polarity, {name}", right / count


def _mixed(corpus: Corpus, domain: str) -> Corpus:
    """The sentences that both praise and blame, each by itself."""
    passages = (passage for document in corpus.documents for passage in document.passages)
    sides = {"positive", "negative"}
    return Corpus(
        [Document((p,)) for p in passages if sides <= {o.polarity for o in p.aspects.get(domain, ())}]
    )


def vader(texts: Sequence[str]) -> list[Result]:
    leans = (_VADER.polarity_scores(text)["compound"] for text in texts)
    return [Result(sign(lean * (abs(lean) >= VADER_NEUTRAL_BAND)), {}, []) for lean in leans]


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
TABLES = ("brands", "labels", "reviews", "tweets", "served", "translated", "vader")


@click.command()
@click.argument("corpora", type=_FOLDER)
@click.option("--model", "folder", type=_FOLDER, help="A CNN or a teacher.  [default: the bundled model]")
@click.option("--only", multiple=True, type=click.Choice(TABLES), help="Print only this table. Repeatable.")
@click.option(
    "--most", type=click.IntRange(40), help="Score a fixed sample of so many posts from a larger set."
)
@click.option("--papers", type=_FOLDER, help="The --out of `absa reproduce`, for the paper's own networks.")
def main(
    corpora: Path, folder: Path | None, only: Sequence[str], most: int | None, papers: Path | None
) -> None:
    """Score a model on the public test sets. SemEval-2016's are never sampled."""
    model = load_model(folder, use_device("auto"))
    heading = "Test set", model.name
    tables: dict[str, Callable[[], str]] = {
        "brands": lambda: table(heading, brand_talk.figures(corpora, Analyzer(model).analyze, most)),
        "labels": lambda: table(
            ("F1", model.name), brand_talk.on_our_labels(corpora, Analyzer(model).analyze)
        ),
        "reviews": lambda: "\n".join(contest(corpora, model)),
        "tweets": lambda: table(heading, mentions(corpora, model, most)),
        "served": lambda: table(("On the 11 sets", ""), served(corpora, model, papers)),
        "translated": lambda: table(("M-ABSA", "Restaurants", "Hotels"), translated(corpora, model)),
        "vader": lambda: table(("Test set", "VADER"), brand_talk.figures(corpora, vader, most)),
    }
    for name in only or TABLES:
        click.echo(tables[name]())


if __name__ == "__main__":
    main()
