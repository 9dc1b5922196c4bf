"""Prints the model card's tables: python -m training.bundled.figures --help"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from absa_nn import Analyzer
from absa_nn.models.base import Model
from absa_nn.models.registry import load_model
from absa_nn.results import GENERAL
from training import scoring
from training.bootstrap import Estimate
from training.bundled.corpora import M_ABSA_DOMAINS
from training.bundled.measures import calibration_error, evidence_overlap, matches
from training.bundled.teacher import load_teacher
from training.device import use_device
from training.documents import Corpus, Document
from training.domains import semeval_domain
from training.evaluate import evaluate, read_for, score
from training.papers.published import PAIRS
from training.papers.runs import insight_run
from training.readers import read_corpus
from training.readers.labels import sign

VADER_NEUTRAL_BAND = 0.05  # as its makers advise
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


def contest(root: Path, model: Model, teacher: Model | None) -> Iterator[str]:
    cards = [score(model, *each) for each in review_sets(root)]
    taught = [evaluate(teacher, *each) if teacher else None for each in review_sets(root)]
    for measure, title in MEASURES.items():
        names = [f"{semeval_domain(pair.file('test')).title()}, {pair.language.title()}" for pair in PAIRS]
        others = [
            [
                getattr(source, measure, None)
                for source in (pair.paper_pretrained or pair.paper, pair.winner, scores)
            ]
            for pair, scores in zip(PAIRS, taught, strict=True)
        ]
        ours = [getattr(card, measure) for card in cards]
        rows: list[Row] = [
            (name, *theirs, own) for name, theirs, own in zip(names, others, ours, strict=True)
        ]
        means = [None if None in column else fmean(column) for column in zip(*others, strict=True)]
        rows.append(("**Mean**", *means, fmean(own.value for own in ours)))
        yield table((title, "INSIGHT-1", "Winner", "Our teacher", "This model"), rows)


def mentions(root: Path, model: Model, teacher: Model | None) -> Iterator[Row]:
    def figure(scorer: Model | None, path: Path, domain: str, measure: str) -> float | None:
        return getattr(evaluate(scorer, *read_for(scorer, path, domain)), measure) if scorer else None

    for name, file, domain, measure in TARGETED:
        own = getattr(score(model, *read_for(model, root / file, domain)), measure)
        yield name, figure(teacher, root / file, domain, measure), own
    tweets = {
        path.parent.name.title(): [
            figure(each, path, GENERAL, "polarity_macro_f1") for each in (teacher, model)
        ]
        for path in sorted(root.glob("xlm-t/*/test_text.txt"))
    }
    yield from ((f"XLM-T, {language}", *figures) for language, figures in tweets.items())
    columns = ([figure for figure in column if figure] for column in zip(*tweets.values(), strict=True))
    yield "XLM-T, mean", *(fmean(column) if column else None for column in columns)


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


def unseen(root: Path, model: Model) -> Iterator[Row]:
    airline, _ = read_for(model, root / "airline-tweets/Tweets.csv", GENERAL)
    scores = evaluate(model, airline, GENERAL)
    yield "Airline tweets, macro-F1 of the polarity", scores.polarity_macro_f1, vader_macro_f1(airline)
    yield "Airline tweets, aspect F1", scores.aspect_f1, None
    scores = evaluate(model, *read_for(model, root / "oats/amazon_ff/quads/test.txt", GENERAL))
    yield from (
        (f"Amazon food, {title}", getattr(scores, measure), None) for measure, title in MEASURES.items()
    )


def vader_macro_f1(tweets: Corpus) -> float:
    vader, decisions = SentimentIntensityAnalyzer(), []
    for tweet in (passage for document in tweets.documents for passage in document.passages):
        lean = vader.polarity_scores(tweet.text)["compound"]
        decisions.append((tweet.targets[0].polarity, sign(lean * (abs(lean) >= VADER_NEUTRAL_BAND))))
    return scoring.macro_f1(decisions) or 0


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("corpora", type=_FOLDER)
@click.option("--model", "folder", type=_FOLDER, help="[default: the bundled model]")
@click.option("--work", type=_FOLDER, help="That of `absa train-default`, for the teacher's column.")
@click.option("--papers", type=_FOLDER, help="The --out of `absa reproduce`, for the paper's own networks.")
def main(corpora: Path, folder: Path | None, work: Path | None, papers: Path | None) -> None:
    """Score a model on the public test sets. One trained with --leave-out is scored on the unseen sources."""
    device = use_device("auto")
    model = load_model(folder, device)
    if model.name.startswith("held-out"):
        click.echo(table(("Unseen source", "This recipe", "VADER"), unseen(corpora, model)))
        return
    teacher = load_teacher(work, device) if work else None
    if teacher:  # it picks no thresholds of its own
        for name, served_as in model.domains.items():
            teacher.domains[name] = replace(teacher.domains[name], threshold=served_as.threshold)
    for text in contest(corpora, model, teacher):
        click.echo(text)
    click.echo(table(("On the 11 sets", ""), served(corpora, model, papers)))
    click.echo(table(("Test set", "Our teacher", "This model"), mentions(corpora, model, teacher)))
    click.echo(table(("M-ABSA", "Restaurants", "Hotels"), translated(corpora, model)))


if __name__ == "__main__":
    main()
