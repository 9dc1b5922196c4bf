"""Which column holds which field of a post, by its name and by a sample of what it holds.

A JSON file's columns are the dotted paths of its objects.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from statistics import mean

from absa_nn import AbsaError
from worker.ingest.feeds.post import FLAGS
from worker.ingest.feeds.times import AmbiguousDate, read_time
from worker.ingest.files.columns import USUAL_KEYS, column_key
from worker.ingest.files.names import kinds_of_post, meaning_of, rank_of, words_of
from worker.ingest.files.values import BLANKS, read_author, read_count, read_date, read_language, read_rating

_NOT_WORDS = re.compile(
    r"[\d\s.,:/+%TZeE-]+|(?i:true|false)|(?:https?://|www\.)\S+|[\[{]\s*['\"{\[\]}\d].*|\[\]", re.S
)
_LABELS = frozenset({"positive", "negative", "neutral", "pos", "neg", "yes", "no", "y", "n"})
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")
_WHOLE_DATE = re.compile(r"\d{4}\D+\d\d?\D+\d|\d\D+\d\d?\D+\d\d|[^\W\d]{3}.*\d{4}|\d-\w{3}-\d\d")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?")
_CELLS_TRIED = 40  # reading a date is slow
_PLAIN_TEXT_KEYS = (
    "text",
    "reviewtext",
    "reviewstext",
    "reviewbody",
    "reviewcontent",
    "fulltext",
    "tweettext",
)
_QUALIFIED = 3  # the rank of a name such as `negative_review`
_OF_CHANGES = {"deleted", "edited", "updated", "modified", "revision", "op"}  # columns of a log of edits
_NEVER_TEXT = {"other", "name", "handle", "url", "title", "id", "load"}


@dataclass(eq=False)
class Column:
    name: str
    sample: Sequence[str]

    @cached_property
    def cells(self) -> list[str]:
        return [cell for each in self.sample if (cell := each.strip()).lower() not in BLANKS]

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.cells)

    def share(self, test: Callable[[str], object]) -> float:
        """Of the cells that are not blank. With none, nothing speaks against the column."""
        tried = self.cells[:: 1 + len(self.cells) // _CELLS_TRIED]
        return mean(bool(test(cell)) for cell in tried) if tried else 1

    @cached_property
    def has_words(self) -> bool:
        return self.share(lambda cell: not (_NOT_WORDS.fullmatch(cell) or cell.lower() in _LABELS)) >= 0.3

    @cached_property
    def words(self) -> float:
        """In a cell, on average."""
        counts = [len(cell.split()) + len(_UNSPACED.findall(cell)) / 2 for cell in self.cells[:200]]
        return mean(counts) if counts else 0

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.distinct))

    @property
    def repeats(self) -> bool:
        return len(self.cells) >= 10 and len(self.distinct) <= len(self.cells) / 5

    @property
    def is_prose(self) -> bool:
        return self.has_words and self.words >= 3 and not self.repeats and self.share(_whole_date) < 0.5

    @cached_property
    def times(self) -> list[datetime]:
        read = (_time(cell) for cell in self.cells[:: 1 + len(self.cells) // _CELLS_TRIED])
        return [time for time in read if time]

    @property
    def span(self) -> timedelta:
        return max(self.times) - min(self.times) if self.times else timedelta(0)

    @property
    def is_of_days(self) -> bool:
        """Whether its times are days, written as midnights in UTC."""
        return len(set(self.times)) >= 3 and not any(t.hour or t.minute or t.second for t in self.times)

    @property
    def is_quoted(self) -> bool:
        """Whether the export put quotes round every cell, inside the file's own."""
        return len(self.cells) >= 2 and self.share(lambda cell: cell[0] == cell[-1] == '"') >= 0.9


def find_layout(
    columns: Sequence[Column], given: Mapping[str, Column | None], file: str
) -> dict[str, Column]:
    """Adds to the fields that are `given`, where None leaves one out. The result may lack a text."""
    found = dict(given)
    for field, choose in _CHOOSERS.items():
        if field not in found:
            taken = set(found.values())
            try:
                found[field] = choose([column for column in columns if column not in taken], found)
            except _EquallyLikely as tie:
                first, second = (f"{column.name!r:.80}" for column in sorted(tie.args, key=columns.index))
                raise AbsaError(
                    f"{file}: {first} and {second} could each be the {field}: "
                    f"name one with --field {field}=COLUMN"
                ) from None
    return {field: column for field, column in found.items() if column}


