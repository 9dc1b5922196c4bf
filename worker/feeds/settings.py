"""The settings of an input, and the limits on what it may bring."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field, PositiveInt, StringConstraints, field_validator

from worker.feeds.formats import FIELDS, FORMATS, WRAPPERS
from worker.section import Section


class InputSettings(Section):
    topic: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
    format: str = "json"  # a wrapper's name stands for `json` inside that wrapper
    domain: str = "general"
    wrappers: tuple[str, ...] = ()  # outermost first
    fields: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)  # dotted paths, tried in turn
    html: bool = False  # the text holds HTML tags or entities
    day_first: bool | None = None  # how to read 01/02/2024; if not set, such a date is refused
    entity: Annotated[str, StringConstraints(min_length=1)] | None = None  # for posts that name none
    require_entity: bool = False  # drop the posts that have no entity, before the model runs
    tombstones_delete: bool = False  # a message with no value deletes the post whose id is its key

    @property
    def is_plain(self) -> bool:
        """Whether its messages are posts of the `json` format as they stand."""
        return self.format == "json" and not (self.wrappers or self.fields)

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        _check_known("format", [name], ["json", *FORMATS, *WRAPPERS])
        return name

    @field_validator("wrappers")
    @classmethod
    def _known_wrappers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        _check_known("wrapper", names, WRAPPERS)
        if list(names) != [name for name in WRAPPERS if name in names]:
            raise ValueError(f"list each wrapper once, outermost first: {', '.join(WRAPPERS)}")
        return names

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, paths: dict[str, str | tuple[str, ...]]) -> dict[str, str | tuple[str, ...]]:
        _check_known("field", paths, FIELDS)
        return paths


class LimitSettings(Section):
    max_message_bytes: PositiveInt = 2 * 1024 * 1024
    max_text_length: PositiveInt = 100_000  # in characters; Reddit allows 40,000
    max_entity_length: PositiveInt = 256
    max_entities_per_post: PositiveInt = 100


def _check_known(kind: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
