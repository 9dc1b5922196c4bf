import pytest
from rich.console import Console

from worker.bench import archive
from worker.bench.workload import make_workload
from worker.ingest.files.options import FileOptions
from worker.local.demo import SAMPLE_POSTS


@pytest.mark.slow
def test_the_benchmark_times_every_view_and_a_new_post(monkeypatch):
    some = {"word": [{"text": "the"}]}
    assert all(archive.filters(["Lovely pasta, awful waiter"], 1).values())
    monkeypatch.setattr(archive, "filters", lambda *_: some)
    size = archive.Size(posts=2000, entities=10, traffic=20, probes=1)
    run = archive.measure(make_workload([FileOptions(file) for file in SAMPLE_POSTS], 1000), None, size)
    assert run["stopped"] == 0
    assert min(run[name] for name in ("searchable_p95_ms", "cpu_us_a_post", "bytes_a_post")) > 0
    with (console := Console(width=110)).capture() as shown:
        console.print(archive.show(run))
    assert all(name in shown.get() for name in ("Entity: summary", "All: overview", "searchable"))
