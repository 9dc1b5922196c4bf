"""Which corpora the bundled model learns from, how much of each, and which are held out.

The general aspects are those of the labelling guide. Of other corpora's, only those for meals and hotels map
onto them: the devices' put crashes under performance, and features under design.
"""

import random
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

from absa_nn.models.folder import Domain
from absa_nn.results import GENERAL
from training.bundled import ratings, synthetic, trades
from training.bundled.extra_readers import read_acos, read_cebab, read_sentihood
from training.bundled.labelled.documents import read_labelled
from training.bundled.labelled.sources import lines
from training.bundled.labelled.unseen import in_unseen_half
from training.bundled.ratings import files
from training.bundled.written import read_written
from training.documents import Corpus, Document, Passage
from training.domains import semeval_domain
from training.general import with_general
from training.holdout import fingerprint, fingerprints, split_off, without
from training.readers import read_corpus

# The served domains, each with the threshold that validation data picks. A run on all the data keeps these.
THRESHOLDS = {
    "general": 0.335, "restaurants": 0.345, "hotels": 0.28, "laptops": 0.3, "phones": 0.24, "cameras": 0.24,
}  # fmt: skip
# Those in which it is scored, and does better than calling every post neutral.
LANGUAGES = "ar de en es fr hi-Latn id it ja nl pl pt ru th tr zh".split()
EXAMPLES = Path(__file__).with_name("examples.tsv")  # that the first model got wrong; never trained on
LABELLED_ONE_IN = 20  # of the labelled posts are for validation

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
TRADES_TESTS: dict[str, Callable[[Path], Iterable[Document]]] = {
    "brand-emotion-tweets/tweets.csv": trades.read_brand_emotion,
    "pt-computer-tweets/tweets.csv": trades.read_computer_tweets,
    "dynasent/round2_dev.jsonl": trades.read_dynasent,
    "id-smsa/test.tsv": trades.read_smsa,
    "th-wisesight/test.jsonl": trades.read_wisesight,
    trades.POLEMO: lambda path: trades.split_polemo(path)[1],
    "dmaste/*/test.txt": trades.read_dmaste,
    "sst/test.txt": lambda path: trades.read_sst(path, phrases=False),
}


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


def served_domains(known: dict[str, Domain]) -> dict[str, Domain]:
    return {name: Domain(known[name].aspects, least) for name, least in THRESHOLDS.items()}


def fingerprints_of_tests(root: Path) -> set[int]:
    found = set()
    for pattern in TEST_FILES:
        for path in files(root, pattern):
            found |= fingerprints(read_corpus(path, GENERAL).documents)
    for pattern, read in TRADES_TESTS.items():
        found |= fingerprints(document for path in files(root, pattern) for document in read(path))
    for case in trades.read_jsonl(root / "checklist/cases.jsonl"):
        found.update(map(fingerprint, case.get("texts") or [case["text"]]))
    found.update(fingerprint(row["Review"] or "") for row in trades.read_csv(root / "en-cars/reviews.csv"))
    found.update(fingerprint(row["text"]) for row in trades.read_csv(root / "en-support-tweets/test.csv"))
    found |= fingerprints(read_acos(root / "acos/laptop_quad_test.tsv", GENERAL))
    found |= fingerprints(read_sentihood(root / "sentihood/sentihood-test.json"))
    return found | fingerprints(read_cebab(root / "cebab/test.json", GENERAL))


def gather(root: Path, tests: set[int], left_out: Collection[str]) -> Mix:
    """Corpora whose names contain any of `left_out` are not used at all."""
    mix = Mix()
    _add_reviews(mix, root)
    _add_tweets(mix, root)
    _add_trades(mix, root)
    for folder in ratings.TABLES:
        mix.add(f"ratings/{folder}", ratings.read_table(root / "unlabelled" / folder), 0.12)
    mix.add("ratings/en-yelp", ratings.read_yelp(root / "unlabelled/en-yelp"), 0.03)
    for name, documents in read_written().items():
        mix.add(f"written/{name}", documents, 4 if ".pairs." in name else 3 if ".trades." in name else 1.2)
    for corpora in (mix.training, mix.validation):
        for name in [name for name in corpora if any(part in name for part in left_out)]:
            del corpora[name]

    _add_labelled(mix, root, left_out)

    tests = tests | {fingerprint(line.partition("\t")[2]) for line in lines(EXAMPLES)}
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


def with_validation(mix: Mix) -> Mix:
    """One that trains on every validation set but that of the labelled posts."""
    whole = Mix(dict(mix.training), {"labelled": mix.validation["labelled"]}, mix.held_out)
    for name, (corpus, _) in mix.validation.items():
        if name not in whole.validation:
            documents = map(_polarity_alone, corpus.documents) if name == "semeval2017" else corpus.documents
            whole.add(
                f"{name}/validation", documents, mix.training[name].share if name in mix.training else 1
            )
    return whole


def with_mapped_aspects(mix: Mix) -> Mix:
    """For the student, which learns less than the teacher does of one language from another."""

    def mapped(document: Document) -> Document:
        return reduce(with_general, ("restaurants", "hotels", "food"), document)

    training = {
        name: replace(own, documents=list(map(mapped, own.documents))) for name, own in mix.training.items()
    }
    return replace(mix, training=training)


