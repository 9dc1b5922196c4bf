"""Which of a table's first rows is its header. Above it are titles."""

from collections.abc import Sequence

from absa_nn import AbsaError
from worker.ingest.files.columns import ColumnNames
from worker.ingest.files.names import meaning_of, rank_of

MAX_ROWS_ABOVE = 30
Score = tuple[bool, int]
NO_HEADER: Score = (False, 0)
EVIDENT: Score = (True, 2)  # no later row need be tried


class PostColumnNames(ColumnNames):
    """Knows a header by any name that suits a field. What its columns hold is judged later."""

    needs_text = False

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        found = super().locate(header)
        if not any(map(_is_number, header)):
            for index, name in enumerate(header[:1000]):
                for field in () if "?" in meaning_of(name) else ("text", "created_at", "id", "author"):
                    if field not in self.chosen and rank_of(field, name) is not None:
                        found.setdefault(field, index)
        return found


def score_of(cells: Sequence[str], names: ColumnNames) -> Score:
    columns = names.locate(cells)
    if "text" not in columns and len(columns) < 2:
        return NO_HEADER
    # A lone "Reviews" may be a title or the only column, so any likelier header wins.
    return "text" in columns and _filled(cells) > 1, len(columns)


def by_shape(rows: Sequence[Sequence[str]]) -> tuple[list[str], int]:
    """Where no name is known: the header, and the index of the first row below it.

    If the first full row looks like the rest, there is no header, and the columns are numbered from 1.
    """
    most = max(map(_filled, rows))
    index, first = next((index, row) for index, row in enumerate(rows) if _filled(row) * 2 > most)
    recurs = any(a == b and a.strip() for row in rows[index + 1 :] for a, b in zip(first, row, strict=False))
    if recurs or any(map(_is_number, first)):
        return [str(number + 1) for number in range(max(map(len, rows)))], index
    return list(first), index + 1


def no_column(file: str, header: Sequence[str], name: str | None = None) -> AbsaError:
    """The error for a column that was named, or else for the text."""
    listed = ", ".join([f"{each!r:.40}" for each in header if each.strip()][:30])
    if name:
        return AbsaError(f"{file} has no column {name!r}; it has {listed}")
    return AbsaError(
        f"{file}: no header names a text column, among {listed}; "
        "name it with --field text=COLUMN, or read each line as a post with --type text"
    )


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_number(cell: str) -> bool:
    """Or a date."""
    return cell.strip(" -")[:1].isdigit() and sum(map(str.isalpha, cell[:40])) < 3