Found = Mapping[str, Column | None]


def _named(field: str, columns: Sequence[Column], fits: Callable[[Column], object]) -> list[Column]:
    """The columns of the best rank that fit the field. Those with a usual name come first."""
    usual = USUAL_KEYS.get(field, [])
    ranks = {c: rank for c in columns if (rank := rank_of(field, c.name)) is not None and fits(c)}
    ranks = {column: rank for column, rank in ranks.items() if column.cells} or ranks
    best = min(ranks.values(), default=None)
    return sorted(
        (column for column, rank in ranks.items() if rank == best),
        key=lambda c: ([*usual, column_key(c.name)].index(column_key(c.name)), c.name.count(".")),
    )


def _best(field: str, columns: Sequence[Column], fits: Callable[[Column], object]) -> Column | None:
    return next(iter(_named(field, columns, fits)), None)


class _EquallyLikely(Exception):
    """Its arguments are two columns."""


def _text(columns: Sequence[Column], found: Found) -> Column | None:
    prose = [column for column in columns if column.is_prose and not meaning_of(column.name) & _NEVER_TEXT]
    # A few short values, over and over, are a label or a choice from a list.
    named = _named("text", columns, lambda c: c.has_words and not (c.repeats and c.words < 3 and prose))
    if not named:
        named = _unnamed_texts(columns, prose)
    elif column_key(named[0].name) in _PLAIN_TEXT_KEYS or not named[0].cells:
        return named[0]
    elif named[0].words < 3 and any(column.words > 4 * named[0].words for column in prose):
        named = [column for column in prose if rank_of("text", column.name) is not None] or named
    elif column_key(named[0].name) not in USUAL_KEYS["text"]:  # `commentsReview` beside `benefitsReview`
        named += [column for column in prose if rank_of("text", column.name) == _QUALIFIED]
    if not named:
        return next((column for column in columns if column_key(column.name) == "text"), None)
    longest, *others = sorted(named, key=lambda column: -column.size)
    for other in others:
        copies = mean(a[:15] == b[:15] for a, b in zip(longest.sample, other.sample, strict=True)) > 0.5
        if other.size * 3 > longest.size and not copies:
            raise _EquallyLikely(longest, other)
    return longest


def _unnamed_texts(columns: Sequence[Column], prose: list[Column]) -> list[Column]:
    titles = _named("title", columns, lambda column: column.cells and column.has_words)[:1]
    prose = [c for c in prose if rank_of("entity", c.name) is None and rank_of("author", c.name) is None]
    posts = [column for column in prose if "reply" not in meaning_of(column.name)]
    if titles:
        return [column for column in posts if column.size > titles[0].size] or titles
    return posts or prose  # a business's reply is no post, but a survey's "response" is


def _cut_text(columns: Sequence[Column], found: Found) -> Column | None:
    """For the rows that have no `full_text`."""
    if (text := found.get("text")) and rank_of("text", text.name) == 0:
        return next((column for column in columns if column_key(column.name) == "text"), None)
    return None


def _title(columns: Sequence[Column], found: Found) -> Column | None:
    texts = text.cells if (text := found.get("text")) else None
    return _best(
        "title",
        columns,
        lambda c: c.has_words and not _is_name_of_place(c, columns) and not (texts and c.cells == texts),
    )


def _is_name_of_place(column: Column, columns: Sequence[Column]) -> bool:
    """Scrapers of maps and shops put the name of what is reviewed under `title` or `name`."""
    if column_key(column.name) not in ("title", "name"):
        return False
    keys = [column_key(other.name) for other in columns]
    if "placeid" in keys or "totalscore" in keys:
        return column_key(column.name) == "title" or "title" not in keys
    return column.repeats or (len(column.cells) > 2 and len(column.distinct) == 1)


def _time(cell: str) -> datetime | None:
    try:
        time = read_date(cell, None)
    except AmbiguousDate:
        time = read_date(cell, True)
    return read_time(time) if isinstance(time, date) else None


