"""Scores on brand talk and on hard sentences, from results just as users get them."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from absa_nn import Result
from absa_nn.results import GENERAL, INTENTS, POLARITIES, Polarity, Span
from training import scoring
from training.bundled import trades
from training.bundled.corpora import EXAMPLES, LABELLED_ONE_IN
from training.bundled.labelled.documents import read_labelled
from training.bundled.labelled.sources import lines, tidy
from training.bundled.labelled.unseen import in_unseen_half
from training.documents import Document
from training.general import OVERALL
from training.holdout import split_off

SHORTEST_REVIEW = 40  # characters, which is room for a concrete point
Analyse = Callable[[Sequence[str]], list[Result]]
Item = TypeVar("Item")

_POST_TESTS = {
    "DynaSent round 2": ("dynasent/round2_dev.jsonl", trades.read_dynasent),
    "SmSA, Indonesian": ("id-smsa/test.tsv", trades.read_smsa),
    "Wisesight, Thai": ("th-wisesight/test.jsonl", trades.read_wisesight),
    "PolEmo, Polish": (trades.POLEMO, lambda path: trades.split_polemo(path)[1]),
}
_BRAND_TESTS = {
    "SXSW tweets": ("brand-emotion-tweets/tweets.csv", trades.read_brand_emotion),
    "Computer-BR, Portuguese": ("pt-computer-tweets/tweets.csv", trades.read_computer_tweets),
}


def sampled(items: Sequence[Item], most: int | None) -> Sequence[Item]:
    return items if most is None or len(items) <= most else random.Random(0).sample(items, most)


def figures(root: Path, analyse: Analyse, most: int | None) -> Iterator[tuple[str, float]]:
    """`most` bounds the posts of a set. A review counts as four, and a CheckList test as a tenth of a set."""
    for name, (file, read) in (_BRAND_TESTS | _POST_TESTS).items():
        posts = sampled(read(root / file), most)
        found = [result.polarity for result in analyse([post.text for post in posts])]
        decisions = [(post.polarity, polarity) for post, polarity in zip(posts, found, strict=True)]
        yield f"{name}, macro-F1", scoring.macro_f1(decisions) or 0
        if name in _BRAND_TESTS:
            gold = [post.polarity for post in posts if post.polarity]
            yield f"{name}, error of the net sentiment", net_sentiment(found) - net_sentiment(gold)
    cases = trades.read_jsonl(root / "checklist/cases.jsonl")
    yield "CheckList, mean of 20 tests", fmean(checklist(cases, analyse, most and most // 10).values())

    apps = (row["text"] for row in trades.read_csv(root / "en-apps/reviews.csv"))
    cars = (row["Review"] or "" for row in trades.read_csv(root / "en-cars/reviews.csv"))
    for name, texts in (("apps", filter(in_unseen_half, apps)), ("cars", cars)):
        long = [text for text in map(tidy, texts) if len(text) >= SHORTEST_REVIEW]
        yield f"`OVERALL`'s share, {name}", overall_share(analyse(sampled(long, most and most // 4)))
    reviews = [
        r for name in trades.DMASTE_UNSEEN for r in trades.read_dmaste(root / f"dmaste/{name}/test.txt")
    ]
    yield "DMASTE targets, overlap F1", target_f1(sampled(reviews, most and most // 4), analyse)

    expected, examples = zip(*(line.split("\t") for line in lines(EXAMPLES)), strict=True)
    right = [
        result.polarity == polarity for result, polarity in zip(analyse(examples), expected, strict=True)
    ]
    yield f"Our {len(right)} hard examples, accuracy", 100 * fmean(right)


def on_our_labels(root: Path, analyse: Analyse) -> Iterator[tuple[str, float]]:
    """F1 on the model-labelled posts that are held out."""
    posts = [post for own in read_labelled(root).values() for post in split_off(own, LABELLED_ONE_IN)[1]]
    results = analyse([post.text for post in posts])
    labels = [post.passages[0].aspects[GENERAL] for post in posts]
    for name, parts in ("Aspects", slice(1)), ("Aspects with their polarity", slice(2)):
        gold = [{" ".join((e.aspect, e.polarity or "")[parts]) for e in own} for own in labels]
        found = [{" ".join((e.aspect, e.polarity)[parts]) for e in own.opinions} for own in results]
        yield name, scoring.aspect_f1(gold, found) or 0
    for at, intent in enumerate(INTENTS):
        gold = [{intent} if post.intents and post.intents[at] else set() for post in posts]
        found = [{intent} if intent in result.intents else set() for result in results]
        yield f"`{intent}`", scoring.aspect_f1(gold, found) or 0


def net_sentiment(polarities: Sequence[Polarity]) -> float:
    return 100 * fmean(POLARITIES.index(polarity) - 1 for polarity in polarities)


def checklist(cases: Sequence[dict[str, str]], analyse: Analyse, most: int | None) -> dict[str, float]:
    """The percentage passed of each minimum-functionality test."""
    tests = defaultdict(list)
    for case in cases:
        if "expect" in case and "text" in case:
            tests[case["test"]].append(case)
    passed = {}
    for name, own in tests.items():
        chosen = sampled(own, most)
        results = analyse([case["text"] for case in chosen])
        passed[name] = 100 * fmean(
            result.polarity != "negative"
            if case["expect"] == "not negative"
            else result.polarity == case["expect"]
            for case, result in zip(chosen, results, strict=True)
        )
    return passed


def overall_share(results: Sequence[Result]) -> float:
    return 100 * fmean([o.aspect == OVERALL for result in results for o in result.opinions] or [0])


def target_f1(reviews: Sequence[Document], analyse: Analyse) -> float:
    """Over each review's distinct targets, matched one to one. Two match if they overlap."""
    matched = total = 0
    for review, result in zip(reviews, analyse([review.text for review in reviews]), strict=True):
        gold = [label.target for label in review.passages[0].aspects[trades.TERMS] if label.target]
        found: list[Span] = sorted({opinion.target for opinion in result.opinions if opinion.target})
        total += len(gold) + len(found)
        for start, end in found:
            if hit := next((span for span in gold if span[0] < end and start < span[1]), None):
                gold.remove(hit)
                matched += 2
    return 100 * matched / max(total, 1)
