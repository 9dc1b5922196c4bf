from contextlib import ExitStack

import pytest

from tests.agents.site import Site


@pytest.fixture
def make_site(make_config):
    with ExitStack() as running:

        def make(partitions=1, create=True, open_broker=None, kafka=None, **overrides):
            site = Site(
                make_config(kafka={"partitions": partitions, **(kafka or {})}, **overrides),
                running,
                open_broker,
            )
            if create:
                site.create_topics()
            return site

        yield make
