import pytest
import rich

from worker.bench import gpu, library
from worker.bench.workload import make_workload
from worker.ingest.files.options import FileOptions
from worker.local.demo import SAMPLE_POSTS

pytestmark = pytest.mark.usefixtures("quick_loading")


def small_workload():
    return make_workload([FileOptions(file) for file in SAMPLE_POSTS], 1000)


@pytest.mark.slow
def test_the_library_is_measured_beside_each_peer(monkeypatch, capsys):
    monkeypatch.setattr(library, "SINGLE_TEXTS", 20)
    monkeypatch.setattr(library, "LEAST_TEXTS", 1)
    run = library.measure(small_workload(), None)
    assert run["results"].keys() == library.LABELS.keys()
    assert list(run["cpu_us_a_token"]) == list(library.SCRIPTS.values())
    assert all(cost > 0 for result in run["results"].values() for cost in result.values())
    rich.print(library.show(run))
    assert "The texts were repeated" in capsys.readouterr().out


def test_the_gpu_part_runs_on_any_device_and_names_it(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "SECONDS", 0.05)
    run = gpu.measure(small_workload(), None)
    assert min(run[key] for key in run if key.endswith("_per_s")) > 0
    assert (run["agreement_with_cpu_percent"] is None) == (run["device"] == "cpu")
    rich.print(gpu.show(run))
    assert f"On {run['device']}" in capsys.readouterr().out
