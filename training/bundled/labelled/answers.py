"""Checks and collects the answers to sheets: python -m training.bundled.labelled.answers SHEET...

The answers to NAME.txt are in NAME.answers, in the format of GUIDE.md.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import click

from training.bundled.labelled.sheets import Post, read_sheet, text_hash

LABELS = Path(__file__).parent / "labels"

ASPECTS = {
    "OVE": "OVERALL", "QUA": "QUALITY", "PRI": "PRICE", "SER": "SERVICE", "DEL": "DELIVERY",
    "USA": "USABILITY", "REL": "RELIABILITY", "PER": "PERFORMANCE", "DES": "DESIGN", "PLA": "PLACE",
    "ACC": "ACCOUNT", "BIL": "BILLING", "CON": "CONTENT", "SAF": "SAFETY", "ETH": "CONDUCT",
    "FEA": "FEATURES",
}  # fmt: skip
POLARITIES = {"+": "positive", "-": "negative", "0": "neutral", "m": "mixed"}
VERDICTS = {"+": "positive", "-": "negative", "=": "neutral"}
INTENTS = {"c": "complaint", "r": "request", "q": "question", "x": "churn", "p": "promotion"}

_HEAD = re.compile(r"([-+0m])\s*([crqxp]*)\s*(?:lang=([a-z]{2,3}))?")
_NEXT_OPINION = re.compile(r"\s*\|\s*(?=[A-Z]{3}[-+=])")  # so a bar in a quote is only a bar
_OPINION = re.compile(r"([A-Z]{3})([-+=])(@?)\s*(?:(.*?)(?<!\S)/\s)?(.*)")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef]")
_PLAIN_MARKS = str.maketrans("’‘`´“”„«»–—", '\'\'\'\'"""""--')

Span = tuple[int, int]


class Opinion(TypedDict):
    aspect: str
    polarity: str
    target: Span | None
    clause: Span
    third_party: bool


class Label(TypedDict):
    hash: str
    lang: str
    polarity: str
    intents: list[str]
    opinions: list[Opinion]


class AnswerError(ValueError):
    pass


def _folded(text: str) -> tuple[str, list[int]]:
    """The text without case, accents or white space, and where each character came from."""
    kept = [
        (part, place)
        for place, character in enumerate(text.translate(_PLAIN_MARKS))
        for part in unicodedata.normalize("NFKD", character.casefold()).replace("ı", "i")
        if not part.isspace() and not "\u0300" <= part <= "\u036f" and part != "\ufe0f"
    ]
    return "".join(part for part, _ in kept), [place for _, place in kept]


def _occurrences(quote: str, text: str) -> list[Span]:
    (wanted, _), (folded, places) = _folded(quote), _folded(text)
    starts = [found.start() for found in re.finditer(f"(?={re.escape(wanted)})", folded)] if wanted else []
    spans = []
    for start in starts:
        end = places[start + len(wanted) - 1] + 1
        while end < len(text) and not text[end].isspace() and not _folded(text[end])[0]:
            end += 1  # over an accent that is a character of its own
        spans.append((places[start], end))
    return spans


def _cuts_word(span: Span, text: str) -> bool:
    def is_spaced(character: str) -> bool:
        return unicodedata.category(character)[0] in "LM" and not _UNSPACED.match(character)

    return any(
        0 < edge < len(text) and all(map(is_spaced, text[edge - 1 : edge + 1].replace("\ufe0f", " ")))
        for edge in span
    )


def _whole(spans: list[Span], quote: str, text: str) -> list[Span]:
    if whole := [span for span in spans if not _cuts_word(span, text)]:
        return whole
    raise AnswerError(f"{'cuts a word' if spans else 'not found'}: {quote}")


