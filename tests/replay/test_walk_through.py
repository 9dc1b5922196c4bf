"""Runs the commands of docs/your-own-model.md, as they stand, on the demo."""

import csv
import json
import os
import re
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.agents.site import Site
from worker.local.stack.launch import environment

PAGE = Path(__file__).parents[2] / "docs" / "your-own-model.md"


@pytest.mark.slow
@pytest.mark.timeout(900)  # a demo, a training and two restarts
def test_walk_through_teaches_an_aspect_promotes_the_model_and_goes_back(start_absa, tmp_path):
    demo = start_absa("demo", "--keep")
    demo.wait_until(lambda: "The dashboard is at" in demo.log.read_text())
    config = Path(re.search(r"absa report --config (.*)", demo.log.read_text())[1])
    site = Site(config, ExitStack())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    blocks = iter(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))

    def run_next():
        env = environment({"ABSA_CONFIG": config, "PATH": path})
        done = subprocess.run(
            ["bash", "-ec", next(blocks)], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        print(done.stdout)  # shown on a failure
        return done.stdout

    def most_taught():
        rows = csv.reader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines())
        return statistics.mode(row[1].lstrip("'") for row in rows if row[2] == "PUNCTUALITY#GENERAL")

    def aspects_served_by(model, announced):
        demo.wait_until(lambda: re.search(f"The worker now runs .*{announced}", demo.log.read_text()))
        site.send([json.dumps({"id": model, "text": most_taught()}).encode()])

        def found():
            messages = site.read(site.settings.output_topic)
            return [json.loads(m.value) for m in messages if m.key == f"{site.input}/{model}".encode()]

        demo.wait_until(found)
        [record] = found()
        assert record["model"].startswith(f"{model}@")
        return {opinion["aspect"] for opinion in record["opinions"]}

    assert "500 posts of the domain general" in run_next()
    for _ in ("labels", "held-out posts", "training"):
        run_next()
    assert re.search(r"Aspect F1 .* \+[1-9]", run_next())
    assert "PUNCTUALITY#GENERAL" in run_next().rpartition("Entity / aspect")[2]
    assert (tmp_path / "report.html").is_file()

    run_next()
    assert "PUNCTUALITY#GENERAL" in aspects_served_by("my-model", "my-model")
    assert re.search(r"Baseline: .*my-model@", run_next())
    assert "Deleted" in run_next()
    assert "PUNCTUALITY#GENERAL" not in aspects_served_by("default", "the bundled model")
    assert next(blocks, None) is None
