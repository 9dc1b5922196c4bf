"""The things that posts say, one at a time: these are what a theme groups.

A post's remarks depend on that post alone. Shapes: N remarks, V tokens, M the width of a vector.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from absa_nn.meanings import bundled, unit
from absa_nn.ragged import Indices, Vectors, where
from absa_nn.results import Polarity
from training.general import OVERALL, general_aspect
from worker.records import Record
from worker.sections import EntitySettings

ONE_POINT = 160  # characters. A post so short, on one aspect, is read whole.
MOST_REMARKS = 16  # of a post
SHORTEST_ASIDE = 10  # characters
UNIT = 127  # the length of a vector of bytes
Sign = Literal[-1, 0, 1]
SIGNS: dict[Polarity, Sign] = {"negative": -1, "neutral": 0, "positive": 1}
# The vectors know no language apart, so these stand for their like in all.
NO_POINT = (
    "thank you", "thanks for the reply", "hello, good morning", "very good", "great, I love it", "ok",
    "very bad", "the worst, awful", "I recommend it", "never again", "good app", "best company",
    "please help", "I am satisfied with the service", "everything works well", "disgusting",
    "worst experience ever",
)  # fmt: skip
NO_REMARK = 0.8  # the likeness to one of those
_SENTENCE = re.compile(r"[^\s.,;:!?。，！？](?:ttps?://\S+|[^.!?。！？\n]|\.(?=\d)){0,300}")

Watched = Mapping[str, EntitySettings]


@dataclass
class Remarks:
    posts: NDArray[np.uint64]  # (N) the number that the reader gave its post
    keys: NDArray[np.object_]  # (N) its post's
    texts: NDArray[np.object_]  # (N) as written
    plain: NDArray[np.object_]  # (N) without the entities' names
    signs: NDArray[np.int8]  # (N)
    is_vague: NDArray[np.bool_]  # (N) a verdict with no reason, as in "Love it"
    is_aside: NDArray[np.bool_]  # (N) it holds no concrete opinion, and others of its post do
    pointless: Vectors  # (N) the likeness to NO_POINT
    vectors: NDArray[np.int8]  # (N, M) whole numbers, so that a sum is the same in any batch
    tokens: sparse.csr_array  # (N, V)

    def __len__(self) -> int:
        return len(self.posts)

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        *arrays, tokens = zip(*(vars(part).values() for part in parts), strict=True)
        columns: list[Any] = [*map(np.concatenate, arrays), sparse.vstack(tokens, "csr")]
        return cls(*columns)


def read_remarks(posts: Iterable[tuple[int, str, str, Record, str]], watched: Watched) -> Remarks:
    """Each post is its number, key, text and record, and the entity whose remarks are wanted, or ''."""
    hider = cache(lambda names: _hider(tuple(_aliases(names, watched))))
    found = []
    for number, key, text, record, entity in posts:
        hide = hider(tuple([each.name for each in record.entities]))
        for said, sign, is_vague, is_aside in islice(_said(text, record, entity), MOST_REMARKS):
            found.append((number, key, said, hide(said), sign, is_vague, is_aside))
    kinds = np.uint64, object, object, object, np.int8, np.bool_, np.bool_
    columns = list(zip(*found, strict=True)) or [()] * len(kinds)
    tokens = bundled().tokens(columns[3])
    vectors = np.rint(UNIT * unit(tokens @ bundled().table))
    pointless = (vectors @ _no_point().T).max(1) / UNIT**2
    arrays: list[Any] = [np.array(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    arrays += pointless, vectors.astype(np.int8), tokens
    return Remarks(*arrays)[where(vectors.any(1) & (pointless < NO_REMARK))]


def _said(text: str, record: Record, entity: str) -> Iterator[tuple[str, int, bool, bool]]:
    """Each remark, its sign, whether it is vague, and whether it is an aside."""
    if record.unread or "promotion" in record.intents:
        return
    own, points, sign = [], [], SIGNS[record.polarity]
    for opinion in record.opinions:
        if not entity or opinion.entity in (entity, None):
            own.append(opinion)
            if general_aspect(opinion.aspect) != OVERALL:
                points.append(opinion)
    for named in record.entities:
        if named.name == entity:
            sign = SIGNS[named.polarity]
            break
    if len(text) <= ONE_POINT and (len(points) <= 1 or len({each.aspect for each in points}) == 1):
        yield text, SIGNS[points[0].polarity] if points else sign, bool(own) and not points, False
        return
    clauses = {each.evidence: each.polarity for each in points}
    for (start, end), polarity in clauses.items():
        yield text[start:end], SIGNS[polarity], False, False
    # The rest may name what the model has never met, unless it is about a rival.
    verdicts = [each.evidence for each in own]
    edges = sorted([*clauses, *(each.evidence for each in record.opinions if each.evidence not in verdicts)])
    at = 0
    for start, end in (*edges, (len(text), 0)):
        for found in _SENTENCE.finditer(text, at, start) if at < start else ():
            begin, stop = found.span()
            if stop - begin >= SHORTEST_ASIDE or not points:
                is_vague = False
                for first, last in verdicts:
                    is_vague |= first < stop and begin < last
                yield found[0], sign, is_vague, bool(points)
        at = max(at, end)


@cache
def _no_point() -> Vectors:
    return np.rint(UNIT * bundled().vectors(NO_POINT))


def _aliases(names: Iterable[str], watched: Watched) -> Iterator[str]:
    for name in names:
        yield name
        yield from (name in watched and watched[name].aliases) or ()


@lru_cache(4096)
def _hider(names: tuple[str, ...]) -> Callable[[str], str]:
    """Takes links, handles and the names out of a text, and leaves a comma so that no phrase runs on."""
    # With a plain first character in each branch, `re` skips to where one might match.
    branches = [r"h(?i:ttps?://\S+)", r"H(?i:ttps?://\S+)", r"@\w+"]
    for name in sorted(filter(None, names), key=len, reverse=True):
        first, rest = name[0], f"{re.escape(name[1:])}(?![a-z])"
        branches.append(f"#(?i:{re.escape(first)}{rest})")
        cases = {first, first.lower()[0], first.upper()[0]}
        branches += [f"{re.escape(each)}(?i:(?<![a-z].){rest})" for each in sorted(cases)]
    return partial(re.compile("|".join(branches)).sub, ",")
