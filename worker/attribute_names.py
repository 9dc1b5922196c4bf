"""What an attribute may be called, and how many a post may have: in messages, settings and options alike."""

from functools import lru_cache

MAX_ATTRIBUTES = 32
MAX_NAME_LENGTH = 64
FILTER_NAMES = ("topic", "lang", "rating", "intent")  # what `where=NAME:VALUE` knows besides attributes


@lru_cache(maxsize=256)
def usable_names(names: tuple[str, ...]) -> list[str]:
    """Names that a filter can give: `topic` is `topic_`, and `os:version` is `os_version`."""
    if len(names) > MAX_ATTRIBUTES:
        raise ValueError(f"there are {len(names):,} attributes, over the limit of {MAX_ATTRIBUTES}")
    usable = []
    for given in names:
        name = given.strip().replace(":", "_")
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise ValueError(
                f"an attribute's name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r:.70}"
            )
        name += "_" * (name in FILTER_NAMES)
        if name in usable:
            raise ValueError(f"two attributes are both named {name!r}")
        usable.append(name)
    return usable
