"""`absa teach`: train on the corrections, and score the result beside the live model."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import click

from absa_nn import AbsaError, Analyzer
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.folder import BUNDLED, read_folder
from absa_nn.models.languages import Languages
from absa_nn.names import is_accurate
from training.bootstrap import Estimate
from training.card import CARD, keep_replaced
from training.languages import learned_languages, record_languages
from training.teaching.learning import learn
from training.tune import report_new_aspects
from worker.cli.promoting import TOO_EARLY, WORSE, load_live
from worker.corrections import Corrected
from worker.settings import Settings
from worker.teaching.accuracy import FEWEST_POSTS, Mark, Verdict, estimates, gains, mark, sample_of, verdict
from worker.teaching.lessons import lessons

MEASURES = {"polarity": "Polarity, accuracy", "opinions": "Opinions, F1"}
MORE = "Review more on the dashboard"


def teach(settings: Settings, corrections: list[Corrected], start: Path | None, out: Path) -> Verdict:
    """What it prints is also the model's card."""
    report: list[str] = []

    def say(line: str) -> None:
        click.echo(line)
        report.append(line)

    start = start or (settings.model if settings.model and not is_accurate(settings.model) else BUNDLED)
    if out.resolve() in (start.resolve(), BUNDLED.resolve()):
        raise AbsaError(f"{out} is the model to start from: choose another --out")
    live = asyncio.run(load_live(settings))
    train(settings, corrections, start, out, say)
    taught, sample = Analyzer.load(out, device="cpu"), sample_of(corrections)
    say(f"Saved {taught.name} in {out}. The live model is {live.name}.")
    new, old = mark(taught, settings, sample), mark(live, settings, sample)
    both = new.keys() & old.keys()
    found = compare({at: new[at] for at in both}, {at: old[at] for at in both}, out, say)
    (out / CARD).write_text("".join(f"    {line}\n" for line in report), "utf-8")
    return found


def train(
    settings: Settings, corrections: list[Corrected], start: Path, out: Path, say: Callable[[str], None]
) -> None:
    languages, base = read_folder(start, lambda stored: (Languages.of(stored), CnnFolder.parse(stored)))
    aspects = {name: domain.aspects for name, domain in base.domains.items()}
    posts, left_out = lessons(corrections, settings, aspects)
    say(f"Teaching {base.name}@{base.digest} from {len(posts):,} of {len(corrections):,} corrected posts.")
    for reason, count in left_out.most_common():
        say(f"Left out: {count:,} {reason}.")
    if not posts:
        raise AbsaError(f"there is nothing to learn from. {MORE}")
    for name, known in aspects.items():
        report_new_aspects(known, posts, name, say)
    taught = replace(learn(base, posts), name=out.resolve().name)
    keep_replaced(out, say)
    taught.save(out)
    record_languages(out, learned_languages([], languages, None, say))


def compare(
    new: Mapping[int, Mark], live: Mapping[int, Mark], out: Path, say: Callable[[str], None]
) -> Verdict:
    def cell(estimate: Estimate | None, sign: str = "") -> str:
        if not estimate:
            return "none"
        return f"{estimate.value:{sign}.1f} ({estimate.low:{sign}.1f} to {estimate.high:{sign}.1f})"

    before, after, gained, posts = estimates(live), estimates(new), gains(new, live), len(live)
    if posts:
        rows = [(f"On {posts:,} sampled posts", "Live", "Taught", "Gain, with 95% intervals")]
        rows += [
            (title, cell(before[name]), cell(after[name]), cell(gained[name], "+"))
            for name, title in MEASURES.items()
        ]
        for line in ("", *("{:24}{:24}{:24}{}".format(*row) for row in rows), ""):
            say(line)
    found = verdict(gained, posts)
    if found == "promote":
        say(f"Promote it: it is better, beyond chance. Run `absa promote {out}`.")
    elif found == "keep":
        say(f"{WORSE}: the taught one is worse, beyond chance.")
    elif posts < FEWEST_POSTS:
        say(f"{TOO_EARLY}: the random sample has {posts} of the {FEWEST_POSTS} posts it needs. {MORE}.")
    elif any(gain and gain.significant for gain in gained.values()):
        say(f"{TOO_EARLY}: it is better on one measure, and may be worse on the other. {MORE}.")
    else:
        say(f"{TOO_EARLY}: on {posts:,} posts, a difference of this size can be chance. {MORE}.")
    return found
