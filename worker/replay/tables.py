"""A summary as tables of plain text, which the terminal and the HTML report both show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from absa_nn.results import POLARITIES
from training.bootstrap import Difference, Estimate
from training.scoreboard import Card
from worker.replay.comparison import Agreement, AspectShift, EntityShift, Labels
from worker.replay.scores import Group, Scores
from worker.replay.summary import Summary

MEASURES = {"aspect_f1": "Aspect F1", "polarity_accuracy": "Polarity accuracy"}
MARKS = {"positive": "▲", "neutral": "●", "negative": "▼"}
BEYOND_CHANCE = "* is beyond chance (p < 0.05) for that row alone: among many rows, some will be by luck."


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[list[str]]
    note: str = ""


def overview(summary: Summary) -> list[tuple[str, str]]:
    counts = {"records": summary.records, "deletions": summary.deletions, "refused": summary.refused}
    outcomes = [f"{count:,} {what}" for what, count in counts.items() if count or what == "records"]
    outcomes += [f"{count:,} skipped ({why})" for why, count in summary.skipped.items()]
    topics = ", ".join(dict.fromkeys(each.topic for each in summary.stretches))
    times = "".join(
        f", {word} {at}" for word, at in (("since", summary.since), ("until", summary.until)) if at
    )
    publishers = f", by {', '.join(summary.published_by)}" if summary.published_by else ""
    lines = [
        ("Model", summary.model),
        ("Baseline", summary.baseline and summary.baseline + publishers),
        ("Range", topics + times),
        ("Messages", f"{summary.messages:,}: {', '.join(outcomes)}"),
    ]
    if export := summary.unsure:
        others = f"; --domain picks from {', '.join(export.other_domains)} instead" * bool(
            export.other_domains
        )
        lines.append(("Least sure", f"{export.posts:,} posts of the domain {export.domain}{others}"))
    return [(name, text) for name, text in lines if text]


def headline_tables(summary: Summary) -> Iterator[Table]:
    if scores := summary.scores:
        asked = f" Polarity is of their {scores.model.polarity_of}." if scores.model.polarity_of else ""
        yield _overall("Scores", scores, f"On {scores.posts:,} labelled posts, with 95% intervals.{asked}")
    if scores := summary.scores_of_records:
        note = f"On {scores.posts:,} posts. Published opinions cannot be asked about a gold aspect, so here "
        yield _overall(
            "Scores of the records", scores, note + "both sides are scored by their records alone."
        )
    if summary.comparison:
        yield _agreement(summary.comparison)


def detailed(summary: Summary) -> Scores | None:
    """The scores to break down: the paired ones, where there are two kinds."""
    return summary.scores_of_records or summary.scores


def breakdowns(scores: Scores) -> Iterator[tuple[str, dict[str, Group]]]:
    kinds = ("Aspect", scores.by_aspect), ("Language", scores.by_language), ("Entity", scores.by_entity)
    # One group that holds every post would only repeat the overall scores.
    yield from (
        (kind, groups)
        for kind, groups in kinds
        if [g.posts for g in groups.values()] not in ([], [scores.posts])
    )


def group_table(kind: str, groups: dict[str, Group], most: int) -> Table:
    is_paired = any(group.gain for group in groups.values())
    header, rows = (
        [kind, "Posts"],
        [[name, f"{group.posts:,}"] for name, group in list(groups.items())[:most]],
    )
    for measure, title in MEASURES.items():
        if any(getattr(group.model, measure) for group in groups.values()):
            header += [title, "Gain"] if is_paired else [title]
            for row, group in zip(rows, groups.values(), strict=False):
                row.append(_estimate(getattr(group.model, measure)))
                row += [_starred(getattr(group.gain, measure))] if is_paired else []
    return Table(f"By {kind.lower()}", header, rows, _of_all(rows, len(groups)) + BEYOND_CHANCE * is_paired)


def confusion_table(card: Card) -> Table:
    rows = [[gold, *(f"{found[p]:,}" for p in POLARITIES)] for gold, found in card.confusion.items()]
    return Table("Polarity confusion", ["Gold \\ model", *POLARITIES], rows)


def entity_table(entities: Sequence[EntityShift], most: int) -> Table:
    is_compared = any(each.baseline for each in entities)
    rows = []
    for each in entities[:most]:
        ours = each.model
        counts = ours.positive, ours.neutral, ours.negative
        rows.append([each.entity, f"{ours.total:,}"])
        if each.baseline:
            rows[-1] += [_signed(each.baseline.net), _signed(ours.net), _starred(each.shift)]
        else:
            rows[-1] += [*(f"{count:,}" for count in counts), _signed(ours.net)]
    columns = ["Baseline", "Model", "Shift"] if is_compared else ["Positive", "Neutral", "Negative", "Net"]
    note = _of_all(rows, len(entities)) + "Net is the share of positive mentions less that of negative ones. "
    return Table("Net sentiment", ["Entity", "Mentions", *columns], rows, note + BEYOND_CHANCE * is_compared)


def aspect_table(aspects: Sequence[AspectShift], most: int) -> Table:
    rows = []
    for each in aspects[:most]:
        sides = each.baseline, each.model
        rows.append(
            [each.aspect, *(f"{side.total:,}" for side in sides), *(_signed(side.net) for side in sides)]
        )
    header = ["Aspect", "Baseline", "Model", "Baseline's net", "Model's net"]
    return Table("Opinions by aspect", header, rows, _of_all(rows, len(aspects)) + "The most changed first.")


def label_list(labels: Labels) -> list[tuple[str, str]]:
    """Each label's polarity, and what it is on."""
    listed = [(labels.polarity, "the post"), *((entity.polarity, entity.name) for entity in labels.entities)]
    several = len(labels.entities) > 1
    listed += [(o.polarity, f"{o.aspect} of {o.entity}" if several else o.aspect) for o in labels.opinions]
    return list(dict.fromkeys(listed))


