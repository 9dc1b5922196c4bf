"""Labels on a topic or in a file, and the scores that come of them."""

import json

import pytest
import torch

from absa_nn.models.registry import load_model
from training.evaluate import evaluate, read_for
from worker.ingest.files.labelled import read_labelled

PRAISE, BLAME = "The food was delicious.", "The waiter was very rude."
FOOD, SERVICE = "FOOD#QUALITY", "SERVICE#GENERAL"

CORPORA = {
    "reviews.xml": f"""<Reviews><Review><sentences>
        <sentence><text>{PRAISE}</text><Opinions>
            <Opinion category="{FOOD}" polarity="positive" target="food"/>
            <Opinion category="FOOD#PRICES" polarity="conflict"/></Opinions></sentence>
        <sentence><text> </text><Opinions>
            <Opinion category="{SERVICE}" polarity="neutral"/></Opinions></sentence>
        <sentence><text>{BLAME} 😡 Never again.</text><Opinions>
            <Opinion category="{SERVICE}" polarity="negative"/></Opinions></sentence>
        <sentence OutOfScope="TRUE"><text>Great pizza elsewhere.</text></sentence>
    </sentences></Review></Reviews>""",
    "tass.xml": '<tweets><tweet>Qué <sentiment aspect="a" polarity="N">desastre</sentiment></tweet></tweets>',
    "dong.raw": "I love $T$ so much\nAcme\n1\n$T$ is here\nGlobex\n-1\n",
    "topics.tsv": "1\tacme\tpositive\tAcme opens at nine\n2\tacme\tnegative\tacme is awful\\u002c truly\n",
    "a_text.txt": "What a lovely day\nAwful, just awful\n",
    "quads.txt": "the tutor was great####[['tutor', 'faculty general', 'positive', 'great']]\n",
    "airline.csv": "airline_sentiment,negativereason,text\nnegative,Late Flight,@united late again\n",
    "own.csv": f"text,aspect,polarity\n{PRAISE},{FOOD},positive\n{BLAME},{FOOD},positive\nHello.,,\n",
}


@pytest.fixture(scope="module")
def model():
    return load_model(None, torch.device("cpu"))


def assert_scores_as_evaluate(group, model, file):
    expected, card = evaluate(model, *read_for(model, file, None, read_labelled)), group["model"]
    values = {
        name: card[name]["value"] if isinstance(card[name], dict) else card[name] for name in vars(expected)
    }
    assert values == vars(expected), file.name


def labelled(number, text, aspect, polarity, **fields):
    gold = {"sentences": [{"span": [0, len(text)], "opinions": [{"aspect": aspect, "polarity": polarity}]}]}
    return {"id": f"p{number}", "text": text, "domain": "restaurants", "gold": gold, **fields}


def test_the_eleven_semeval_test_sets_score_exactly_as_in_evaluate(shared, site, model):
    files = sorted((shared / "data/semeval2016/test").glob("*.xml"))
    for file in files:
        site.run("send", file, "--topic", site.input, "--entity", file.stem)
    by_entity = site.replay()["scores"]["by_entity"]
    assert len(by_entity) == 11
    for file in files:
        assert_scores_as_evaluate(by_entity[file.stem], model, file)


def test_corpus_of_every_format_scores_exactly_as_in_evaluate_even_if_sent_twice(site, model, tmp_path):
    (tmp_path / "a_labels.txt").write_text("2\n1\n")
    for name, content in CORPORA.items():
        (tmp_path / name).write_text(content)
    for name in [*CORPORA, "reviews.xml"]:
        site.run("send", tmp_path / name, "--labelled", "--topic", site.input, "--entity", name)
    summary = site.replay()
    assert summary["notices"] == []
    for name in CORPORA:
        assert_scores_as_evaluate(summary["scores"]["by_entity"][name], model, tmp_path / name)


