"""`Analyzer` beside its peers, which take turns with it on each round; and how its cost grows."""

import gc
import statistics
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from rich.console import Group
from rich.text import Text

from absa_nn import Analyzer, Mention, Result
from absa_nn.models.folder import BUNDLED, TOKENIZER
from absa_nn.text.segment import segment
from absa_nn.text.tokenise import Tokenizer
from worker.analysis.watchlist.watchlist import Watchlist
from worker.bench.output import describe_machine, figures
from worker.bench.workload import Document, Workload, sample
from worker.extras import require_extra
from worker.settings import Settings

LABELS = {
    "analyzer": "Analyzer",
    "with_entities": "Analyzer, with entities",
    "vader": "vaderSentiment",
    "minilm": "MiniLM-L12",
}
SCRIPTS = {"LATIN": "Latin", "CYRILLIC": "Cyrillic", "ARABIC": "Arabic", "CJK": "Chinese"}
LEAST_TEXTS = 500  # of a script: fewer would show the fixed cost of a call
SINGLE_TEXTS = 500
LONG_TEXT = 10_000  # characters, and ten times as many
MINILM_BATCH, MINILM_TOKENS = 32, 512


class Call(NamedTuple):
    """The arguments of one call of `Analyzer.analyze`."""

    domain: str
    texts: list[str]
    subjects: list[str | None] | None = None
    mentions: list[list[Mention]] | None = None

    def to(self, analyzer: Analyzer) -> list[Result]:
        return analyzer.analyze(self.texts, self.domain, subjects=self.subjects, mentions=self.mentions)


def calls_for(posts: Sequence[Document], settings: Settings, size: int) -> list[Call]:
    """Of at most `size` posts each, with the entities that the watchlist finds."""
    watchlist = Watchlist(settings.entities, settings.aspects, settings.limits.max_entity_length)
    by_domain, calls = defaultdict(list), []
    for post in posts:
        by_domain[post["domain"]].append(post)
    for domain, own in by_domain.items():
        for part in (own[first : first + size] for first in range(0, len(own), size)):
            texts = [post["text"] for post in part]
            mentions = watchlist.find(texts)[0].by_text(len(texts))
            calls.append(Call(domain, texts, [post.get("entity") for post in part], mentions))
    return calls


def measure(workload: Workload, model: Path | None) -> dict[str, Any]:
    require_extra("train")
    settings = Settings.model_validate(workload.settings(model))
    load = partial(Analyzer.load, model, device="cpu")  # each measurement starts with an empty word cache
    tokenizer = Tokenizer.from_json((BUNDLED / TOKENIZER).read_bytes())
    results = compete(workload, settings, load, tokenizer)
    analyzer, posts = load(), workload.measured
    alone = [cpu_us(analyzer, [Call(post["domain"], [post["text"]])]) for post in posts[:SINGLE_TEXTS]]
    return {
        "posts": len(posts),
        "repeated": workload.is_repeated,
        "model": analyzer.name,
        "machine": describe_machine(),
        "results": results,
        "speedup_over_vader": round(results["vader"]["cpu_us"] / results["analyzer"]["cpu_us"], 2),
        "speedup_over_minilm": round(results["minilm"]["cpu_us"] / results["analyzer"]["cpu_us"]),
        "one_text_us": round(statistics.median(alone)),
        "cpu_us_a_token": by_script(load(), tokenizer, posts, settings),
        "ten_times_the_length": length_scaling(analyzer, posts),
    }


def compete(
    workload: Workload, settings: Settings, load: Callable[[], Analyzer], tokenizer: Tokenizer
) -> dict[str, dict[str, float]]:
    """Microseconds a post: in the first round, which is cold, and in the rest."""
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    plain, watching, vader, minilm = load(), load(), SentimentIntensityAnalyzer(), MiniLM(tokenizer)
    rounds = [calls_for(posts, settings, settings.worker.batch_size) for posts in workload.rounds]
    gc.freeze()  # the collector should charge nobody for walking through the workload
    spent = defaultdict(list)
    for calls, posts in zip(rounds, workload.rounds, strict=True):
        spent["analyzer"].append(cpu_us(plain, [Call(call.domain, call.texts) for call in calls]))
        spent["with_entities"].append(cpu_us(watching, calls))
        began = time.process_time()
        for post in posts:
            vader.polarity_scores(post["text"])
        spent["vader"].append(1e6 * (time.process_time() - began))
    gc.unfreeze()
    sizes = len(workload.rounds[0]), len(workload.measured)
    results = {
        name: {"cold_cpu_us": round(cold / sizes[0], 1), "cpu_us": round(sum(warm) / sizes[1], 1)}
        for name, (cold, *warm) in spent.items()
    }
    return results | {"minilm": {"cpu_us": round(minilm.cpu_us(sample(workload.measured)), 1)}}


