import pytest

from absa_nn import Analyzer
from absa_nn.folder import BUNDLED, TOKENIZER
from absa_nn.tokenise import Tokenizer


@pytest.fixture(scope="session")
def analyzer():
    return Analyzer.load(device="cpu")


@pytest.fixture(scope="session")
def tokenizer():
    return Tokenizer.from_json((BUNDLED / TOKENIZER).read_bytes())
