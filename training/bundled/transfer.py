"""The text that the teachers label for the student."""

import random
import re
from dataclasses import replace

from tqdm import tqdm

from absa_nn.results import GENERAL
from training.bundled.corpora import Mix, semeval_domain
from training.bundled.guesses import Panel, guessed
from training.documents import Document, Passage
from training.holdout import without

# By the start of a corpus's name: the part of it that is labelled, and for which domains. The teacher reads
# 2,500 tokens a second on a core, so the choice favours text that is like the domains' own.
SOURCES: dict[str, tuple[float, tuple[str, ...]]] = {
    "semeval2016": (1, ()),  # and its own domain
    "mams/atsa": (1, ("restaurants",)),
    "semeval2014/restaurants": (1, ("restaurants",)),
    "semeval2014/laptops": (1, ("laptops",)),
    "acos": (1, ("laptops",)),
    "cebab": (0.4, ("restaurants", GENERAL)),
    "m-absa/phone/nl": (1, ("phones", GENERAL)),
    "m-absa/phone/en": (1, ("phones", "laptops", GENERAL)),
    "ratings/en-restaurants-zomato": (0.6, ("restaurants", GENERAL)),
    "ratings/en-yelp": (0.12, ("restaurants",)),
    "ratings/en-amazon-phone": (0.4, ("laptops", GENERAL)),
    "ratings/zh-shopping": (0.5, ("phones", "cameras")),
    "ratings/tr-shopping": (0.3, (GENERAL,)),
    "ratings/ar-reviews": (0.4, ("hotels", GENERAL)),
    **{f"written/{domain}": (1, (domain,)) for domain in ("restaurants", "laptops", "phones", "cameras")},
    "semeval2017": (1, ()),
    "xlm-t": (1, ()),
    "dong2014": (1, ()),
    "stompol": (1, ()),
    "tass": (1, ()),
}
# After a sentence, or after a Chinese clause, which is what the Chinese corpora label.
_PASSAGE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[，。！？；])(?=\w)|(?<=[\u4e00-\u9fff],)|\n")


def transfer_set(mix: Mix, panel: Panel) -> dict[str, list[Document]]:
    labelled = {}
    for name, corpus in tqdm(mix.training.items(), "Labelling", unit="corpus"):
        for start, (part, domains) in SOURCES.items():
            if name.startswith(start):
                documents = random.Random(0).sample(corpus.documents, int(part * len(corpus.documents)))
                if name.startswith(("ratings", "cebab", "m-absa")):
                    documents = without(map(_in_passages, documents), mix.held_out)
                if start == "semeval2016":
                    domains = (semeval_domain(name),)
                labelled[name] = guessed(panel, documents, domains)
    return labelled


def _in_passages(review: Document) -> Document:
    parts = (part.strip() for passage in review.passages for part in _PASSAGE_END.split(passage.text))
    return replace(review, passages=tuple(map(Passage, filter(None, parts))))
