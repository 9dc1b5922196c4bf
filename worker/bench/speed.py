"""The worker beside its baselines. They take turns on each round of posts, so noise falls on all alike."""

import asyncio
import gc
import os
import platform
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
from tqdm import tqdm

from absa_nn import AbsaError
from worker.bench.contenders import ONE_THREAD, WORKER, Contender, Cost, running
from worker.bench.table import show
from worker.bench.workload import Workload, sample
from worker.feeds.settings import InputSettings
from worker.files.reader import Row
from worker.pipeline import Pipeline
from worker.settings import Settings
from worker.stack import Stack, running_stack
from worker.stack.programs import KAFKA_VERSION

if TYPE_CHECKING:
    from absa_nn import Analyzer

__all__ = ["measure", "show"]

BASELINES = "worker.bench.baselines"


def measure(workload: Workload, model: Path | None) -> dict[str, Any]:
    os.environ.update(ONE_THREAD)  # before torch is imported
    from absa_nn import Analyzer

    overrides = workload.settings(model)
    settings = Settings.model_validate(overrides)
    analyzer = Analyzer.load(model, device="cpu")
    alone = time_analyzer(analyzer, workload, settings.worker.batch_size)
    findings = analyse(Pipeline(settings, analyzer), settings.inputs[0], workload)

    with running_stack() as stack:
        opinions_file = stack.folder / "opinions.json"
        opinions_file.write_bytes(orjson.dumps(findings.in_samples))
        contenders = [
            WORKER,
            Contender("no_transactions", [f"{BASELINES}.no_transactions"]),
            Contender("forward", [f"{BASELINES}.forward"], is_stock_faust=True),
            Contender(
                "straightforward",
                [f"{BASELINES}.straightforward", str(opinions_file)],
                is_stock_faust=True,
                select=sample,
            ),
        ]
        costs = asyncio.run(compete(contenders, stack, workload, overrides))

    results = {name: summarise(each) for name, each in (costs | {"analyzer": alone}).items()}
    worker, posts = results["worker"]["cpu_us"], workload.measured
    return {
        "posts": len(posts),
        "distinct_texts": workload.distinct_texts,
        "repeated": workload.is_repeated,
        "characters_per_post": round(sum(len(post["text"]) for post in posts) / len(posts)),
        "entities_per_post": round(findings.entities / workload.size, 2),
        "opinions_per_post": round(findings.opinions / workload.size, 2),
        "watched_entities": len(workload.entities),
        "model": analyzer.name,
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, Kafka {KAFKA_VERSION}",
        "results": results,
        "speedup_over_forward": round(results["forward"]["cpu_us"] / worker, 2),
        "speedup_over_straightforward": round(results["straightforward"]["cpu_us"] / worker, 1),
        "transactions_cost_percent": round(100 * (1 - results["no_transactions"]["cpu_us"] / worker), 1),
    }


def time_analyzer(analyzer: "Analyzer", workload: Workload, batch_size: int) -> list[Cost]:
    gc.freeze()  # the collector should not charge it for walking through the workload
    costs = []
    for posts in tqdm(workload.rounds, "Analyzer alone", unit="round", leave=False, disable=None):
        texts = defaultdict(list)
        for post in posts:
            texts[post["domain"]].append(post["text"])
        cpu, wall = time.process_time(), time.monotonic()
        for domain, each in texts.items():
            for start in range(0, len(each), batch_size):
                analyzer.analyze(each[start : start + batch_size], domain)
        costs.append(Cost(len(posts), time.process_time() - cpu, 0, 0, time.monotonic() - wall))
    return costs


class Findings(NamedTuple):
    """What the worker will find in the posts."""

    entities: int
    opinions: int
    in_samples: dict[str, list[tuple[str | None, str]]]  # by post, the entity and aspect of each opinion


def analyse(pipeline: Pipeline, source: InputSettings, workload: Workload) -> Findings:
    entities = opinions = 0
    in_samples = {}
    for posts in tqdm(workload.rounds, "Finding the opinions", unit="round", leave=False, disable=None):
        sampled = {post["id"] for post in sample(posts)}
        outcome = pipeline.process(source, None, [Row(None, orjson.dumps(post), 0) for post in posts])
        if outcome.refused:
            raise AbsaError(f"the worker would refuse some of these posts: {outcome.refused[0][1]}")
        for record in (orjson.loads(value) for _, _, value in outcome.records if value):
            entities += len(record["entities"])
            opinions += len(record["opinions"])
            if record["id"] in sampled:
                in_samples[record["id"]] = [(each["entity"], each["aspect"]) for each in record["opinions"]]
    return Findings(entities, opinions, in_samples)


async def compete(
    contenders: Sequence[Contender], stack: Stack, workload: Workload, overrides: dict[str, Any]
) -> dict[str, list[Cost]]:
    async with AsyncExitStack() as on_exit:
        runners = [
            await on_exit.enter_async_context(running(each, stack, **overrides)) for each in contenders
        ]
        turns = [
            (runner, posts)
            for number, posts in enumerate(workload.rounds)
            for runner in (reversed(runners) if number % 2 else runners)  # none is always first
        ]
        for runner, posts in tqdm(turns, "Measuring", unit="turn", leave=False, disable=None):
            await runner.play(posts)
    return {runner.contender.name: runner.costs for runner in runners}


def summarise(costs: Sequence[Cost]) -> dict[str, Any]:
    """In microseconds a post, less the warm-up."""
    measured = costs[1:]
    posts, cpu, redis_cpu, broker_cpu, elapsed = map(sum, zip(*measured, strict=True))
    return {
        "posts": posts,
        "cpu_us": round(1e6 * cpu / posts, 1),
        "cpu_us_by_round": [round(1e6 * cost.cpu / cost.posts, 1) for cost in measured],
        "redis_cpu_us": round(1e6 * redis_cpu / posts, 1),
        "broker_cpu_us": round(1e6 * broker_cpu / posts, 1),
        "elapsed_us": round(1e6 * elapsed / posts, 1),
    }
