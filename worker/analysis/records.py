"""Builds opinion records from a batch's findings, a column at a time."""

from collections.abc import Iterable, Iterator, Sequence

from absa_nn.columns import Findings
from worker.ingest.feeds.post import Post
from worker.records import RECORD_VERSION, Entity, Opinion, Origin, Record


def make_records(
    posts: Sequence[Post], origins: Iterable[Origin | None], lack_entity: Iterable[bool], found: Findings,
    domain: str, model: str,
) -> Iterator[Record]:  # fmt: skip
    """One at a time, so that each can be encoded and freed while it is in the CPU's cache.

    `lack_entity` says which posts have no entity of their own.
    """
    entities = list(map(Entity, found.entity_names, found.entity_polarities))
    columns = (found.opinion_entities, found.aspects, found.opinion_polarities, found.confidences)
    spans = (zip(*each.T.tolist(), strict=True) for each in (found.sentences, found.evidence))
    opinions = list(map(Opinion, *columns, *spans, found.targets))
    entity_edges, edges = found.entity_bounds.tolist(), found.opinion_bounds.tolist()
    for post, origin, lacks, polarity, entity, end_entity, first, end, lang, unread, intents, name in zip(
        posts, origins, lack_entity, found.polarities, entity_edges[:-1], entity_edges[1:], edges[:-1],
        edges[1:], found.langs, found.unread, found.intents, found.models or [model] * len(posts),
        strict=True,
    ):  # fmt: skip
        yield Record(
            RECORD_VERSION, post.id or "", post.created_at, post.lang or lang, domain, post.text, polarity,
            entities[entity:end_entity], opinions[first:end], name, origin, post.author, post.url,
            post.rating, post.repost, unread, intents, post.attributes, post.reach, post.date_only,
            lacks and entity < end_entity,
        )  # fmt: skip


def post_of(record: Record, owners: Sequence[str]) -> Post:
    """What a record was made from, as far as it shows. `owners` are the entities whose account wrote it."""
    own = (record.uncorrected or record).entities
    entity = own[0].name if own and not record.found_in_text else next(iter(owners), None)
    return Post(
        record.id, record.text, record.created_at, record.lang, entity, record.domain, record.author,
        record.url, record.rating, record.repost, None, record.attributes, record.reach, record.date_only,
    )  # fmt: skip
