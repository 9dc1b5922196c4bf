"""The recipe's stages, on a few made-up posts and with a tiny, random transformer for the pretrained ones."""

import itertools
import random
from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from absa_nn import Analyzer
from absa_nn.meanings import Meanings
from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Network, Sizes
from absa_nn.models.folder import BUNDLED, WEIGHTS, Domain
from absa_nn.models.registry import load_model
from absa_nn.models.transformer.pretrained import Base
from absa_nn.text.tokenise import RESERVED, Tokenizer
from tests.tiny_base import write_tiny_base
from training.bundled import build, corpora, meanings, student, synthetic, teacher
from training.bundled.labelled.answers import parse
from training.bundled.labelled.documents import document_of
from training.bundled.labelled.sheets import Post
from training.bundled.pseudo_labels import labelled_by_clause
from training.bundled.synthetic import framed, plain_clauses, turns
from training.documents import AspectLabel, Corpus, Document, Passage
from training.trainable import TrainableCnn

CPU = torch.device("cpu")
THINGS = {"waiter": "SER", "chef": "SER", "fee": "PRI", "bill": "PRI"}
VERDICTS = {"lovely": "+", "fine": "+", "awful": "-", "poor": "-"}


def labelled(text, answer):
    return document_of(parse(answer, Post("made-up", "en", text)), text, "made-up")


