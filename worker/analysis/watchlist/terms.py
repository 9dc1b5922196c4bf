"""From the settings to the phrases to look for, refusing a watchlist that contradicts itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from absa_nn import AbsaError
from worker.analysis.watchlist.hashtags import hashtag_form
from worker.ingest.folding import fold
from worker.sections import EntitySettings

MAX_PHRASE_LENGTH = 256

_ARABIC_PREFIXES = "وبلف"  # "and", "with", "for" and "so" are written onto the next word


class Kind(IntEnum):
    ALIAS = 0
    EXCLUSION = 1
    KEYWORD = 2


class Term(NamedTuple):
    kind: Kind
    name: str  # of the entity or the aspect


class Terms:
    def __init__(self, entities: Mapping[str, EntitySettings], aspects: Mapping[str, Sequence[str]]) -> None:
        self.aliases = unique_owners(
            "alias",
            (
                (_phrase(alias, f"entities.{name}.aliases"), name)
                for name, entity in entities.items()
                for alias in ((name,) if entity.aliases is None else entity.aliases)
            ),
        )
        others = [
            (_phrase(phrase, f"entities.{name}.exclude"), Term(Kind.EXCLUSION, name))
            for name, entity in entities.items()
            for phrase in entity.exclude
        ]
        for phrase, term in others:
            if self.aliases.get(phrase) == term.name:
                raise AbsaError(f"entities.{term.name}: {phrase!r} is both an alias and an exclusion")
        for aspect, keywords in aspects.items():
            if not aspect.strip() or not keywords:
                raise AbsaError(f"aspects: {aspect!r} needs a name and at least one keyword")
            others += [(_phrase(word, f"aspects.{aspect}"), Term(Kind.KEYWORD, aspect)) for word in keywords]

        spellings = [
            (spelling, name) for alias, name in self.aliases.items() for spelling in _spellings(alias)
        ]
        spellings += [
            (f"@{handle}", name)
            for name, entity in entities.items()
            for account in entity.accounts
            if (handle := fold(account).lstrip("@")) and "\0" not in handle
        ]
        aliases = _unambiguous(spellings) | self.aliases
        # "acme" finds "@acme" too, and a second match for it would only cost time.
        needed = {
            alias: name
            for alias, name in aliases.items()
            if alias[0] not in "@#" or aliases.get(alias[1:]) != name
        }
        self.in_text = _by_phrase(needed, others)

        # A handle is not a hashtag, and an alias already in hashtag form wins over one that is not.
        tags = [
            (hashtag_form(alias), name) for alias, name in self.aliases.items() if not alias.startswith("@")
        ]
        exact = {tag: name for tag, _ in tags if (name := self.aliases.get(f"#{tag}", self.aliases.get(tag)))}
        self.in_hashtags = _by_phrase(
            _unambiguous(tags) | exact, [(hashtag_form(phrase), term) for phrase, term in others]
        )


def unique_owners(kind: str, claims: Iterable[tuple[str, str]]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for key, name in claims:
        if owners.setdefault(key, name) != name:
            raise AbsaError(f"entities: {owners[key]!r} and {name!r} both have the {kind} {key!r}")
    return owners


def _phrase(written: str, setting: str) -> str:
    phrase = fold(written)
    if not phrase.strip("@#") or "\0" in phrase or len(phrase) > MAX_PHRASE_LENGTH:
        raise AbsaError(f"{setting}: {written!r:.60} must have 1 to {MAX_PHRASE_LENGTH} visible characters")
    return phrase


def _spellings(alias: str) -> Iterator[str]:
    """Other ways in which people write it."""
    if "'" in alias and (bare := fold(alias.replace("'", ""))):
        yield bare
    if " " in alias and not alias.startswith(("@", "#")):
        yield f"@{hashtag_form(alias)}"
    if "\u0621" <= alias[0] <= "\u064a" and len(alias) > 3:
        yield from (prefix + alias for prefix in _ARABIC_PREFIXES)


def _unambiguous(claims: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A generated spelling is dropped if two entities could be meant."""
    names = defaultdict(set)
    for phrase, name in claims:
        names[phrase].add(name)
    return {phrase: owners.pop() for phrase, owners in names.items() if len(owners) == 1}


def _by_phrase(aliases: Mapping[str, str], others: Iterable[tuple[str, Term]]) -> dict[str, list[Term]]:
    terms = {phrase: [Term(Kind.ALIAS, name)] for phrase, name in aliases.items()}
    for phrase, term in dict.fromkeys(others):
        terms.setdefault(phrase, []).append(term)
    terms.pop("", None)
    return terms
