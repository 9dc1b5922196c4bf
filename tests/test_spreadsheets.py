import csv
import io
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from worker.spreadsheets import to_csv


def test_cells_that_are_equal_keep_their_own_form_and_only_formulas_are_guarded():
    midnight = datetime(2026, 1, 1, tzinfo=UTC)
    rows = [(midnight, "=1", 1), (midnight.astimezone(ZoneInfo("Asia/Tokyo")), "a=1", 1.0), (None, "=1", -1)]
    assert to_csv(None, rows).decode().splitlines() == [
        '"2026-01-01T00:00:00Z","\'=1",1',
        '"2026-01-01T09:00:00+09:00","a=1",1.0',
        '"","\'=1",-1',
    ]


def test_it_writes_what_the_csv_module_would():
    pick = random.Random(0)
    texts = ["".join(pick.choices('a",;\r\n\\%é😀 ', k=length)) for length in range(20)]
    kinds = [[f"a{text}" for text in texts] + [""], [0.0, -0.0, 1e-7, 0.25], [0, 1, -7], [True, False], []]
    kinds.append([value for kind in kinds for value in kind])
    rows = [[pick.choice([*kind, None]) for kind in kinds] for _ in range(200)]
    header, expected = list('ab"c,d'), io.StringIO()
    csv.writer(expected, quoting=csv.QUOTE_NONNUMERIC).writerows([header, *rows])
    assert to_csv(header, rows) == expected.getvalue().encode("utf-8-sig")
