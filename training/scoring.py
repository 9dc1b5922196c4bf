"""The contests' measures, in percent. Each is None where there is nothing to score."""

from collections import Counter
from collections.abc import Sequence, Set
from statistics import fmean

from absa_nn.results import Polarity

# Gold and predicted. A gold "conflict" is None, and always a miss.
Decision = tuple[Polarity | None, Polarity]
Decisions = Sequence[Decision] | Counter[Decision]


def aspect_f1(gold: Sequence[Set[str]], predicted: Sequence[Set[str]]) -> float | None:
    """SemEval-2016 slot 1: micro-averaged over each sentence's set of aspects."""
    matched, named = aspect_counts(gold, predicted)
    return 100 * matched / named if any(gold) else None


def aspect_counts(gold: Sequence[Set[str]], predicted: Sequence[Set[str]]) -> tuple[int, int]:
    """The numerator and the denominator of F1."""
    right = sum(len(wanted & found) for wanted, found in zip(gold, predicted, strict=True))
    return 2 * right, sum(map(len, gold)) + sum(map(len, predicted))


def accuracy(decisions: Sequence[Decision]) -> float | None:
    """SemEval-2016 slot 3: one decision for each gold opinion, repeats included."""
    return (
        100 * sum(gold == predicted for gold, predicted in decisions) / len(decisions) if decisions else None
    )


def mean_recall(decisions: Decisions) -> float | None:
    """SemEval-2017 Task 4: over the polarities that the gold labels hold."""
    counts = _counts(decisions)
    return 100 * fmean(right / wanted for right, wanted, _ in counts) if counts else None


def macro_f1(decisions: Decisions) -> float | None:
    """Over the polarities that the gold labels hold."""
    counts = _counts(decisions)
    return 100 * fmean(2 * right / (wanted + found) for right, wanted, found in counts) if counts else None


def _counts(decisions: Decisions) -> list[tuple[int, int, int]]:
    """For each gold polarity: how often it was rightly predicted, was the gold label, and was predicted."""
    pairs = Counter(decisions)
    return [
        (
            pairs[label, label],
            sum(count for (gold, _), count in pairs.items() if gold == label),
            sum(count for (_, predicted), count in pairs.items() if predicted == label),
        )
        for label in sorted({gold for gold, _ in pairs if gold})
    ]
