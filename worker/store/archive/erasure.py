"""Taking deleted and expired text off the disk. Answers never wait for this: they leave such text out."""

from worker.store.archive.database import Archive
from worker.store.archive.schema import TEXT_COLUMNS
from worker.store.connection import Unavailable

# A merge of a whole month drops each row that a deletion replaces.
WITH_DELETED = """SELECT partition_id FROM system.parts
    WHERE database = currentDatabase() AND table = 'posts' AND active
        AND partition_id IN (SELECT _partition_id FROM posts WHERE deleted)
    GROUP BY partition_id HAVING count() > 1"""
UNFINISHED = "SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"


def erase(archive: Archive) -> None:
    """A month at a time, so that it needs room for a copy of one month only."""
    for (month,) in archive.query(WITH_DELETED):
        archive.command(f"OPTIMIZE TABLE posts PARTITION ID '{int(month)}' FINAL")
    if archive.query(UNFINISHED):  # ClickHouse keeps trying it, and more would pile up behind
        raise Unavailable(f"{archive} is still erasing expired text, perhaps for lack of room")
    expired = f"analysed_at < {archive.text_since()} AND (text != '' OR author != '' OR url != '')"
    emptied = ", ".join(f"{column} = ''" for column in TEXT_COLUMNS)
    for (month,) in archive.query(f"SELECT DISTINCT _partition_id FROM posts WHERE {expired}"):
        archive.command(f"ALTER TABLE posts UPDATE {emptied} IN PARTITION ID '{int(month)}' WHERE {expired}")
