import shutil

import orjson
import pytest
import torch

from absa_nn import AbsaError, Analyzer
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.folder import BUNDLED, CONFIG, FILES, WEIGHTS


@pytest.fixture
def copied(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "model")


def test_the_bundled_model_is_small_and_has_every_domain(analyzer):
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 25_000_000
    assert set(analyzer.domains) == {"general", "restaurants", "hotels", "laptops", "phones", "cameras"}


def test_a_model_saved_again_is_the_same_model(tmp_path):
    first = CnnFolder.load(BUNDLED)
    first.save(tmp_path)
    second = CnnFolder.load(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(FILES)
    assert (second.domains, second.tokenizer.pieces) == (first.domains, first.tokenizer.pieces)
    torch.testing.assert_close(second.embeddings, first.embeddings)


def test_a_later_format_is_refused_by_name(copied):
    (copied / CONFIG).write_bytes(
        orjson.dumps(orjson.loads((copied / CONFIG).read_bytes()) | {"version": 99})
    )
    with pytest.raises(AbsaError, match=r"format 99.*upgrade"):
        Analyzer.load(copied)


@pytest.mark.parametrize("file", FILES)
def test_a_cut_file_is_a_clear_error(copied, file):
    (copied / file).write_bytes((copied / file).read_bytes()[:1000])
    with pytest.raises(AbsaError, match="cannot read the model"):
        Analyzer.load(copied)


def test_a_missing_file_is_named(copied):
    (copied / WEIGHTS).unlink()
    with pytest.raises(AbsaError, match=WEIGHTS):
        Analyzer.load(copied)


@pytest.mark.parametrize("device", ["tpu", "cuda:99", "cuda:x"])
def test_a_device_that_is_not_there_is_a_clear_error(device):
    with pytest.raises(AbsaError, match=device):
        Analyzer.load(device=device)
