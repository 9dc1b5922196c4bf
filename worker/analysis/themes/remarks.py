"""The things that posts say, one at a time: these are what a theme groups."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from absa_nn.results import Polarity
from training.general import OVERALL, general_aspect
from worker.records import Record
from worker.store.words import fingerprint, fold

ONE_POINT = 160  # characters. A post so short, on one aspect, is read whole.
MOST_REMARKS = 12  # of a post
_SENTENCE = re.compile(r"[^\s.!?。！？][^.!?。！？\n]{0,300}")


class Remark(NamedTuple):
    post: int
    text: str
    polarity: Polarity
    is_vague: bool  # a verdict with no reason, as in "Love it"


def distinct(records: Iterable[Record]) -> list[Record]:
    """Of copies and reposts, the first."""
    firsts: dict[int, Record] = {}
    for record in records:
        firsts.setdefault(fingerprint(fold(record.text), record.id, bool(record.repost)), record)
    return list(firsts.values())


def remarks_of(post: int, record: Record) -> Iterator[Remark]:
    if record.unread or "promotion" in record.intents:
        return
    text = record.text
    points = [each for each in record.opinions if general_aspect(each.aspect) != OVERALL]
    is_vague = bool(record.opinions) and not points
    if len(text) <= ONE_POINT and len({each.aspect for each in points}) <= 1:
        yield Remark(post, text, points[0].polarity if points else record.polarity, is_vague)
    elif points:
        for (start, end), polarity in list({e.evidence: e.polarity for e in points}.items())[:MOST_REMARKS]:
            yield Remark(post, text[start:end], polarity, is_vague=False)
    else:
        for sentence in _SENTENCE.findall(text)[:MOST_REMARKS]:
            yield Remark(post, sentence, record.polarity, is_vague)
