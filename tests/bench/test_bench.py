import json

import pytest
import rich

from absa_nn import AbsaError
from tests.services import run_absa
from worker.bench import analyze, latency, workload
from worker.bench.baselines.straightforward import Monitor
from worker.bench.speed import LABELS, STAGES, show
from worker.ingest.files.options import FileOptions
from worker.settings import Settings


def texts_file(folder, texts):
    (path := folder / "texts.txt").write_text("\n".join(texts))
    return [FileOptions(path)]


@pytest.mark.slow
def test_every_contender_is_measured_and_made_up_texts_are_owned_up_to(capsys):
    run = json.loads(run_absa("bench", "--json", "--posts", 2000).stdout)

    assert (run["made_up"], run["repeated"], run["watched_entities"]) == (True, True, 1000)
    assert run["results"].keys() == LABELS.keys()
    for name in ("worker", "no_transactions", "floor", "forward", "analyzer"):
        assert run["results"][name]["posts"] == run["posts"]
    assert 0 < run["results"]["straightforward"]["posts"] < run["posts"]
    assert all(result["cold_cpu_us"] > 0 for result in run["results"].values())
    assert run["stages_cpu_us"].keys() == STAGES.keys()
    assert all(spent > 0 for spent in run["stages_cpu_us"].values())
    assert run["peak_memory_mb"] > run["second_worker_mb"] > 100
    assert run["together_cpu_us"] > run["archive_cpu_us"] > 0
    rich.print(show(run))
    shown = capsys.readouterr().out
    assert "made up" in shown
    assert "were repeated" in shown


@pytest.mark.slow
def test_latency_follows_every_post_to_its_record_and_every_probe_into_the_api(tmp_path, capsys):
    made = workload.make_workload(texts_file(tmp_path, ["Great pasta.", "Rude waiter."]), 1000)
    run = latency.measure(made, None, seconds=1)

    quiet, busy, probed, later = run["trials"].values()
    assert (quiet["timed"], busy["timed"], probed["timed"]) == (20, busy["posts_a_second"], 40)
    assert later["timed"] == 40
    assert all(0 < each["latency_ms"]["p50"] <= each["latency_ms"]["p99"] for each in (quiet, busy, probed))
    rich.print(latency.show(run))
    assert "An idle worker uses" in capsys.readouterr().out


@pytest.mark.slow
def test_analyze_is_timed_from_outside(tmp_path):
    made = workload.make_workload(texts_file(tmp_path, ["Great pasta.", "Rude waiter."]), 100)
    run = analyze.measure(made, None, tries=1)

    assert all(run[name] > 0 for name in ("help_s", "first_result_s", "one_core_s", "ten_times_the_entities"))
    assert "2,400 posts take" in analyze.show(run)


def test_enough_texts_are_each_used_once(tmp_path):
    texts = [f"Review {number} of @Acme: " + "so so " * 50 for number in range(4000)]
    made = workload.make_workload(texts_file(tmp_path, texts + texts), None)

    posts = [post for each in made.rounds for post in each]
    assert not made.is_repeated
    assert sorted(post["text"] for post in posts) == sorted(text.strip() for text in texts)
    assert "acme" in made.entities


def test_few_texts_are_repeated_under_new_ids_and_each_post_has_an_entity(tmp_path):
    made = workload.make_workload(texts_file(tmp_path, ["good", "bad"]), 1000)

    assert made.is_repeated
    assert len({post["id"] for each in made.rounds for post in each}) == 1000
    assert all(post["entity"] in made.entities for post in made.measured)


def test_sample_is_as_long_on_average_as_its_round():
    posts = [{"text": "x" * length} for length in range(1000, 0, -1)]
    lengths = [len(post["text"]) for post in workload.sample(posts)]
    assert (len(lengths), sum(lengths) / len(lengths)) == (20, 501)


def test_file_with_no_text_is_refused(tmp_path):
    with pytest.raises(AbsaError, match="no text"):
        workload.make_workload(texts_file(tmp_path, []), None)


def test_straightforward_build_runs_a_network_once_a_sentence_and_once_an_opinion():
    monitor, shapes = Monitor(Settings(), {}), []
    for network in (monitor.aspect_network, monitor.polarity_network):
        network.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape)))

    monitor.analyse("Great pasta. Rude waiter, high prices!", ["FOOD#QUALITY", "SERVICE#GENERAL", "PRICE"])
    monitor.analyse("We went on Monday.", [])

    assert shapes == [(2, 100), (3, 100), (1, 100)]  # sentences or opinions, each padded to 100 tokens
