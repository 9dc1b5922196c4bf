import pytest
from rich.console import Console

from worker.bench.queries import Size, measure, show


@pytest.mark.slow
def test_the_benchmark_asks_every_query_and_none_scans_the_keyspace():
    run = measure(Size(entities=50, days=1, posts_a_day=300, kept_posts=300, warm_requests=1))
    assert run["keyspace_scans"] == 0
    assert run["memory"]["counts_bytes_an_entity"] > 0
    with (console := Console(width=110)).capture() as shown:
        console.print(show(run))
    assert all(name in shown.get() for name in ("Overview", "Search", "Entity", "Compare", "Posts", "Alerts"))
