import pytest

from tests.papers.made_up import SMALL, absa, write_reviews, write_tweets


def trained(folder, corpus, *options):
    result = absa("train", corpus, "--out", folder / "model", *options)
    assert result.exit_code == 0, result.output
    return folder / "model"


@pytest.fixture(scope="session")
def insight_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("insight")
    return trained(folder, write_reviews(folder / "bikes.xml"), "--arch", "insight", *SMALL)


@pytest.fixture(scope="session")
def gti_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gti")
    return trained(folder, write_tweets(folder / "tweets.xml"), "--arch", "gti", "--tagger", "simplemma")
