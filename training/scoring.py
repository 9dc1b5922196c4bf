"""The contests' measures, in percent. Each is None where there is nothing to score."""

from collections.abc import Sequence, Set
from statistics import fmean

from absa_nn.results import Polarity

Decision = tuple[
    Polarity | None, Polarity
]  # gold and predicted; a gold "conflict" is None, and always a miss


def aspect_f1(gold: Sequence[Set[str]], predicted: Sequence[Set[str]]) -> float | None:
    """SemEval-2016 slot 1: micro-averaged over each sentence's set of aspects."""
    right = sum(len(wanted & found) for wanted, found in zip(gold, predicted, strict=True))
    return 200 * right / (sum(map(len, gold)) + sum(map(len, predicted))) if any(gold) else None


def accuracy(decisions: Sequence[Decision]) -> float | None:
    """SemEval-2016 slot 3: one decision for each gold opinion, repeats included."""
    return 100 * fmean(gold == predicted for gold, predicted in decisions) if decisions else None


def mean_recall(decisions: Sequence[Decision]) -> float | None:
    """SemEval-2017 Task 4: over the polarities that the gold labels hold."""
    counts = _counts(decisions)
    return 100 * fmean(right / wanted for right, wanted, _ in counts) if counts else None


def macro_f1(decisions: Sequence[Decision]) -> float | None:
    """Over the polarities that the gold labels hold."""
    counts = _counts(decisions)
    return 100 * fmean(2 * right / (wanted + found) for right, wanted, found in counts) if counts else None


def _counts(decisions: Sequence[Decision]) -> list[tuple[int, int, int]]:
    """For each gold polarity: how often it was rightly predicted, was the gold label, and was predicted."""
    gold, predicted = [pair[0] for pair in decisions], [pair[1] for pair in decisions]
    present = sorted({polarity for polarity in gold if polarity})
    return [(decisions.count((label, label)), gold.count(label), predicted.count(label)) for label in present]
