"""INSIGHT-1's hyperparameters. The defaults are the paper's, where it gives them."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=1000)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=10)], ...], Meta(min_length=1, max_length=10)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    vocabulary: Annotated[int, Meta(ge=1)] = 10_000
    tokens: Annotated[int, Meta(ge=10, le=1000)] = 100
    dimensions: Count = 300
    filters: Count = 100
    aspect_widths: Widths = (3, 4, 5)
    polarity_widths: Widths = (4, 5, 6)
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    batch: Count = 10
    epochs: Annotated[int, Meta(ge=1)] = 15
    patience: Count = 5  # epochs without a better validation score, after which training stops
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    one_space: bool | None = None  # for words and aspect tokens. None: if the text is English
    # The variants that section 4.4 mentions.
    average_pooling: bool = False
    aspect_dimensions: Count | None = None  # gives aspect tokens a space of their own
