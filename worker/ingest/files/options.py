"""The options that say how to read a file, shared by `analyze` and `send`."""

import codecs
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from absa_nn import AbsaError

if TYPE_CHECKING:
    from worker.ingest.files.layout import Column
    from worker.sections import InputSettings

Command = Callable[..., Any]

_TYPES = {".csv": "csv", ".tsv": "csv", ".txt": "text", ".parquet": "parquet"} | dict.fromkeys(
    (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "excel"
)
_UNREADABLE = (".numbers", ".zip", ".pdf", ".docx", ".xml")


class Listener:
    """Hears how a file's reading goes. This one prints to standard error."""

    def on_notice(self, file: str, notice: str) -> None:
        from tqdm import tqdm

        tqdm.write(f"{file}: {notice}", sys.stderr)

    def on_bad_row(self, file: str, line: int, reason: object) -> None:
        self.on_notice(file, f"line {line}: {reason}")

    def on_sheets(self, names: Sequence[str]) -> None:
        pass

    def on_columns(self, columns: Sequence["Column"], layout: Mapping[str, "Column"]) -> None:
        """First with no layout, which may not be found."""

    def on_progress(self, share: float) -> None:
        """After each batch. An AbsaError ends the reading."""


@dataclass(frozen=True)
class FileOptions:
    file: Path | None  # None for standard input
    type: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    format: str | None = None
    wrappers: tuple[str, ...] = ()
    fields: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)  # each one's column or path
    entity: str | None = None
    domain: str | None = None
    html: bool = False
    day_first: bool | None = None
    tz: str | None = None
    listener: Listener = field(default=Listener(), compare=False)

    @property
    def file_type(self) -> str:
        if self.type or not self.file:
            return self.type or "json"
        suffix = Path(self.file.name.lower().removesuffix(".gz")).suffix
        if suffix in _UNREADABLE:
            raise AbsaError(f"{self.file}: {suffix} files are not read; save it as CSV or JSON Lines")
        return _TYPES.get(suffix, "json")

    def arguments(self) -> list[str]:
        """As a command line gives them, without the file."""
        pairs = [
            (name, getattr(self, name)) for name in ("type", "sheet", "format", "entity", "domain", "tz")
        ]
        pairs += [("encoding", self.encoding), *(("wrapper", name) for name in self.wrappers)]
        pairs += [("field", "=".join(pair)) for pair in self.fields.items()]
        pairs += [("attribute", "=".join(pair)) for pair in self.attributes.items()]
        flags = {"--html": self.html, "--day-first": self.day_first, "--month-first": self.day_first is False}
        given = [word for name, value in pairs if value for word in (f"--{name}", value)]
        return given + [flag for flag, is_set in flags.items() if is_set]

    def merged(self, source: "InputSettings") -> "InputSettings":
        """`source`, changed by the options that were given."""
        from pydantic import ValidationError

        names = ("format", "wrappers", "fields", "entity", "domain", "html", "tz")
        values = source.model_dump() | {name: value for name in names if (value := getattr(self, name))}
        values["attributes"] |= self.attributes
        if self.day_first is not None:
            values["day_first"] = self.day_first
        if self.file_type != "json" and ((self.format or "json") != "json" or self.wrappers):
            raise AbsaError("--format and --wrapper are for JSON files; --type json reads any file as one")
        try:
            return type(source).model_validate(values)
        except ValidationError as error:
            raise AbsaError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    def finds_fields(self, source: "InputSettings") -> bool:
        """Whether the reader finds each row's fields and gives plain posts, as no format is named."""
        return self.file_type != "json" or (source.is_plain and not (self.format or self.wrappers))

    def apply_to(self, source: "InputSettings") -> "InputSettings":
        """The input that reads the messages which a FileReader gives for this file and `source`."""
        merged = self.merged(source)
        if not self.finds_fields(source):
            return merged
        done: dict[str, Any] = {
            "format": "json",
            "wrappers": (),
            "fields": {},
            "attributes": source.attributes,
        }
        if self.file_type != "json":  # a JSON row may pass unchanged, with its time still to be read
            done |= {"day_first": source.day_first, "tz": source.tz}
        return merged.model_copy(update=done)


def _file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    return None if path == Path("-") else path


def _fields(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise AbsaError("--field takes FIELD=COLUMN, such as --field text=Review")
    return {name: column for name, _, column in (pair.partition("=") for pair in pairs)}


def _attributes(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    return {name: column if sign else name for name, sign, column in (pair.partition("=") for pair in pairs)}


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise AbsaError(f"unknown encoding {name!r}: try utf-16, cp1252 or gb18030") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def file_argument(*, required: bool) -> Callable[[Command], Command]:
    return click.argument("file", required=required, type=click.Path(path_type=Path), callback=_file)


def reading_options(command: Command) -> Command:
    """An option for each field of FileOptions, except the file and the listener."""
    options = [
        click.option("--format", metavar="NAME", help="The feed's format: json, x_v2, mastodon, yelp, ..."),
        click.option(
            "--wrapper",
            "wrappers",
            metavar="NAME",
            multiple=True,
            help="confluent_json_schema, kafka_connect or debezium. Repeat it, outermost first.",
        ),
        click.option(
            "--field",
            "fields",
            metavar="FIELD=COLUMN",
            multiple=True,
            callback=_fields,
            help="The column or JSON path of a field: text, title, id, created_at, entity, lang, author, "
            "url, rating, reach. Repeat it. With no column, the field is left out.",
        ),
        click.option(
            "--attribute",
            "attributes",
            metavar="NAME[=COLUMN]",
            multiple=True,
            callback=_attributes,
            help="Keep this column or JSON path, to filter and split by. Repeat it.",
        ),
        click.option("--entity", metavar="NAME", help="The entity of the posts that name none."),
        click.option("--domain", metavar="NAME", help="The domain of the posts that name none."),
        click.option("--html", is_flag=True, help="Every text is HTML."),
        click.option(
            "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."
        ),
        click.option("--tz", metavar="ZONE", help="The zone of times that name none. [default: UTC]"),
        click.option(
            "--type",
            type=click.Choice(["json", "csv", "text", "excel", "parquet"]),
            help="The kind of file. [default: by its extension, else json]",
        ),
        click.option(
            "--encoding",
            metavar="NAME",
            callback=lambda _, __, name: name and checked_encoding(name),
            help="Of the file. [default: utf-8, or what its byte-order mark says]",
        ),
        click.option("--sheet", metavar="NAME", help="The workbook's sheet to read."),
    ]
    for option in reversed(options):
        command = option(command)
    return command
