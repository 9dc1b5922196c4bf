"""Adds up the marks of one model, or of two on the same posts, into scores with intervals."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

from absa_nn.results import POLARITIES
from training import scoring
from training.bootstrap import Difference, Estimate, Kinds, difference, ratio
from training.scoring import Decision

Task = Literal["targets", "aspects", "posts"]
TASKS: tuple[Task, ...] = ("targets", "aspects", "posts")  # polarity is scored on the first that has labels
_WIDTH = 2 + 2 * len(TASKS)


@dataclass(slots=True)
class Marks:
    """One post's labels, each beside a model's prediction."""

    gold_aspects: list[Set[str]] = field(default_factory=list)  # for each passage labelled with aspects
    found_aspects: list[Set[str]] = field(default_factory=list)
    of_targets: list[Decision] = field(default_factory=list)
    of_aspects: list[Decision] = field(default_factory=list)
    of_post: list[Decision] = field(default_factory=list)
    aspect_names: list[str] = field(default_factory=list)  # the aspect of each of `of_aspects`

    def by_aspect(self) -> defaultdict[str, "Marks"]:
        parts: defaultdict[str, Marks] = defaultdict(Marks)
        for gold, found in zip(self.gold_aspects, self.found_aspects, strict=True):
            for aspect in gold | found:
                parts[aspect].gold_aspects.append(gold & {aspect})
                parts[aspect].found_aspects.append(found & {aspect})
        for aspect, decision in zip(self.aspect_names, self.of_aspects, strict=False):
            parts[aspect].of_aspects.append(decision)
        return parts


@dataclass(frozen=True)
class Card:
    """One model's scores. A measure with nothing to score is None."""

    aspect_f1: Estimate | None
    polarity_accuracy: Estimate | None
    polarity_macro_f1: float | None
    polarity_mean_recall: float | None
    polarity_decisions: int
    polarity_of: Task | None
    confusion: dict[str, dict[str, int]]  # by gold polarity, then by predicted


@dataclass(frozen=True)
class Gain:
    """The first model's scores less the second's."""

    aspect_f1: Difference | None
    polarity_accuracy: Difference | None


class Scoreboard:
    def __init__(self) -> None:
        self.posts = 0
        # For each model in turn: the numerator and denominator of aspect F1, then of each task's accuracy.
        self._kinds: Counter[tuple[int, ...]] = Counter()
        self._decisions: defaultdict[tuple[int, Task], Counter[Decision]] = defaultdict(Counter)
        self._gold_aspects: Counter[int] = Counter()

    def add(self, *by_model: Marks) -> None:
        """One post."""
        kind: list[int] = []
        for model, marks in enumerate(by_model):
            kind += scoring.aspect_counts(marks.gold_aspects, marks.found_aspects)
            self._gold_aspects[model] += any(marks.gold_aspects)
            for task, decisions in zip(
                TASKS, (marks.of_targets, marks.of_aspects, marks.of_post), strict=True
            ):
                right = 0
                for decision in decisions:
                    self._decisions[model, task][decision] += 1
                    right += decision[0] == decision[1]
                kind += right, len(decisions)
        self._kinds[tuple(kind)] += 1
        self.posts += 1

    def card(self, model: int = 0) -> Card:
        task = self._task(model)
        decisions = self._decisions[model, task] if task else Counter()
        confusion: dict[str, dict[str, int]] = {
            gold or "conflict": {predicted: decisions[gold, predicted] for predicted in POLARITIES}
            for gold in (*POLARITIES, None)
            if gold or any(decision[0] is None for decision in decisions)
        }
        return Card(
            ratio(self._of_aspects(model)),
            ratio(self._of_polarity(model)),
            scoring.macro_f1(decisions),
            scoring.mean_recall(decisions),
            decisions.total(),
            task,
            confusion,
        )

    def gain(self) -> Gain:
        return Gain(difference(self._of_aspects(0, 1)), difference(self._of_polarity(0, 1)))

    def _task(self, model: int) -> Task | None:
        return next((task for task in TASKS if (model, task) in self._decisions), None)

    def _of_aspects(self, *models: int) -> Kinds:
        is_labelled = all(self._gold_aspects[model] for model in models)
        return self._pairs([model * _WIDTH for model in models]) if is_labelled else {}

    def _of_polarity(self, *models: int) -> Kinds:
        tasks = [TASKS.index(self._task(model) or TASKS[0]) for model in models]
        return self._pairs([model * _WIDTH + 2 + 2 * task for model, task in zip(models, tasks, strict=True)])

    def _pairs(self, columns: Sequence[int]) -> Kinds:
        kinds: Counter[tuple[int, ...]] = Counter()
        for kind, posts in self._kinds.items():
            kinds[tuple(count for column in columns for count in kind[column : column + 2])] += posts
        return kinds