def _overall(title: str, scores: Group, note: str) -> Table:
    rows = []
    for measure, name in MEASURES.items():
        if estimate := getattr(scores.model, measure):
            rows.append([name, _estimate(estimate)])
            if scores.gain:
                gain = getattr(scores.gain, measure)
                rows[-1] += [
                    _estimate(getattr(scores.baseline, measure)),
                    _estimate(gain, "+z"),
                    _significance(gain),
                ]
    return Table(
        title, ["", "Model", *(["Baseline", "Gain", "Significant"] if scores.gain else [])], rows, note
    )


def _agreement(found: Agreement) -> Table:
    shares = {
        "All labels": found.agreement,
        "Polarity of the post": found.polarity_agreement,
        "Polarity towards entities": found.entity_agreement,
        "Opinions": found.opinion_agreement,
        "Posts with every label alike": found.identical_posts,
    }
    rows = [[name, f"{share:.1f}%"] for name, share in shares.items() if share is not None]
    unpaired = {"model": found.only_model, "baseline": found.only_baseline}
    note = "".join(
        f" Only the {side} has a record for {count:,}." for side, count in unpaired.items() if count
    )
    return Table("Agreement", ["", "Alike"], rows, f"On {found.posts:,} posts.{note}")


def _estimate(estimate: Estimate | None, sign: str = "") -> str:
    if not estimate:
        return ""
    value, low, high = (f"{number:{sign}.1f}" for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def _significance(gain: Difference | None) -> str:
    if not gain:
        return ""
    word = "no" if not gain.significant else "better" if gain.value > 0 else "worse"
    return f"{word}, p = {gain.p_value:.3f}"


def _starred(gain: Difference | None) -> str:
    return _signed(gain.value) + ("*" if gain.significant else "") if gain else ""


def _signed(number: float | None) -> str:
    return "" if number is None else f"{number:+z.1f}"


def _of_all(rows: list[list[str]], count: int) -> str:
    return f"The first {len(rows):,} of {count:,}: see --json. " if count > len(rows) else ""
