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
