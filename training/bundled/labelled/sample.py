"""Draws the posts to label: python -m training.bundled.labelled.sample CORPORA --out DIR"""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

import click

from absa_nn import AbsaError
from training.bundled.labelled.sheets import Post, sheet_lines, text_hash
from training.bundled.labelled.sources import DEV_SOURCES, SOURCES, Row, Source, tidy
from training.bundled.labelled.unseen import HALF_UNSEEN, Unseen, held_texts, in_unseen_half
from training.holdout import fingerprint

SHORTEST, LONGEST = 15, 500
SHEET, TWICE = 200, 1000

# Leaving, comparing, sarcasm and lost love are rare, so posts that hint at them are drawn more often.
_RARE = re.compile(
    r"never again|switch(ing|ed)? to|uninstall|cancel+(ing)? my|last time i|(better|worse|cheaper) than|"
    r"used to (be|love)|thanks for nothing|way to go|#sarcas|résili|concurren|kündig|wechsel|pindah|kapok|"
    r"удал[яюи]|друго[йм] банк|nunca m[aá]i?s|mai più|再也不|不如|ย้ายค่าย|เลิกใช้|ดีกว่า",
    re.IGNORECASE,
)


def candidates(root: Path, source: Source) -> Iterator[Row]:
    if not (paths := sorted(root.glob(source.files))):
        raise AbsaError(f"a corpus is missing: there is no {root / source.files} (see training/README.md)")
    for row in chain.from_iterable(map(source.read, paths)):
        text = tidy(row.text)
        if SHORTEST <= len(text) <= LONGEST and "\ufffd" not in text:
            yield row._replace(text=text)


def texts_by_hash(root: Path) -> dict[str, str]:
    """The text that each label's spans point into."""
    rows = (row for source in SOURCES + DEV_SOURCES for row in candidates(root, source))
    return {text_hash(row.text): row.text for row in rows}


def draw(root: Path, sources: tuple[Source, ...]) -> dict[str, list[Post]]:
    rows = {source.name: list(candidates(root, source)) for source in sources}
    halves = (row.text for name in HALF_UNSEEN for row in rows[name] if in_unseen_half(row.text))
    unseen = Unseen(chain(held_texts(root), halves))
    taken: set[int] = set()

    def allowed(stratum: list[Row]) -> Iterator[Row]:
        for row in stratum:
            texts = [text for text in (row.text, row.original) if text]
            marks = set(map(fingerprint, texts))
            if taken.isdisjoint(marks) and not any(text in unseen for text in texts):
                taken.update(marks)
                yield row

    drawn = {}
    for source in sources:
        rng, strata = random.Random(source.name), defaultdict(list)
        for row in sorted(rows[source.name], key=lambda row: rng.expovariate(_weight(row, source.lang))):
            strata[row.stratum].append(row)
        in_turn = filter(None, chain.from_iterable(zip_longest(*map(allowed, strata.values()))))
        drawn[source.name] = [Post(source.name, source.lang, r.text) for r in islice(in_turn, source.quota)]
        rng.shuffle(drawn[source.name])  # or a post's place would give its stars away
    return drawn


def _weight(row: Row, lang: str) -> float:
    length = len(row.text) * (2.5 if lang in ("zh", "ja") else 1)
    by_length = 0.5 if length < 40 else 1 if length <= 160 else 0.4 if length <= 320 else 0.06
    return by_length * (5 if _RARE.search(row.text) else 1)


def interleaved(groups: list[list[Post]]) -> list[list[Post]]:
    """Sheets of one source each, with each source's spread evenly, so that any run of them is a mix."""
    placed = []
    for index, posts in enumerate(groups):
        count, offset = math.ceil(len(posts) / SHEET), index * 0.618034 % 1
        placed += [((n + offset) / count, posts[n::count]) for n in range(count)]
    return [sheet for _, sheet in sorted(placed)]


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--dev-splits", is_flag=True, help="Add extra-* sheets, of corpora with no training split.")
def main(corpora: Path, out: Path, dev_splits: bool) -> None:
    """Write sheets of posts to label, and second-* sheets of some to label again."""
    sources = SOURCES + DEV_SOURCES if dev_splits else SOURCES
    drawn = draw(corpora, sources)
    groups = [drawn[source.name] for source in SOURCES]
    posts = list(chain.from_iterable(groups))
    twice = [posts[n * len(posts) // TWICE] for n in range(TWICE)]
    out.mkdir(parents=True, exist_ok=True)
    about = {source.name: source.about for source in sources}
    for kind, sheets in (
        ("sheet", interleaved(groups)),
        ("second", [twice[start : start + SHEET] for start in range(0, TWICE, SHEET)]),
        ("extra", interleaved([drawn[source.name] for source in sources[len(SOURCES) :]])),
    ):
        for number, sheet in enumerate(sheets, 1):
            (out / f"{kind}-{number:03}.txt").write_text("".join(sheet_lines(sheet, about)), encoding="utf-8")
    for source in sources:
        lengths = [len(post.text) for post in drawn[source.name]]
        mean = sum(lengths) / max(len(lengths), 1)
        click.echo(f"{source.name:18} {source.lang} {len(lengths):5} of {source.quota:4}, mean {mean:.0f}")


if __name__ == "__main__":
    main()
