"""Prints the learning curve on a domain that the bundled model never saw.

python -m training.bundled.curve CORPORA [--validation]
"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from absa_nn.models.base import Model
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.folder import BUNDLED
from absa_nn.models.insight.settings import Settings
from absa_nn.models.registry import load_model
from training.device import use_device
from training.documents import Corpus
from training.domains import semeval_domain
from training.evaluate import evaluate
from training.holdout import fingerprints, split_off, without
from training.papers.insight.train import train_insight
from training.readers import read_corpus
from training.tune import training_documents, tune

SIZES = (100, 300, 1000, 3000)
DOMAIN = "courses"


def curve(root: Path, on_validation: bool) -> Iterator[str]:
    device, folder = use_device("auto"), root / "oats/coursera/quads"
    # Not OATS's own test split: four in five of its sentences have no label, plain opinions among them.
    scored_file = folder / "dev.txt" if on_validation else root / "m-absa/coursera/en/test.txt"
    sentences = training_documents([folder / "train.txt"], [scored_file], DOMAIN, lambda _: None)
    random.Random(0).shuffle(sentences)
    scored, bundled = read_corpus(scored_file, DOMAIN), []
    if not on_validation:
        tuned_on = fingerprints(read_corpus(folder / "dev.txt", DOMAIN).documents)
        scored.documents = without(scored.documents, tuned_on)
    for path in sorted(root.glob(f"semeval2016/{'train' if on_validation else 'test'}/*.xml")):
        documents = read_corpus(path, semeval_domain(path)).documents
        bundled.append(
            (Corpus(split_off(documents)[1] if on_validation else documents), semeval_domain(path))
        )

    def figures(model: Model, sets: list[tuple[Corpus, str]]) -> str:
        scores = [evaluate(model, corpus, domain) for corpus, domain in sets]
        f1, accuracy = (
            fmean(getattr(s, name) for s in scores) for name in ("aspect_f1", "polarity_accuracy")
        )
        return f"{f1:.1f} / {accuracy:.1f}"

    yield "| Sentences | `cnn` | Seconds | `insight` | The bundled domains |\n|--:|--:|--:|--:|--:|"
    yield f"| 0 | | | | {figures(load_model(None, device), bundled)} |"
    for size in SIZES:
        with TemporaryDirectory() as temporary:
            cnn, insight, began = Path(temporary, "cnn"), Path(temporary, "insight"), time.monotonic()
            tune(CnnFolder.load(BUNDLED), sentences[:size], DOMAIN, cnn, None, device, lambda _: None)
            seconds = time.monotonic() - began
            train_insight(sentences[:size], DOMAIN, insight, Settings(), device)
            tuned, paper = load_model(cnn, device), load_model(insight, device)
        ours, theirs = (figures(model, [(scored, DOMAIN)]) for model in (tuned, paper))
        yield f"| {size:,} | {ours} | {seconds:.0f} | {theirs} | {figures(tuned, bundled)} |"


if __name__ == "__main__":
    for line in curve(Path(sys.argv[1]), "--validation" in sys.argv):
        print(line, flush=True)