def _add_reviews(mix: Mix, root: Path) -> None:
    for path in files(root, "semeval2016/train/*.xml"):
        domain = semeval_domain(path)
        mix.add(f"semeval2016/{path.stem}", _all_respelled(_read(path, domain)), 2, domain)
    for folder, domain in M_ABSA_DOMAINS.items():
        for part in ("train", "dev"):
            english = _read(root / f"m-absa/{folder}/en/{part}.txt", domain)
            for path in files(root, f"m-absa/{folder}/*/{part}.txt"):
                translated = [
                    Document((replace(document.passages[0], original=source.passages[0].text),))
                    for document, source in zip(_read(path, domain), english, strict=True)
                ]
                mix.add(f"m-absa/{folder}/{path.parent.name}/{part}", _all_respelled(translated), 0.25)
    for name, folder, domain in (("hotels", "hotels", "hotels"), ("food", "amazon_ff", "food")):
        documents = _read(root / f"oats/{folder}/quads/train.txt", domain)
        mix.add(f"oats/{name}", _all_respelled(documents), 0.8)
    mix.add("acos", _all_respelled(read_acos(root / "acos/laptop_quad_train.tsv", "acos")), 1)
    mix.add("cebab", read_cebab(root / "cebab/train_inclusive.json", "cebab"), 0.5)
    mix.add("sentihood", read_sentihood(root / "sentihood/sentihood-train.json"), 1)
    for path in files(root, "semeval2014/*_train.xml"):
        mix.add(f"semeval2014/{path.stem}", _read(path, "semeval2014"), 1)
    for task, share in (("atsa", 3), ("acsa", 1)):
        mix.add(f"mams/{task}", _read(root / f"mams/{task}/train.xml", "mams"), share)
    mix.validation["mams/atsa"] = read_corpus(root / "mams/atsa/val.xml", GENERAL), GENERAL


def _add_tweets(mix: Mix, root: Path) -> None:
    mix.add("dong2014", _read(root / "dong2014/train.raw"), 2, GENERAL)
    mix.add("stompol", _read(root / "stompol/stompol-train-tagged.xml"), 3, GENERAL)
    airline = (tweet for tweet in _read(root / "airline-tweets/Tweets.csv") if not in_unseen_half(tweet.text))
    mix.add("airline-tweets", map(_polarity_alone, airline), 0.8, GENERAL)
    for name in ("intertass-train-tagged", "intertass-development-tagged", "politics-test-tagged"):
        mix.add(f"tass/{name}", map(_polarity_alone, _read(root / f"tass/{name}.xml")), 1)
    for path in files(root, "xlm-t/*/train_text.txt"):
        name = f"xlm-t/{path.parent.name}"
        mix.add(name, map(_polarity_alone, _read(path)), 2)
        mix.validation[name] = read_corpus(path.with_name("val_text.txt"), GENERAL), GENERAL

    # The earlier sets are 2017's training data. The one held out has topics of its own, as the test has.
    earlier = ("2015train-BD", "2015test-BD", "2016train-CE", "2016dev-CE", "2016test-CE")
    topics = [_polarity_alone(d) for name in earlier for d in _read(root / f"semeval2017/twitter-{name}.tsv")]
    mix.add("semeval2017/all", topics, 0.7)
    # This evens out the polarities towards entities. Those of posts keep their true shares.
    mix.add("semeval2017/negative", (Document(d.passages) for d in topics if d.polarity == "negative"), 1.3)
    mix.validation["semeval2017"] = (
        read_corpus(root / "semeval2017/twitter-2016devtest-BD.tsv", GENERAL),
        GENERAL,
    )


def _add_labelled(mix: Mix, root: Path, left_out: Collection[str]) -> None:
    held = Corpus([])
    for source, documents in read_labelled(root).items():
        if not any(part in source for part in left_out):
            training, validation = split_off(documents, LABELLED_ONE_IN)
            mix.add(f"labelled/{source}", training, 3)
            held.documents += validation
    mix.validation["labelled"] = held, GENERAL


def _add_trades(mix: Mix, root: Path) -> None:
    reviews = (review for path in files(root, "dmaste/*/train.txt") for review in trades.read_dmaste(path))
    mix.add("dmaste", reviews, 1)
    mix.add("dynasent", trades.read_dynasent(root / "dynasent/round1_dev.jsonl"), 3, GENERAL)
    mix.add("sst", trades.read_sst(root / "sst/train.txt"), 0.7)
    mix.add("polemo", trades.split_polemo(root / trades.POLEMO)[0], 0.5)
    for name, file, read, share in (
        ("smsa", "id-smsa/{}.tsv", trades.read_smsa, 0.6),
        ("wisesight", "th-wisesight/{}.jsonl", trades.read_wisesight, 1),
    ):
        short = (each for each in read(root / file.format("train")) if each.length <= ratings.LONGEST)
        mix.add(name, short, share)
        mix.validation[name] = Corpus(read(root / file.format("dev"))), GENERAL


def _read(path: Path, domain: str = GENERAL) -> list[Document]:
    return read_corpus(path, domain).documents


def _all_respelled(documents: Iterable[Document]) -> Iterator[Document]:
    return (replace(each, passages=tuple(map(_respelled, each.passages))) for each in documents)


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


def _polarity_alone(tweet: Document) -> Document:
    """The polarity towards a tweet's target is taken for the tweet's. Its aspects are not the guide's."""
    (passage,) = tweet.passages
    polarity = tweet.polarity or (passage.targets[0].polarity if passage.targets else None)
    return Document((replace(passage, aspects={}),), polarity)
