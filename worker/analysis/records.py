"""Builds opinion records from a batch's findings, a column at a time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from absa_nn.columns import Findings
from absa_nn.ragged import Indices
from worker.ingest.feeds.post import Post
from worker.records import RECORD_VERSION, Entity, Opinion, Origin, Record

Item = TypeVar("Item")


def make_records(
    posts: Sequence[Post], origins: Iterable[Origin | None], found: Findings, domain: str, model: str
) -> list[Record]:
    entities = _by_post(map(Entity, found.entity_names, found.entity_polarities), found.entity_bounds)
    columns = (found.opinion_entities, found.aspects, found.opinion_polarities, found.confidences)
    spans = (found.sentences.tolist(), found.evidence.tolist(), found.targets)
    opinions = _by_post(map(Opinion, *columns, *spans), found.opinion_bounds)
    return [
        Record(
            RECORD_VERSION, post.id or "", post.created_at, post.lang or lang, domain, post.text, polarity,
            own_entities, own_opinions, model, origin, post.author, post.url, post.rating, post.repost,
            unread, intents, post.attributes, post.reach, post.date_only,
        )
        for post, origin, polarity, own_entities, own_opinions, lang, unread, intents in zip(
            posts, origins, found.polarities, entities, opinions, found.langs, found.unread, found.intents,
            strict=True,
        )
    ]  # fmt: skip


def _by_post(items: Iterable[Item], bounds: Indices) -> list[list[Item]]:
    listed = list(items)
    return [listed[start:end] for start, end in pairwise(bounds.tolist())]