def made_up_posts():
    said = [(thing, word, THINGS[thing] + VERDICTS[word]) for thing in THINGS for word in VERDICTS]
    for (one, word, code), (other, second, later) in itertools.permutations(said, 2):
        if one != other:
            polarity = code[-1] if code[-1] == later[-1] else "m"
            head, tail = f"the {one} is {word}", f"the {other} is {second}"
            yield labelled(
                f"{head} but {tail}", f"{polarity} | {code} {one} / {head} | {later} {other} / {tail}"
            )
    for thing, word, code in said * 3:
        yield labelled(f"their {thing} is {word}", f"0 | {code}@ {thing} / *")
        yield labelled(f"win a {word} {thing}", "0 p")
        yield labelled(f"where is the {thing}", "0 q")


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Makes a recipe for a working folder."""
    posts = list(made_up_posts())
    words = sorted({word for post in posts for word in post.text.split()})
    folder = tmp_path_factory.mktemp("base")
    pieces = write_tiny_base(folder, words)

    food = {"restaurants": [AspectLabel("SERVICE#GENERAL", "negative")]}
    reviews = Corpus([Document((Passage("the waiter is poor", food),))] * 4)
    mix = corpora.Mix(
        {"labelled/made-up": Corpus(posts), "semeval2016/restaurants_train": reviews},
        {"labelled": (Corpus(posts[::9]), "general")},
    )
    tokenizer = Tokenizer([(name, 0.0) for name in RESERVED] + pieces[4:])
    quick = {"batch_characters": 700, "rate": 5e-3, "token_dropout": 0.0, "dropout": 0.0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpora, "THRESHOLDS", {"general": 0.4, "restaurants": 0.4})
        patch.setattr(build, "fingerprints_of_tests", lambda _: set())
        patch.setattr(build, "gather", lambda *_: mix)
        patch.setattr(build, "read_unlabelled", lambda _: {"more": [Document((Passage(posts[0].text),))]})
        patch.setattr(build, "build_vocabulary", lambda _: (tokenizer, []))
        patch.setattr(build, "pretrained_vectors", lambda _: torch.eye(len(tokenizer.pieces)) * 5)
        patch.setattr(synthetic, "turns", lambda _: [])  # they would swamp so few posts
        patch.setattr(synthetic, "framed", lambda *_: [])
        patch.setattr(synthetic, "MIXED_POSTS", 0)
        patch.setattr(meanings, "MULTILINGUAL_ENCODER", str(folder))
        patch.setattr(meanings, "TOPIC_ENCODER", str(folder))
        patch.setattr(meanings, "is_english", lambda _: True)
        patch.setattr(teacher, "BASE", Base(str(folder), "main", layers=2, adapted=1, rank=4))
        patch.setattr(teacher, "SIZES", Sizes(64, 1, 32, 5, 16, brand=16))
        patch.setattr(teacher, "SCHEDULE", replace(teacher.SCHEDULE, **quick))
        patch.setattr(student, "SIZES", Sizes(32, 5, 64, 8, 32, cues=4, brand=32))
        patch.setattr(student, "FIRST_SCHEDULE", replace(student.FIRST_SCHEDULE, **quick))
        patch.setattr(student, "SCHEDULE", replace(student.SCHEDULE, perturbation=0.0, **quick))
        yield lambda work: build.Recipe(work, work, CPU)


@pytest.fixture(scope="module")
def built(recipe, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    recipe(work).build(work / "out", all_data=True, epochs=8)
    return work


def test_the_recipe_runs_from_empty_to_a_model_that_gives_what_the_guide_labels(built):
    texts = ["the waiter is lovely but the chef is awful", "win a lovely fee", "where is the bill"]
    mixed, promotion, question = Analyzer.load(built / "out").analyze(texts)
    assert [
        (o.aspect, o.polarity, texts[0][slice(*o.target)], texts[0][slice(*o.evidence)])
        for o in mixed.opinions
    ] == [
        ("SERVICE#GENERAL", "positive", "waiter", "the waiter is lovely"),
        ("SERVICE#GENERAL", "negative", "chef", "the chef is awful"),
    ]
    assert (promotion.intents, promotion.opinions, question.intents) == (["promotion"], [], ["question"])


def test_an_opinion_of_a_third_party_is_not_the_subjects(built):
    (result,) = Analyzer.load(built / "out").analyze(["their fee is awful"], subjects=["acme"])
    assert (result.entities, [opinion.entity for opinion in result.opinions]) == ({"acme": "neutral"}, [None])


def test_every_template_of_a_turned_verdict_is_filled_in():
    posts = list(turns(random.Random(0)))
    assert not [post.text for post in posts if set(post.text) & set("{|}")]
    assert 2 * sum(post.polarity == "negative" for post in posts) == len(posts) > 0


def test_a_frame_keeps_or_turns_a_clauses_verdict_and_moves_its_target():
    def post(text, polarity):
        label = AspectLabel("SERVICE#GENERAL", polarity, (4, 9), clause=(0, len(text)))
        return Document((Passage(text, {"general": [label]}),))

    clauses = [post("The staff were kind.", "positive"), post("The clerk was rude", "negative")]
    posts = list(framed(plain_clauses(clauses), random.Random(0)))
    for frame, verdict in ("I can't deny", "positive"), ("I doubt", "negative"):
        assert {p.polarity for p in posts if p.text.startswith(f"{frame} the staff")} == {verdict}
    targets = {post.text[slice(*post.passages[0].aspects["general"][0].target)] for post in posts}
    assert targets == {"staff", "clerk"}


def test_a_second_run_repeats_no_stage_but_the_last(recipe, built, monkeypatch):
    for module, stage in (
        (build, "build_vocabulary"), (build, "train_teacher"), (build, "transfer_set"),
        (student, "train_cnn"), (meanings, "fit_meanings"),
    ):  # fmt: skip
        monkeypatch.setattr(module, stage, None)
    recipe(built).build(built / "again", all_data=True, epochs=8)
    assert (built / "again" / WEIGHTS).read_bytes() == (built / "out" / WEIGHTS).read_bytes()


def test_pseudo_labels_hold_all_that_a_model_says_of_a_clause(built):
    text = "the fee is poor but the chef is fine"
    model = load_model(built / "out", CPU)
    (post,) = labelled_by_clause(model, [Document((Passage(text),)), Document((Passage(" "),))])
    likely = [label for label in post.passages[0].aspects["general"] if label.presence > 0.5]
    assert [(o.aspect, o.polarity, text[slice(*o.clause)], text[slice(*o.target)]) for o in likely] == [
        ("PRICE#GENERAL", "negative", "the fee is poor", "fee"),
        ("SERVICE#GENERAL", "positive", "the chef is fine", "chef"),
    ]
    assert max(post.intents) < 0.5 and post.brand[1] == max(post.brand)


def test_a_clauses_vector_is_its_own_in_any_batch_and_nearest_to_its_like(built):
    clauses = ["the fee is poor", "", "the fee is awful", "win a lovely chef"]
    model = Meanings(built / "out")
    vectors = model.vectors(clauses)
    assert (vectors[2] == model.vectors(clauses[2:3])[0]).all() and not vectors[1].any()
    assert vectors[0] @ vectors[0] == pytest.approx(1) and vectors[0] @ vectors[2] > vectors[0] @ vectors[3]


def test_the_teacher_is_served_from_its_folder(built):
    assert len(Analyzer.load(built / "stages/teacher").analyze(["the fee is poor", "", "?!"])) == 3


def test_the_student_starts_out_as_the_cnn_that_it_goes_on_from(monkeypatch):
    first = CnnFolder.load(BUNDLED)
    monkeypatch.setattr(student, "SIZES", replace(first.network.sizes, features=192, cues=8, brand=64))
    pieces = [*first.tokenizer.pieces, ("▁zzqq", -15.0)]
    torch.manual_seed(0)
    start = student.continuing(first, Tokenizer(pieces), torch.randn(len(pieces), 4))
    same = TrainableCnn(start, first.domains, 0.0, 0.0).export("same", first.domains)
    texts = ["Great pasta, rude waiter.", "服务很好，但是太贵了。"]
    before, after = (
        [
            [(o.aspect, o.polarity, o.confidence) for o in r.opinions]
            for r in analyzer.analyze(texts, "restaurants")
        ]
        for analyzer in (Analyzer(Cnn(first, CPU)), Analyzer(Cnn(same, CPU)))
    )
    assert before == after != [[], []]


def test_a_network_that_was_trained_on_a_gpu_is_exported():
    domains = {"general": Domain(["A"])}
    with FakeTensorMode(allow_non_fake_inputs=True):
        start = student.InitialWeights(None, torch.zeros(9, 4), torch.zeros(4, 128), Network(Sizes(), 0), {})
        trainable = TrainableCnn(start, domains, 0.0, 0.0)
        trainable.network.rescale = torch.nn.BatchNorm1d(Sizes().features, device="cuda")
        assert {weight.device for weight in trainable.export("a", domains).network.parameters()} == {CPU}
