"""What changed: each aspect's part of a move in net sentiment, and the one that can be named as its cause.

A topic is a label (FOOD#PRICES), all those of a group (FOOD#), or an attribute across groups (#PRICES).
Tables are (now and before, polarity).
"""

from collections import defaultdict
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from worker.store.archive.counts import Voices
from worker.store.buckets import Table
from worker.store.counts import group_of
from worker.web.chance import z_score
from worker.web.measures import SCORES
from worker.web.schemas import Cause

FALSE_CAUSES = 0.03  # the most that chance may name, of pairs of periods in which nothing changed
FEWEST_POSTS = 8  # a rarer topic is not tested, and so does not raise the bar for the others
# The groups that stand for the whole product, and the attributes that say nothing of what to mend.
WHOLES = {"OVERALL", "RESTAURANT", "HOTEL", "LAPTOP", "PHONE", "CAMERA", "COMPANY"}
VAGUE = {"", "GENERAL", "MISCELLANEOUS"}


def contribution(aspect: Table, whole: Table) -> float | None:
    """An aspect's part of the change in net.

    Each opinion pulls by how far its score lies from the earlier net. So the parts add up to the change,
    and an aspect counts both when it turns worse and when, being a sore point, it comes up more often.
    """
    totals = whole.sum(axis=1)
    if not totals.all():
        return None
    now, before = aspect @ (SCORES - whole[1] @ SCORES / totals[1]) / totals
    return round(100 * float(now - before), 2) + 0.0  # not -0.0


class Causes:
    def __init__(self, labels: Mapping[str, Table], mentions: Table, voices: Voices | None) -> None:
        """`voices` counts posts, whose opinions go together. Without it, they are estimated."""
        self._labels = labels
        self._whole: Table = sum(labels.values(), np.zeros_like(mentions))
        self._topics = topics_of(labels)
        self._z_scores: dict[frozenset[str], float] = {}  # of those that moved by more than chance
        if self._whole.sum(axis=1).all():
            self._test(voices or self._estimate(mentions))

    def contribution(self, labels: frozenset[str]) -> float | None:
        return contribution(self._counts(labels), self._whole)

    def explains(self, labels: frozenset[str]) -> bool:
        return labels in self._z_scores

    def leading(self) -> Cause | None:
        """The largest part of the move that is beyond chance, under the narrowest name that fits it."""
        move = self.contribution(frozenset(self._labels)) or 0

        def pull(labels: frozenset[str]) -> float:
            return float((self.contribution(labels) or 0) * np.sign(move))

        def fits(labels: frozenset[str]) -> bool:
            """A pool must be surer than all that overlaps it, or one of those is the news."""
            rivals = [z for other, z in self._z_scores.items() if other != labels and other & labels]
            is_product = any(map(is_overall, labels)) or self._topics[labels][:-1] in WHOLES
            return len(labels) == 1 or (not is_product and self._z_scores[labels] > max(rivals, default=0))

        if not (found := [labels for labels in self._z_scores if pull(labels) > 0 and fits(labels)]):
            return None
        best = max(found, key=lambda labels: (not all(map(is_overall, labels)), pull(labels)))
        name, chief = self._topics[best], max(sorted(best), key=lambda label: pull(frozenset([label])))
        name = name if len(best) == 1 else name.removesuffix("#")
        return Cause(
            name=name,
            aspect=chief if name.startswith("#") else name,
            contribution=self.contribution(best) or 0,
            is_overall=all(map(is_overall, best)),
        )

    def _counts(self, labels: frozenset[str]) -> Table:
        return sum((self._labels[label] for label in labels), np.zeros_like(self._whole))

    def _estimate(self, mentions: Table) -> Voices:
        """As if all the opinions of a post were one, repeated. That errs towards naming no cause."""
        opinions = self._whole.sum(axis=1)
        repeats = np.maximum(opinions / np.maximum(mentions.sum(axis=1), 1), 1)
        counts = {topic: self._counts(labels) / repeats[:, None] for labels, topic in self._topics.items()}
        return Voices(opinions / repeats, counts)

    def _test(self, voices: Voices) -> None:
        """Bonferroni's correction shares the risk of a false cause between the topics."""
        tables = {
            labels: voices.topics[topic]
            for labels, topic in self._topics.items()
            if topic in voices.topics and voices.topics[topic].sum() >= FEWEST_POSTS
        }
        net = float(self._whole.sum(axis=0) @ SCORES / self._whole.sum())
        scores = [*(score - net for score in SCORES), 0]  # the last is of the posts that are silent on it
        for labels, table in tables.items():
            now, before = np.column_stack([table, np.maximum(voices.posts - table.sum(axis=1), 0)]).tolist()
            z = z_score(now, before, scores) * np.sign(self.contribution(labels) or 0)
            if z > NormalDist().inv_cdf(1 - FALSE_CAUSES / 2 / len(tables)):
                self._z_scores[labels] = z


def topics_of(labels: Mapping[str, Table]) -> dict[frozenset[str], str]:
    """By their labels. Of the topics that have the same, only the narrowest."""
    pools = defaultdict(set)
    for label in labels:
        pools[f"{group_of(label)}#"].add(label)
        if (attribute := label.partition("#")[2]) not in VAGUE:
            pools[f"#{attribute}"].add(label)
    return {frozenset(own): topic for topic, own in pools.items()} | {frozenset([x]): x for x in labels}


def is_overall(label: str) -> bool:
    group, _, attribute = label.partition("#")
    return group in WHOLES and attribute in VAGUE
