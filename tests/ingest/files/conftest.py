import json

import pytest

from worker.ingest.files.options import FileOptions
from worker.ingest.files.reader import FileReader
from worker.sections import LimitSettings


@pytest.fixture
def rows(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with FileReader(FileOptions(path, **options), LimitSettings(max_message_bytes=200_000)) as reader:
            return [row for batch in reader.batches() for row in batch]

    return read


@pytest.fixture
def posts(rows):
    return lambda *arguments, **options: [json.loads(row.value) for row in rows(*arguments, **options)]
