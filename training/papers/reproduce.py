"""Trains both papers' systems, and scores them and the default model on the contests' test sets."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import torch
from tqdm import tqdm

from absa_nn.models.base import Model
from absa_nn.models.gti.taggers import TaggerName
from absa_nn.models.registry import load_model
from absa_nn.results import GENERAL
from training.evaluate import Scores, evaluate
from training.papers.gti.train import best_tagger
from training.papers.published import PAIRS, Pair
from training.papers.runs import STOMPOL_TEST, STOMPOL_TRAINING, Run, gti_run, insight_run
from training.readers import read_corpus

# GTI's Table 1: what each row adds. It has no row for n-grams, so they are taken to be in its first.
ABLATION = {
    "Word token": ("ngrams", "words"),
    "+ lemmas": ("lemmas",),
    "+ POS tags": ("tags",),
    "+ aspects": ("aspects",),
    "+ negations": ("negations",),
}


@dataclass
class Results:
    default_model: str
    constrained: dict[Pair, Scores] = field(default_factory=dict)
    pretrained: dict[Pair, Scores] = field(default_factory=dict)
    vectors: str = ""
    default: dict[Pair, Scores] = field(default_factory=dict)
    gti: dict[tuple[TaggerName, str], Scores] = field(default_factory=dict)  # by row of the ablation
    stompol_others: dict[str, Scores] = field(default_factory=dict)


def reproduce(
    corpora: Path, out: Path, systems: Collection[str], vectors: Path | None, default: Model,
    device: torch.device, notify: Callable[[str], None],
) -> Results:  # fmt: skip
    pairs = PAIRS if "insight" in systems else ()
    constrained = {pair: insight_run(pair, None, corpora, out, device) for pair in pairs}
    english = [pair for pair in pairs if pair.paper_pretrained and vectors]
    pretrained = {pair: insight_run(pair, vectors, corpora, out, device) for pair in english}
    gti = _ablation(corpora, out, notify) if "gti" in systems else {}

    runs = [*constrained.values(), *pretrained.values(), *gti.values()]
    for run in runs:  # a missing file is better found before the training than after it
        run.training.stat(), run.test.stat()
    scores: dict[Run, Scores] = {}
    for run in (bar := tqdm(runs, "Reproducing", unit="model")):
        bar.set_postfix_str(run.folder.name)
        run.ensure_trained(notify)
        scores[run] = _score(load_model(run.folder, device), run.test, run.domain)

    results = Results(default.name, vectors=vectors.name if vectors else "")
    results.constrained = {pair: scores[run] for pair, run in constrained.items()}
    results.pretrained = {pair: scores[run] for pair, run in pretrained.items()}
    results.default = {pair: _score(default, run.test, run.domain) for pair, run in constrained.items()}
    results.gti = {row: scores[run] for row, run in gti.items()}
    if gti:
        results.stompol_others = {
            "Always the commonest label": _commonest_label(corpora),
            "Default model": _score(default, corpora / STOMPOL_TEST, GENERAL),
        }
    return results


def _ablation(corpora: Path, out: Path, notify: Callable[[str], None]) -> dict[tuple[TaggerName, str], Run]:
    runs = {}
    taggers: list[TaggerName] = [best_tagger(notify), "simplemma"]
    for tagger in taggers:
        groups: tuple[str, ...] = ()
        for row, added in ABLATION.items():
            if tagger == "spacy" or "tags" not in added:
                groups += added
                runs[tagger, row] = gti_run(tagger, groups, corpora, out)
    return runs


def _score(model: Model, test: Path, domain: str) -> Scores:
    model.check_domain(domain)
    return evaluate(model, read_corpus(test, domain), domain)


def _commonest_label(corpora: Path) -> Scores:
    training, test = (
        [
            label.polarity
            for d in read_corpus(corpora / file, GENERAL).documents
            for label in d.passages[0].targets
        ]
        for file in (STOMPOL_TRAINING, STOMPOL_TEST)
    )
    ((commonest, _),) = Counter(filter(None, training)).most_common(1)
    return Scores.of(None, [(gold, commonest) for gold in test])
