import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from training.bundled.labelled import answers
from training.bundled.labelled.answers import AnswerError, parse, resolve
from training.bundled.labelled.sheets import Post, sheet_lines, text_hash
from training.bundled.labelled.unseen import Unseen

POST = Post("apps", "en", "The app keeps on crashing | a pity / shame, but support was lovely")


@pytest.mark.parametrize(
    ("text", "target", "clause", "expected"),
    [
        ("Happy: the APP  isn’t slow", "app", "the app isn't..slow", ("APP", "the APP  isn’t slow")),
        ("the tea was cold, the cake was cold", "cake", "the..cold", ("cake", "the cake was cold")),
        ("New seats. They hurt", "seats", "They..", ("seats", "They hurt")),
        ("so..slow and so very slow", "", "so..slow", (None, "so..slow")),
        ("Café très cher", "cafe", "*", ("Café", "Café très cher")),
        ("快递实在太慢了，味道很好", "快递", "..太慢了", ("快递", "快递实在太慢了")),
        ("อาหารอร่อยมากแต่แพง", "อาหาร", "อาหาร..มาก", ("อาหาร", "อาหารอร่อยมาก")),
    ],
)
def test_quotes_become_spans(text, target, clause, expected):
    assert tuple(span and text[slice(*span)] for span in resolve(target, clause, text)) == expected


def test_separators_may_occur_in_a_quote():
    label = parse("m qc lang=nl | REL- app / ..crashing | a pity / shame | SER+ support was lovely", POST)
    assert (label["lang"], label["polarity"], label["intents"]) == ("nl", "mixed", ["complaint", "question"])
    assert [(o["target"], o["clause"]) for o in label["opinions"]] == [((4, 7), (0, 42)), (None, (48, 66))]


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("- | XYZ- *", "unknown code"),
        ("- z", "expected a polarity"),
        ("- | REL- phone / *", "not found"),
        ("- | REL- The..crash", "cuts a word"),
        ("0 p | REL- *", "a promotion"),
        ("0 | REL- *", "judges the brand"),
        ("- | REL-@ *", "no negative opinion"),
    ],
)
def test_faults(answer, fault):
    with pytest.raises(AnswerError, match=fault):
        parse(answer, POST)


def test_answers_are_mended_collected_and_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "LABELS", tmp_path / "labels")
    posts = [POST, POST._replace(text="Hello\nthere"), POST._replace(text="????")]
    sheets = [tmp_path / "sheet-001.txt", tmp_path / "second-001.txt"]
    for sheet in sheets:
        sheet.write_text("".join(sheet_lines(posts, {"apps": "Reviews"})))
        sheet.with_suffix(".answers").write_text("1 +\n1 - c | REL- app / *\n2 0\n")
    assert CliRunner().invoke(answers.main, [str(sheets[0])]).output == "missing: 3\n"
    CliRunner().invoke(answers.main, ["--collect", *map(str, sheets)])
    labels = answers.read_labels(tmp_path / "labels/apps.jsonl")
    assert {label["hash"] for label in labels} == {text_hash(post.text) for post in posts[:2]}
    output = CliRunner().invoke(answers.main, ["--agreement"]).output
    assert output.count("1.000") == 6
    assert answers.kappa("aabb", "abbb") == 0.5


def test_an_overlap_with_a_test_text_is_found():
    unseen = Unseen(["Hi. The purple kettle whistled all through our long Sunday breakfast"])
    assert "@acme well the purple kettle whistled all through our long Sunday lunch" in unseen
    assert "Hi. The purple kettle leaks" not in unseen


def test_the_guides_examples_are_sound():
    guide = Path(answers.__file__).with_name("GUIDE.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| (.+?) \| `\d (.+)` \|$", guide, re.MULTILINE)
    assert len(examples) == 7
    for text, answer in examples:
        parse(answer.replace("\\|", "|"), POST._replace(text=text))
    assert dict(re.findall(r"^\| `([A-Z]{3})` \| (\w+)", guide, re.MULTILINE)) == answers.ASPECTS


def test_committed_labels_are_well_formed():
    for path in answers.LABELS.glob("*.jsonl"):
        for label in answers.read_labels(path):
            assert label.keys() == answers.Label.__annotations__.keys()
            assert re.fullmatch("[0-9a-f]{16} [a-z]{2,3}", f"{label['hash']} {label['lang']}")
            assert label["polarity"] in answers.POLARITIES.values()
            assert set(label["intents"]) <= set(answers.INTENTS.values())
            answers.check(label)
            for opinion in label["opinions"]:
                assert opinion["aspect"].removesuffix("#GENERAL") in answers.ASPECTS.values()
                assert all(0 <= a < b for a, b in filter(None, (opinion["target"], opinion["clause"])))