def _clauses(quote: str, text: str) -> list[Span]:
    if quote == "*":
        return [(0, len(text))]
    if not (spans := _occurrences(quote, text)):
        for dots in re.finditer(r"(?=\.\.)", quote):
            first, last = quote[: dots.start()], quote[dots.start() + 2 :]
            heads = _occurrences(first, text) if first else [(0, 0)]
            tails = _occurrences(last, text) if last else [(len(text), len(text))]
            spans += [(head[0], tail[1]) for head in heads for tail in tails if head[1] <= tail[0]]
    return _whole(spans, quote, text)


def resolve(target: str, clause: str, text: str) -> tuple[Span | None, Span]:
    """Of the places that fit, the shortest clause that holds the target, and the target nearest to it."""
    clauses = sorted(_clauses(clause, text), key=lambda span: span[1] - span[0])
    if not target:
        return None, clauses[0]
    targets = _whole(_occurrences(target, text), target, text)
    inside = ((t, c) for c in clauses for t in targets if c[0] <= t[0] and t[1] <= c[1])
    return next(inside, (min(targets, key=lambda span: abs(span[0] - clauses[0][0])), clauses[0]))


def _opinion(written: str, text: str) -> Opinion:
    if not (found := _OPINION.fullmatch(written)) or found[1] not in ASPECTS:
        raise AnswerError(f"unknown code: {written[:4]}")
    code, verdict, third_party, target, clause = found.groups("")
    target_span, clause_span = resolve(target.strip(), clause.strip(), text)
    return Opinion(
        aspect=f"{ASPECTS[code]}#GENERAL",
        polarity=VERDICTS[verdict],
        target=target_span,
        clause=clause_span,
        third_party=bool(third_party),
    )


def parse(answer: str, post: Post) -> Label | None:
    """An answer, less its number. None is a skipped post."""
    if answer == "skip":
        return None
    head, *written = _NEXT_OPINION.split(answer)
    if not (found := _HEAD.fullmatch(head)):
        raise AnswerError(f"expected a polarity, intents, then | and an opinion: {head[:30]}")
    opinions, faults = [], []
    for part in written:
        try:
            opinions.append(_opinion(part, post.text))
        except AnswerError as error:
            faults.append(str(error))
    if faults:
        raise AnswerError("; ".join(faults))
    label = Label(
        hash=text_hash(post.text),
        lang=found[3] or post.lang,
        polarity=POLARITIES[found[1]],
        intents=[name for code, name in INTENTS.items() if code in found[2]],
        opinions=opinions,
    )
    check(label)
    return label


def check(label: Label) -> None:
    polarity, intents = label["polarity"], label["intents"]
    if "promotion" in intents and (label["opinions"] or polarity != "neutral"):
        raise AnswerError("a promotion is 0, with no opinion")
    own = [opinion for opinion in label["opinions"] if not opinion["third_party"]]
    if polarity == "neutral":
        wish = ("FEATURES#GENERAL", "negative") if "request" in intents else None
        if any(o["polarity"] != "neutral" and (o["aspect"], o["polarity"]) != wish for o in own):
            raise AnswerError("0, but it judges the brand")
        return
    for needed in ("positive", "negative") if polarity == "mixed" else (polarity,):
        if all(opinion["polarity"] != needed for opinion in own):
            raise AnswerError(f"{polarity}, but no {needed} opinion of the brand")


def read_answers(sheet: Path) -> tuple[list[tuple[str, Label]], list[str]]:
    """The sound labels, each with its source, and what is wrong with the rest."""
    posts, path = read_sheet(sheet), sheet.with_suffix(".answers")
    answers: dict[int, str] = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        if found := re.match(r"\s*(\d+)\s+(.*)", line):
            answers[int(found[1])] = found[2].strip()
    labels, faults = [], []
    for number in sorted(answers.keys() & posts.keys()):
        try:
            if label := parse(answers[number], posts[number]):
                labels.append((posts[number].source, label))
        except AnswerError as error:
            faults.append(f"{number} {error}")
    for fault, numbers in (("missing", posts.keys() - answers), ("no such post", answers.keys() - posts)):
        if numbers:
            faults.append(f"{fault}: {_ranges(numbers)}")
    return labels, faults