def _whole_date(cell: str) -> bool:
    return len(cell) < 60 and bool(_WHOLE_DATE.search(cell) and _time(cell))


def _created_at(columns: Sequence[Column], found: Found) -> Column | None:
    def has_times(column: Column) -> bool:
        return bool(column.cells) and column.share(lambda cell: (t := _time(cell)) and t.year > 1970) >= 0.3

    named = [column for column in columns if rank_of("created_at", column.name) is not None]
    dated = [column for column in named if has_times(column)] or [
        column
        for column in columns
        if meaning_of(column.name) <= {"?", "post"} and column.cells and column.share(_whole_date) >= 0.8
    ]
    if not dated:  # such as "3 weeks ago": the posts are undated, and the user is told
        plainly_named = [column for column in named if "?" not in meaning_of(column.name)]
        return _best("created_at", plainly_named, lambda c: not c.cells or c.share(read_count) < 0.9)
    # The time of an import is about the same in every row, and later than the posts' own.
    dated = [
        column
        for column in dated
        if not any(
            other.span > 100 * column.span + timedelta(1)
            and max(other.times) < min(column.times)
            and (rank_of("created_at", other.name) or 0) < 3
            for other in dated
        )
    ]
    first, *others = _named("created_at", dated, bool) or dated
    for other in others:
        pairs = [
            (_time(a.strip()), _time(b.strip()))
            for a, b in list(zip(first.sample, other.sample, strict=True))[:20]
        ]
        if all(abs(a - b) < timedelta(1.5) for a, b in pairs if a and b):
            is_finer = any(time.hour for time in other.times) and not any(time.hour for time in first.times)
            first = other if is_finer else first
        elif column_key(first.name) not in USUAL_KEYS["created_at"]:
            raise _EquallyLikely(first, other)
    return first


def _clock(columns: Sequence[Column], found: Found) -> Column | None:
    """The time of day, where the date has a column of its own."""
    day = found.get("created_at")
    if not day or any(":" in cell for cell in day.cells) or day.share(str.isdecimal):
        return None
    return _best("created_at", columns, lambda c: c.cells and c.share(_CLOCK.fullmatch) >= 0.9)


def _id(columns: Sequence[Column], found: Found) -> Column | None:
    """Rows with one id replace each other, so a doubtful column is worse than none."""
    kinds = kinds_of_post(text.name) if (text := found.get("text")) else set()

    def fits(column: Column) -> bool:
        counts_rows = column_key(column.name) != "id" and column.cells[:2] in (["0", "1"], ["1", "2"], ["1"])
        is_of_another = kinds and kinds_of_post(column.name) - kinds  # a comment's `post_id`
        is_unique = len(column.distinct) == len(column.sample)
        return is_unique and not (counts_rows or is_of_another) and column.words == 1

    return _best("id", columns, fits)


def is_id_of_subject(layout: Mapping[str, Column], columns: Sequence[Column], is_own: bool = False) -> bool:
    """Whether a plain `id` is that of what is reviewed, so that its rows are no versions of one post.

    In our own format, a post may have any number of versions, so only its authors can show that.
    """
    ids, text, author = (layout.get(field) for field in ("id", "text", "author"))
    if not (ids and text and column_key(ids.name) == "id" and ids.sample):
        return False

    def by_id(column: Column) -> list[set[str]]:
        found = defaultdict(set)
        for key, cell in zip(ids.sample, column.sample, strict=False):
            if key.strip().lower() not in BLANKS and cell.strip():
                found[key].add(cell)
        return list(found.values())

    texts = [len(each) for each in by_id(text)]
    repeated = sum(count > 1 for count in texts)
    if author and author.cells:  # nobody edits another's post
        return 2 * sum(len(each) > 1 for each in by_id(author)) > repeated > 0
    if is_own or not repeated or any(_OF_CHANGES.intersection(words_of(column.name)) for column in columns):
        return False
    names = by_id(layout["entity"]) if "entity" in layout else []
    is_one_to_one = len(names) > 1 and sum(map(len, names)) == len(set().union(*names)) == len(names)
    return (is_one_to_one and 2 * repeated > len(texts)) or (sum(texts) >= max(10, 3 * len(texts)))


