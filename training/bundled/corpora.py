"""Which corpora the bundled model learns from, how much of each, and which are held out."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from absa_nn.results import GENERAL
from training.bundled import ratings, synthetic
from training.bundled.extra_readers import read_acos, read_cebab, read_sentihood
from training.bundled.ratings import files
from training.bundled.written import read_written
from training.documents import AspectLabel, Corpus, Document, Passage
from training.domains import semeval_domain
from training.general import OVERALL, with_general
from training.holdout import fingerprints, split_off, without
from training.readers import read_corpus

# A corpus with its own labelling habits gets a domain that is not served. It teaches the shared rows.
M_ABSA_DOMAINS = {
    "restaurant": "restaurants",
    "hotel": "hotels",
    "laptop": "acos",
    "phone": "m-phones",
    "food": "food",
}

TEST_FILES = (
    "semeval2016/test/*.xml", "semeval2014/*_test.xml", "stompol/stompol-test-tagged.xml",
    "tass/intertass-test.xml", "mams/*/test.xml", "dong2014/test.raw", "semeval2017/SemEval2017-task4-test.*",
    "xlm-t/*/test_text.txt", "m-absa/*/*/test.txt", "oats/*/quads/test.txt",
)  # fmt: skip


@dataclass
class Mix:
    training: dict[str, Corpus] = field(default_factory=dict)
    validation: dict[str, tuple[Corpus, str]] = field(default_factory=dict)  # each with its domain
    held_out: set[int] = field(default_factory=set)  # the fingerprints of the test and validation texts

    def add(
        self, name: str, documents: Iterable[Document], share: float, validate_as: str | None = None
    ) -> None:
        kept = list(documents)
        if validate_as:
            kept, held = split_off(kept)
            self.validation[name] = Corpus(held), validate_as
        self.training[name] = Corpus(kept, share)


def fingerprints_of_tests(root: Path) -> set[int]:
    found = set()
    for pattern in TEST_FILES:
        for path in files(root, pattern):
            found |= fingerprints(read_corpus(path, GENERAL).documents)
    found |= fingerprints(read_acos(root / "acos/laptop_quad_test.tsv", GENERAL))
    found |= fingerprints(read_sentihood(root / "sentihood/sentihood-test.json"))
    return found | fingerprints(read_cebab(root / "cebab/test.json", GENERAL))


def gather(root: Path, tests: set[int], left_out: Iterable[str], all_data: bool) -> Mix:
    """Corpora whose names contain any of `left_out` are not used at all."""
    mix = Mix()
    _add_reviews(mix, root)
    _add_tweets(mix, root)
    for folder in ratings.TABLES:
        mix.add(f"ratings/{folder}", ratings.read_table(root / "unlabelled" / folder), 0.12)
    mix.add("ratings/en-yelp", ratings.read_yelp(root / "unlabelled/en-yelp"), 0.03)
    for name, documents in read_written().items():
        domain, language, _ = name.split(".")
        stays_apart = domain == GENERAL or language == "zh"  # as the Chinese reviews do
        mix.add(f"written/{name}", documents if stays_apart else _in_general_too(documents, domain), 1.2)
    if all_data:
        _train_on_validation(mix)
    for corpora in (mix.training, mix.validation):
        for name in [name for name in corpora if any(part in name for part in left_out)]:
            del corpora[name]

    for corpus, _ in mix.validation.values():
        corpus.documents = without(corpus.documents, tests)
    mix.held_out = held_out = tests.union(
        *(fingerprints(corpus.documents) for corpus, _ in mix.validation.values())
    )
    for corpus in mix.training.values():
        corpus.documents = without(corpus.documents, held_out)
    rng = random.Random(0)
    tweets = [document for corpus in mix.training.values() for document in corpus.documents]
    mix.add("made-up/contrasts", synthetic.contrasts(tweets, rng), 0.5)
    mix.add("made-up/phrases", without(synthetic.phrases(rng), held_out), 1)
    return mix


def _train_on_validation(mix: Mix) -> None:
    for name in list(mix.validation):
        documents = mix.validation.pop(name)[0].documents
        if name.startswith(("xlm-t", "semeval2017")):
            documents = list(map(_with_overall_aspect, documents))
        mix.add(f"{name}/validation", documents, mix.training[name].share if name in mix.training else 1)


def _add_reviews(mix: Mix, root: Path) -> None:
    for path in files(root, "semeval2016/train/*.xml"):
        domain = semeval_domain(path)
        documents = _read(path, domain)
        if (
            "chinese" not in path.name
        ):  # those leave so many opinions unlabelled that `general` would find none
            documents = list(_in_general_too(documents, domain))
        mix.add(f"semeval2016/{path.stem}", documents, 2, domain)
    for folder, domain in M_ABSA_DOMAINS.items():
        for part in ("train", "dev"):
            english = _read(root / f"m-absa/{folder}/en/{part}.txt", domain)
            for path in files(root, f"m-absa/{folder}/*/{part}.txt"):
                translated = [
                    Document((replace(document.passages[0], original=source.passages[0].text),))
                    for document, source in zip(_read(path, domain), english, strict=True)
                ]
                mix.add(
                    f"m-absa/{folder}/{path.parent.name}/{part}", _in_general_too(translated, domain), 0.25
                )
    for name, folder, domain in (("hotels", "hotels", "hotels"), ("food", "amazon_ff", "food")):
        documents = _read(root / f"oats/{folder}/quads/train.txt", domain)
        mix.add(f"oats/{name}", _in_general_too(documents, domain), 0.8)
    mix.add("acos", _in_general_too(read_acos(root / "acos/laptop_quad_train.tsv", "acos"), "acos"), 1)
    mix.add("cebab", read_cebab(root / "cebab/train_inclusive.json", "cebab"), 0.5)
    mix.add("sentihood", read_sentihood(root / "sentihood/sentihood-train.json"), 1)
    for path in files(root, "semeval2014/*_train.xml"):
        mix.add(f"semeval2014/{path.stem}", _read(path, "semeval2014"), 1)
    for task, share in (("atsa", 3), ("acsa", 1)):
        mix.add(f"mams/{task}", _read(root / f"mams/{task}/train.xml", "mams"), share)
    mix.validation["mams/atsa"] = read_corpus(root / "mams/atsa/val.xml", GENERAL), GENERAL


def _add_tweets(mix: Mix, root: Path) -> None:
    mix.add("dong2014", _read(root / "dong2014/train.raw"), 3, GENERAL)
    mix.add("stompol", _read(root / "stompol/stompol-train-tagged.xml"), 3, GENERAL)
    mix.add(
        "airline-tweets", map(_with_overall_aspect, _read(root / "airline-tweets/Tweets.csv")), 0.8, GENERAL
    )
    for name in ("intertass-train-tagged", "intertass-development-tagged", "politics-test-tagged"):
        mix.add(f"tass/{name}", map(_with_overall_aspect, _read(root / f"tass/{name}.xml")), 1)
    for path in files(root, "xlm-t/*/train_text.txt"):
        name = f"xlm-t/{path.parent.name}"
        mix.add(name, map(_with_overall_aspect, _read(path)), 2)
        mix.validation[name] = read_corpus(path.with_name("val_text.txt"), GENERAL), GENERAL

    # The earlier sets are 2017's training data. The one held out has topics of its own, as the test has.
    earlier = ("2015train-BD", "2015test-BD", "2016train-CE", "2016dev-CE", "2016test-CE")
    topics = [
        _with_overall_aspect(d) for name in earlier for d in _read(root / f"semeval2017/twitter-{name}.tsv")
    ]
    for polarity, share in (("negative", 2.0), ("neutral", 0.6), ("positive", 0.7)):  # evens the classes out
        mix.add(
            f"semeval2017/{polarity}",
            (document for document in topics if document.polarity == polarity),
            share,
        )
    mix.validation["semeval2017"] = (
        read_corpus(root / "semeval2017/twitter-2016devtest-BD.tsv", GENERAL),
        GENERAL,
    )


def _read(path: Path, domain: str = GENERAL) -> list[Document]:
    return read_corpus(path, domain).documents


def _in_general_too(documents: Iterable[Document], domain: str) -> Iterator[Document]:
    for document in documents:
        yield with_general(replace(document, passages=tuple(map(_respelled, document.passages))), domain)


def _respelled(passage: Passage) -> Passage:
    """OATS and M-ABSA spell one of SemEval's hotel aspects differently, and have a few stray labels."""
    aspects = {
        domain: [
            label._replace(aspect=label.aspect.replace("ROOM_AMENITIES", "ROOMS_AMENITIES"))
            for label in labels
            if not label.aspect.startswith(("POLARITY#", "OUT_OF_SCOPE#"))
        ]
        for domain, labels in passage.aspects.items()
    }
    return replace(passage, aspects=aspects)


def _with_overall_aspect(tweet: Document) -> Document:
    """A tweet with a polarity and no aspect: a neutral one holds no opinion, and another an overall one."""
    (passage,) = tweet.passages
    polarity = tweet.polarity or (passage.targets[0].polarity if passage.targets else None)
    if polarity == "neutral":
        passage = replace(passage, aspects={GENERAL: []}, absence_weight=1.0)
    elif polarity and not passage.aspects:
        passage = replace(passage, aspects={GENERAL: [AspectLabel(OVERALL, polarity)]}, absence_weight=0.1)
    return Document((passage,), polarity)
