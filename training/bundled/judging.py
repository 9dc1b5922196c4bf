"""How many of a model's opinions are fit to show, judged blind: python -m training.bundled.judging --help"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from absa_nn import Analyzer
from training.bundled import trades
from training.bundled.labelled.sources import lines, tidy
from training.bundled.labelled.unseen import in_unseen_half

OPINIONS, POSTS, LONGEST = 40, 600, 500  # a source's, for each model; that are read; characters
# None was trained on, but that 0.2.0 learned the polarity of all the airline tweets.
SOURCES = {
    "an airline": ("airline-tweets/Tweets.csv", "text"),
    "an app": ("en-apps/reviews.csv", "text"),
    "a bank": ("en-banks-india/reviews.csv", "review"),
    "the firm addressed": ("en-support-tweets/test.csv", "text"),
    "Apple or Google": ("brand-emotion-tweets/tweets.csv", "tweet_text"),
}
INSTRUCTIONS = """\
# Would a brand team show this opinion to their manager? Answer each on a line: its number, and the first
# that holds of: none (the post gives no such opinion of the brand), polarity (wrong), overall (a concrete
# point filed under OVERALL), aspect (plainly wrong), evidence (the quote does not show the point), fit.
"""


def drawn(root: Path, folder: Path) -> Iterator[str]:
    analyzer = Analyzer.load(folder)
    for brand, (file, column) in SOURCES.items():
        rng, rows = random.Random(file), (tidy(row[column]) for row in trades.read_csv(root / file))
        unseen = [text for text in rows if 0 < len(text) <= LONGEST and in_unseen_half(text)]
        texts = rng.sample(unseen, min(POSTS, len(unseen)))
        results = analyzer.analyze(texts, subjects=["brand"] * len(texts))
        found = [(t, o) for t, r in zip(texts, results, strict=True) for o in r.opinions if o.entity]
        for text, opinion in rng.sample(found, OPINIONS):
            said = f"{opinion.aspect.removesuffix('#GENERAL')} {opinion.polarity}"
            yield " ".join(f'On {brand}: {text} => {said}: "{text[slice(*opinion.evidence)]}"'.split())


@click.group()
def main() -> None:
    """Write a sheet, have someone who has not seen its key answer it, and score it."""


@main.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sheet", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def write(corpora: Path, sheet: Path, models: Sequence[Path]) -> None:
    """Shuffle the models' opinions into SHEET, with whose each is in the .key beside it."""
    rows = [(model, line) for model in models for line in drawn(corpora, model)]
    random.Random(0).shuffle(rows)
    sheet.write_text(INSTRUCTIONS + "".join(f"{n} {line}\n" for n, (_, line) in enumerate(rows, 1)), "utf-8")
    sheet.with_suffix(".key").write_text("".join(f"{model}\n" for model, _ in rows), "utf-8")


@main.command()
@click.argument("sheet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def score(sheet: Path) -> None:
    """Count the verdicts in the .answers beside SHEET."""
    answers = dict(line.split() for line in lines(sheet.with_suffix(".answers")))
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    for number, model in enumerate(lines(sheet.with_suffix(".key")), 1):
        verdicts[model][answers[str(number)]] += 1
    for model, counts in verdicts.items():
        click.echo(f"{model}: {counts['fit'] / counts.total():.1%} fit; {dict(counts.most_common())}")


if __name__ == "__main__":
    main()
