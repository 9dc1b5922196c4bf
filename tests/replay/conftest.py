import functools
import gc
import json
import shutil
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from absa_nn.models.folder import BUNDLED
from tests.agents.site import Site
from worker.cli import main
from worker.replay import runner


class Bench(Site):
    """Runs commands in this process, which spares each the import of torch."""

    def run(self, *arguments, status=0):
        threshold = gc.get_threshold()
        done = CliRunner().invoke(
            main, [*map(str, arguments), "--config", str(self.config)], catch_exceptions=False
        )
        gc.set_threshold(*threshold)
        gc.unfreeze()
        assert done.exit_code == status, done.output
        return done

    def replay(self, *arguments, status=0):
        return json.loads(self.run("replay", "--json", *arguments, status=status).stdout)

    def replayed(self, *arguments):
        lines = self.run("replay", "--out", "-", *arguments).stdout_bytes.splitlines()
        return [json.loads(line) for line in lines]

    def post(self, posts, **options):
        self.send([json.dumps(post).encode() for post in posts], **options)


@pytest.fixture(scope="module")
def load_once():
    return functools.cache(runner.load_model)


@pytest.fixture
def make_site(make_config, load_once, monkeypatch):
    monkeypatch.setattr(runner, "load_model", load_once)  # loading takes longer than any of these replays
    with ExitStack() as running:

        def make(**overrides):
            site = Bench(make_config(**overrides), running)
            site.create_topics()
            return site

        yield make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture(scope="session")
def timid_model(tmp_path_factory):
    """The bundled model, set to find no restaurant aspect, and with its cameras named lenses."""
    folder = shutil.copytree(BUNDLED, tmp_path_factory.mktemp("models") / "timid")
    config = json.loads((folder / "config.json").read_text())
    config["name"] = "timid"
    config["domains"]["restaurants"]["threshold"] = 1 - 1e-15
    config["domains"] = {name.replace("cameras", "lenses"): each for name, each in config["domains"].items()}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
