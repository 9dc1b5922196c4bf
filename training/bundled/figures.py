"""Prints the model card's tables: python -m training.bundled.figures CORPORA [MODEL]"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from absa_nn.folder import BUNDLED, ModelFolder
from absa_nn.model import Model
from absa_nn.results import GENERAL
from training import scoring
from training.bundled.corpora import semeval_domain
from training.device import use_device
from training.documents import Corpus
from training.evaluate import Scores, evaluate, read_for
from training.readers.labels import sign

VADER_NEUTRAL_BAND = 0.05  # as its makers advise
TARGETED = {
    "dong2014/test.raw": "polarity_accuracy",
    "semeval2017/SemEval2017-task4-test.subtask-BD.english.txt": "polarity_mean_recall",
    "mams/atsa/test.xml": "polarity_accuracy",
    "stompol/stompol-test-tagged.xml": "polarity_accuracy",
}


def rows(root: Path, model: Model) -> Iterator[tuple[str, str, float]]:
    """Each figure's test set, measure and value."""

    def score(path: Path, domain: str = GENERAL) -> Scores:
        return evaluate(model, *read_for(model, path, domain))

    reviews = {p.stem: score(p, semeval_domain(p)) for p in sorted(root.glob("semeval2016/test/*.xml"))}
    tweets = {f"xlm-t/{p.parent.name}": score(p) for p in sorted(root.glob("xlm-t/*/test_text.txt"))}
    for group, scored, measure in (
        ("semeval2016", reviews, "aspect_f1"),
        ("semeval2016", reviews, "polarity_accuracy"),
        ("xlm-t", tweets, "polarity_macro_f1"),
    ):
        yield from ((name, measure, getattr(scores, measure)) for name, scores in scored.items())
        yield f"{group}, mean", measure, fmean(getattr(scores, measure) for scores in scored.values())
    for name, measure in TARGETED.items():
        yield name, measure, getattr(score(root / name), measure)

    # These mean something only for a model that was trained with --leave-out airline --leave-out food.
    if model.name.startswith("held-out"):
        airline, _ = read_for(model, root / "airline-tweets/Tweets.csv", GENERAL)
        scores = evaluate(model, airline, GENERAL)
        yield "airline-tweets", "polarity_macro_f1", scores.polarity_macro_f1 or 0
        yield "airline-tweets, by VADER", "polarity_macro_f1", vader_macro_f1(airline)
        yield "airline-tweets", "aspect_f1", scores.aspect_f1 or 0
        scores = score(root / "oats/amazon_ff/quads/test.txt")
        yield "oats/amazon_ff", "aspect_f1", scores.aspect_f1 or 0
        yield "oats/amazon_ff", "polarity_accuracy", scores.polarity_accuracy or 0


def vader_macro_f1(tweets: Corpus) -> float:
    vader, decisions = SentimentIntensityAnalyzer(), []
    for tweet in (passage for document in tweets.documents for passage in document.passages):
        lean = vader.polarity_scores(tweet.text)["compound"]
        decisions.append((tweet.targets[0].polarity, sign(lean * (abs(lean) >= VADER_NEUTRAL_BAND))))
    return scoring.macro_f1(decisions) or 0


if __name__ == "__main__":
    corpora, folder = Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else BUNDLED
    for test_set, what, figure in rows(corpora, Model(ModelFolder.load(folder), use_device("auto"))):
        print(f"{test_set:60} {what:22} {figure:5.1f}")
