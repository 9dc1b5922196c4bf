"""The build that one would write first: a stock Faust agent, the paper's networks, a Redis call an opinion.

The networks are those of INSIGHT-1 (Ruder, Ghaffari and Breslin, 2016), at its sizes. Their weights are
random, which costs the same. Random weights find no real opinions, so a file lists those that the real model
finds in each post, and the polarity network and Redis get exactly that much work.
"""

import json
import re
import sys
from pathlib import Path

import torch
from redis.asyncio import Redis

from absa_nn.models.insight.network import Classifier
from absa_nn.models.insight.settings import Settings as PaperSettings
from absa_nn.results import POLARITIES
from worker.bench.baselines.stock import Post, run_agent
from worker.settings import Settings, load_settings

PAPER = PaperSettings()
ASPECTS = 13

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
WORD = re.compile(r"\w+|[^\w\s]")


class Monitor:
    def __init__(self, settings: Settings, real_opinions: dict[str, list[tuple[str | None, str]]]) -> None:
        self.real_opinions = real_opinions
        self.redis = Redis.from_url(settings.redis_url)
        self.prefix = settings.store.prefix
        self.aspect_network = Classifier.for_aspects(PAPER, PAPER.vocabulary, ASPECTS).eval()
        self.polarity_network = Classifier.for_polarity(PAPER, PAPER.vocabulary).eval()

    async def handle(self, post: Post) -> Post:
        found = self.real_opinions[post["id"]]
        polarities = self.analyse(post["text"], [aspect for _, aspect in found])
        opinions = []
        for (entity, aspect), polarity in zip(found, polarities, strict=True):
            opinions.append({"entity": entity, "aspect": aspect, "polarity": polarity})
            await self.redis.hincrby(f"{self.prefix}:{entity}", f"{aspect}:{polarity}", 1)
        return post | {"opinions": opinions}

    @torch.inference_mode()
    def analyse(self, text: str, aspects: list[str]) -> list[str]:
        """One batch a network: the post's sentences, then its opinions."""
        sentences = [each for each in SENTENCE_END.split(text) if each] or [""]
        ids = torch.tensor([word_ids(each, PAPER.tokens) for each in sentences])  # (S, T)
        self.aspect_network(ids).softmax(1).tolist()
        if not aspects:
            return []
        labels = torch.tensor([word_ids(each.replace("#", " "), 2) for each in aspects])
        about = ids[torch.arange(len(aspects)) % len(sentences)]  # padded, any sentence costs the same
        classes = self.polarity_network(about, labels).argmax(1)
        return [POLARITIES[index] for index in classes.tolist()]


def word_ids(text: str, length: int) -> list[int]:
    ids = [hash(word) % PAPER.vocabulary for word in WORD.findall(text.lower())[:length]]
    return ids + [0] * (length - len(ids))


if __name__ == "__main__":
    opinions_file, config = map(Path, sys.argv[1:])
    settings = load_settings(config)
    torch.set_num_threads(settings.worker.threads)  # more threads would only add CPU time
    run_agent(settings, config.parent, Monitor(settings, json.loads(opinions_file.read_bytes())).handle)
