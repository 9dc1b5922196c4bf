"""The file of the folded table is only a cache: whatever becomes of it, the table is the same."""

from dataclasses import replace

import pytest
import torch

from absa_nn.models.cnn import table
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.folder import BUNDLED

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def small():
    folder = CnnFolder.load(BUNDLED)
    return replace(folder, embeddings=folder.embeddings[:600])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "absa/tables"


def assert_right(folder):
    torch.testing.assert_close(table.shared(folder, CPU), table.folded(folder, CPU), atol=0, rtol=0)


def test_a_second_start_folds_nothing(small, files, monkeypatch):
    first = table.shared(small, CPU)
    monkeypatch.delattr(table, "folded")
    torch.testing.assert_close(table.shared(small, CPU), first, atol=0, rtol=0)


def test_a_file_that_was_cut_short_is_written_again(small, files):
    table.shared(small, CPU)
    (path,) = files.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:-1000])
    assert_right(small)
    assert path.read_bytes() == whole


def test_with_no_folder_to_write_to_the_table_is_in_memory(small, files):
    files.parent.touch()
    assert_right(small)


def test_each_model_has_its_own_file_and_few_are_kept(small, files):
    for shift in range(table.KEPT_FILES + 2):
        assert_right(replace(small, embeddings=small.embeddings + shift))
    assert len(list(files.iterdir())) == table.KEPT_FILES
