import pytest

from absa_nn import Analyzer


@pytest.fixture(scope="session")
def analyzer():
    return Analyzer.load(device="cpu")