def _entity(columns: Sequence[Column], found: Found) -> Column | None:
    has_ratings = any(rank_of("rating", column.name) is not None for column in columns)

    def fits(column: Column) -> bool:
        if "place" in words_of(column.name) and not has_ratings:
            return False  # where a tweet was sent from
        may_be_number = _is_id(column) or column_key(column.name) in USUAL_KEYS["entity"]
        return (may_be_number or column.has_words) and column.share(
            lambda c: len(c) <= 256 and c[0] != "{"
        ) > 0.5

    named = _best("entity", columns, fits)
    if named and not _is_id(named):
        return named
    has_author = _best("author", columns, _holds_authors)  # or else `name` is the author's
    places = (
        c for c in columns if _is_name_of_place(c, columns) and (has_author or column_key(c.name) == "title")
    )
    return next((column for column in places if column.words <= 8), named)


def _is_id(column: Column) -> bool:
    return "id" in meaning_of(column.name)


def _holds_authors(column: Column) -> bool:
    if column.words >= 8:
        return column.share(lambda cell: read_author(cell) not in (None, cell)) > 0.5  # whole profiles
    return column.share(lambda cell: cell.lower() not in ("true", "false", "yes", "no")) > 0


def _author(columns: Sequence[Column], found: Found) -> Column | None:
    named = _best("author", columns, _holds_authors)
    if named and not _is_id(named):
        return named
    names = (column for column in columns if meaning_of(column.name) == {"name"} and "." not in column.name)
    return next((c for c in names if 0 < c.words < 4 and c.has_words and not c.repeats), named)


def _rating(columns: Sequence[Column], found: Found) -> Column | None:
    has_votes = any(column_key(column.name) in ("subreddit", "numcomments", "ups") for column in columns)

    def fits(column: Column) -> bool:
        meaning = meaning_of(column.name)
        ratings = [rating for cell in column.distinct if (rating := read_rating(cell)) is not None]
        if "rating" in meaning and "?" not in meaning:
            return bool(ratings)
        # A `score` may be votes, or a model's probability.
        most = 100 if min(ratings, default=0) >= 10 else 10
        is_scale = all(rating in (0, 0.5) or 1 <= rating <= most for rating in ratings)
        is_named = meaning & {"rating", "score"} or column_key(column.name) == "bewertung"
        is_filled = column.share(lambda cell: read_rating(cell) is not None) > 0.5
        return bool(is_named and is_scale and is_filled and not has_votes)

    named = _named("rating", columns, fits)
    if len(named) > 1 and "?" in meaning_of(named[0].name):
        return None  # of the food, of the service, and none of the whole
    return named[0] if named else next((c for c in columns if meaning_of(c.name) == {"rating"}), None)


def _domain(columns: Sequence[Column], found: Found) -> Column | None:
    """Not a web site's, which no model has."""
    named = (column for column in columns if column_key(column.name) == "domain")
    return next((column for column in named if not any("." in cell for cell in column.cells)), None)


def _url(columns: Sequence[Column], found: Found) -> Column | None:
    return _best(
        "url",
        columns,
        lambda c: column_key(c.name) in USUAL_KEYS["url"] or c.share(lambda cell: "://" in cell),
    )


def _reach(columns: Sequence[Column], found: Found) -> Column | None:
    def is_count(cell: str) -> bool:
        return read_count(cell) is not None and not re.match(r"-?0\.\d*[1-9]", cell)

    return _best("reach", columns, lambda column: column.cells and column.share(is_count) > 0.8)


_CHOOSERS: dict[str, Callable[[Sequence[Column], Found], Column | None]] = {
    "text": _text,
    "cut_text": _cut_text,
    "title": _title,
    "id": _id,
    "created_at": _created_at,
    "clock": _clock,
    "entity": _entity,
    "lang": lambda columns, _: _best("lang", columns, lambda column: column.share(read_language) > 0.5),
    "domain": _domain,
    "author": _author,
    "url": _url,
    "rating": _rating,
    "repost": lambda columns, _: _best(
        "repost", columns, lambda c: c.share(lambda cell: cell.lower() in FLAGS) == 1
    ),
    "reach": _reach,
}