def _ranges(numbers: set[int]) -> str:
    firsts, lasts = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
    return " ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def read_labels(path: Path) -> list[Label]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_labels(path: Path, labels: Iterable[Label]) -> None:
    """Adds to what the file holds, so that sheets can be collected a few at a time."""
    merged = {label["hash"]: label for label in (*(read_labels(path) if path.exists() else ()), *labels)}
    path.parent.mkdir(exist_ok=True)
    rows = (json.dumps(merged[key], separators=(",", ":")) + "\n" for key in sorted(merged))
    path.write_text("".join(rows), encoding="utf-8")


def kappa(first: Sequence[object], second: Sequence[object]) -> float:
    observed = sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
    counts = Counter(second)
    chance = sum(counts[value] for value in first) / len(first) ** 2
    return (observed - chance) / (1 - chance) if chance < 1 else float("nan")


def _match(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return bool(a[0] < b[1] and b[0] < a[1])
    return a == b


def _f1(pairs: list[tuple[Label, Label]], items: Callable[[Opinion], object]) -> float:
    """Over each post's distinct items, matched one to one. Spans match if they overlap."""
    matched = total = 0
    for pair in pairs:
        ours, theirs = (list(dict.fromkeys(filter(None, map(items, label["opinions"])))) for label in pair)
        total += len(ours) + len(theirs)
        for item in ours:
            if other := next((other for other in theirs if _match(item, other)), None):
                theirs.remove(other)
                matched += 2
    return matched / total if total else float("nan")


def agreement(pairs: list[tuple[Label, Label]]) -> Iterator[tuple[str, float]]:
    yield "polarity, kappa", kappa(*([pair[side]["polarity"] for pair in pairs] for side in (0, 1)))
    for name in INTENTS.values():
        yield f"{name}, kappa", kappa(*([name in pair[side]["intents"] for pair in pairs] for side in (0, 1)))
    yield "aspect, F1", _f1(pairs, lambda opinion: opinion["aspect"])
    yield "aspect and polarity, F1", _f1(pairs, lambda opinion: opinion["aspect"] + opinion["polarity"])
    yield "target overlap, F1", _f1(pairs, lambda opinion: tuple(opinion["target"] or ()))
    yield "clause overlap, F1", _f1(pairs, lambda opinion: tuple(opinion["clause"]))


@click.command()
@click.argument("sheets", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--collect", is_flag=True, help="Add the sound answers to the labels folder.")
@click.option("--agreement", "compare", is_flag=True, help="Compare the sheets' labellings, or the folder's.")
def main(sheets: tuple[Path, ...], collect: bool, compare: bool) -> None:
    """Print what is wrong with the answers to SHEETS."""
    if not sheets and not compare:
        raise click.UsageError("name a sheet")
    files: dict[str, list[Label]] = defaultdict(list)
    is_sound = True
    for sheet in sheets:
        labels, faults = read_answers(sheet.with_suffix(".txt"))
        for source, label in labels:
            files["second" if sheet.name.startswith("second") else source].append(label)
        for fault in faults:
            is_sound = False
            click.echo(f"{sheet.stem}: {fault}" if len(sheets) > 1 else fault)
    if collect:
        for name, found in files.items():
            write_labels(LABELS / f"{name}.jsonl", found)
    if compare:
        files = files if sheets else {path.stem: read_labels(path) for path in LABELS.glob("*.jsonl")}
        second = {label["hash"]: label for label in files.pop("second", [])}
        pairs = [
            (one, second[one["hash"]]) for ones in files.values() for one in ones if one["hash"] in second
        ]
        if not pairs:
            raise click.ClickException("no post has been labelled twice")
        click.echo(f"{len(pairs)} posts labelled twice")
        for name, value in agreement(pairs):
            click.echo(f"{name:24} {value:.3f}")
    raise SystemExit(not is_sound)


if __name__ == "__main__":
    main()