def cpu_us(analyzer: Analyzer, calls: Sequence[Call]) -> float:
    began = time.process_time()
    for call in calls:
        call.to(analyzer)
    return 1e6 * (time.process_time() - began)


class MiniLM:
    """With random weights, which cost the same. It gets our tokens, and is not charged for them."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        from transformers import AutoConfig, AutoModel

        sizes = AutoConfig.for_model(
            "bert", vocab_size=len(tokenizer.pieces), hidden_size=384, num_hidden_layers=12,
            num_attention_heads=12, intermediate_size=1536,
        )  # fmt: skip
        self._tokenizer = tokenizer
        self._encoder = AutoModel.from_config(sizes).eval()  # type: ignore[no-untyped-call]

    @torch.inference_mode()
    def cpu_us(self, posts: Sequence[Document]) -> float:
        """A post, in batches of similar length."""
        tokens = (self._tokenizer.encode(segment([post["text"]]).words).ids for post in posts)
        rows = sorted((torch.tensor([1, *ids[: MINILM_TOKENS - 2], 1]) for ids in tokens), key=len)
        size = min(MINILM_BATCH, 1 + len(rows) // 16)  # a small sample must not be mostly padding
        began = time.process_time()
        for first in range(0, len(rows), size):
            ids = torch.nn.utils.rnn.pad_sequence(rows[first : first + size], batch_first=True)
            self._encoder(ids, attention_mask=ids > 0)
        return 1e6 * (time.process_time() - began) / len(rows)


def by_script(
    analyzer: Analyzer, tokenizer: Tokenizer, posts: Sequence[Document], settings: Settings
) -> dict[str, float]:
    """Microseconds a token, for each script that enough of the texts are in."""
    groups, costs = defaultdict(list), {}
    for post in posts:
        scripts = Counter(
            unicodedata.name(each, " ").split(" ")[0] for each in post["text"][:60] if each.isalpha()
        )
        groups[max(scripts, key=scripts.__getitem__, default="")].append(post)
    for script, name in SCRIPTS.items():
        if len(groups[script]) >= LEAST_TEXTS:
            calls = [
                Call(*call[:2]) for call in calls_for(groups[script], settings, settings.worker.batch_size)
            ]
            tokens = sum(len(tokenizer.encode(segment(call.texts).words).ids) for call in calls)
            costs[name] = round(cpu_us(analyzer, calls) / tokens, 2)
    return costs


def length_scaling(analyzer: Analyzer, posts: Sequence[Document]) -> float:
    """How many times as long one text takes as each tenth of it does."""
    text = " ".join(post["text"] for post in posts)[: 10 * LONG_TEXT]
    domain, tenth = posts[0]["domain"], -(-len(text) // 10)
    tenths = [Call(domain, [text[first : first + tenth]]) for first in range(0, len(text), tenth)]
    whole, parts = (
        min(cpu_us(analyzer, calls) for _ in range(5)) for calls in ([Call(domain, [text])], tenths)
    )
    return round(10 * whole / parts, 1)


def show(run: dict[str, Any]) -> Group:
    table = figures("CPU µs a post", "Cold", "Warm")
    for name, label in LABELS.items():
        costs = map(run["results"][name].get, ("cold_cpu_us", "cpu_us"))
        table.add_row(label, *(f"{cost:,.1f}" if cost else "" for cost in costs))
    scripts = ", ".join(f"{name} {cost}" for name, cost in run["cpu_us_a_token"].items())
    return Group(
        Text(f"{run['posts']:,} posts. Model {run['model']}.\n{run['machine']}."),
        *(["[yellow]The texts were repeated, which flatters the word cache."] if run["repeated"] else []),
        table,
        f"Analyzer is [bold]{run['speedup_over_vader']}x[/] as fast as vaderSentiment, "
        f"and [bold]{run['speedup_over_minilm']:,}x[/] as fast as MiniLM-L12.",
        f"One text alone takes [bold]{run['one_text_us']:,} µs[/]. "
        f"Ten times the length takes [bold]{run['ten_times_the_length']}x[/] the time.",
        f"CPU µs a token: {scripts or 'too few texts to tell'}.",
    )
