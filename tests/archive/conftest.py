"""A deployment whose opinions topic the tests write to themselves, and whose archive is a real folder."""

import pytest

from tests.agents.conftest import make_site  # noqa: F401
from worker.settings import Settings
from worker.store.archive.database import Archive


@pytest.fixture
def archive(tmp_path):
    with Archive(Settings(archive={"path": tmp_path / "archive"})) as opened:
        yield opened