def test_scores_are_broken_down_and_count_each_posts_latest_version(site):
    posts = [
        labelled(1, PRAISE, FOOD, "positive", lang="en", entity="a"),
        labelled(2, BLAME, SERVICE, "negative", lang="en", entity="b"),
        labelled(3, BLAME, SERVICE, "negative", entity="b"),
        labelled(3, BLAME, SERVICE, "positive", lang="fr", entity="b"),
        labelled(4, BLAME, SERVICE, "positive"),
        {"id": "p4", "deleted": True},
        labelled(5, BLAME, SERVICE, "angry"),
        {"id": "p6", "text": PRAISE, "gold": True},
    ]
    site.post(posts, partition=0)
    summary = site.replay()
    scores = summary["scores"]

    def accuracies(kind):
        cards = {name: group["model"]["polarity_accuracy"] for name, group in scores[kind].items()}
        return {name: card["value"] for name, card in cards.items() if card}

    assert scores["posts"] == 3
    assert accuracies("by_aspect") == {FOOD: 100, SERVICE: 50}
    assert accuracies("by_language") == {"en": 100, "fr": 0}
    assert accuracies("by_entity") == {"a": 100, "b": 50}
    assert scores["model"]["confusion"]["positive"] == {"negative": 1, "neutral": 0, "positive": 1}
    [notice] = summary["notices"]
    assert notice.startswith(f"{site.input}/0/6: the polarity 'angry'")


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "a.csv",
            f"Labels\n\nID;Category;Sentiment\np1;{FOOD};Positive\np2;{FOOD};pos\np3;x;angry\np9;x;pos\n",
        ),
        (
            "b.csv",
            f"id,text,aspect,polarity\np1,{PRAISE},{FOOD},pos\np2,{BLAME},{FOOD},pos\np3,{BLAME},x,angry\n"
            f"p4,Its text before an edit.,{FOOD},pos\n",
        ),
        (
            "c.jsonl",
            "\n".join(
                json.dumps({"id": f"p{number}", "gold": labelled(0, text, FOOD, polarity)["gold"]})
                for number, text, polarity in (
                    (1, PRAISE, "pos"),
                    (2, BLAME, "pos"),
                    (3, BLAME, "angry"),
                    (9, "", "pos"),
                )
            ),
        ),
    ],
    ids=["table", "table with texts", "gold"],
)
def test_file_gives_labels_by_id_and_its_faults_are_reported(site, tmp_path, file_name, content):
    site.post({"id": f"p{number}", "text": PRAISE if number == 1 else BLAME} for number in range(1, 5))
    (file := tmp_path / file_name).write_text(content)
    summary = site.replay("--labels", file, "--domain", "restaurants")
    assert (summary["scores"]["posts"], summary["scores"]["model"]["polarity_accuracy"]["value"]) == (2, 50)
    fault, unmatched = summary["notices"]
    assert "'angry'" in fault
    assert "1 of 4 ids match no replayed post" in unmatched


def test_better_model_gains_significantly_and_the_gate_tells_the_two_apart(site, timid_model):
    site.post(labelled(number, PRAISE, FOOD, "positive") for number in range(20))
    summary = site.replay("--against", timid_model, "--fail-under", "50", "--fail-under", "aspect_f1_gain=10")
    gain = summary["scores"]["gain"]
    assert (gain["aspect_f1"]["significant"], gain["polarity_accuracy"]["significant"]) == (True, False)
    assert (summary["comparison"]["polarity_agreement"], summary["comparison"]["opinion_agreement"]) == (
        100,
        0,
    )
    assert [post["text"] for post in summary["comparison"]["most_different"]] == [PRAISE]

    done = site.run("replay", "--model", timid_model, "--against", "live", "--fail-under", "50", status=1)
    assert "worse, p = 0.001" in done.stdout
    assert done.stderr == "Error: aspect_f1 is 0.00, under 50\n"


def test_domain_that_only_one_model_has_is_compared_and_its_refusals_count_against_agreement(
    site, timid_model
):
    site.post([labelled(1, PRAISE, FOOD, "positive", domain=None), {"text": "Hello", "domain": "cameras"}])
    summary = site.replay("--model", timid_model, "--domain", "lenses", "--against", "bundled")
    assert summary["scores"]["baseline"]["polarity_decisions"] == 1
    assert (summary["comparison"]["only_baseline"], summary["comparison"]["polarity_agreement"]) == (1, 50)


def test_send_keeps_the_labels_of_posts_that_it_rewrites(site, tmp_path):
    post = labelled(1, PRAISE, FOOD, "positive", domain=None)
    (file := tmp_path / "posts.jsonl").write_text(json.dumps(post))
    site.run("send", file, "--topic", site.input, "--domain", "restaurants", "--lang", "en")
    assert [json.loads(m.value) for m in site.read(site.input)] == [
        post | {"domain": "restaurants", "lang": "en"}
    ]


def test_send_refuses_a_domain_that_the_reading_model_lacks(site, timid_model, tmp_path):
    (file := tmp_path / "posts.txt").write_text(PRAISE)
    send = "send", file, "--topic", site.input, "--domain", "lenses"
    assert "unknown domain 'lenses'" in site.run(*send, status=1).stderr
    assert site.read(site.input) == []
    site.run(*send, "--model", timid_model)
    site.config.write_text('model = "/on/the/workers/alone"\n' + site.config.read_text())
    site.run(*send)
    assert len(site.read(site.input)) == 2
