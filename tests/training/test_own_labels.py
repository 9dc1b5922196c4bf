import codecs

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_nn import AbsaError
from training.documents import AspectLabel, Document, Passage, TargetLabel
from training.readers.posts import document_of, gold_of
from worker.ingest.files.labelled import read_labelled

CLEAN = """text,aspect,polarity,target
"Firm brakes, hard saddle",BRAKES,positive,brakes
"Firm brakes, hard saddle",SADDLE,negative,
It came on Monday,,,
"""
EXPECTED = [
    Document(
        (
            Passage(
                "Firm brakes, hard saddle",
                {"bikes": [AspectLabel("BRAKES", "positive", (5, 11)), AspectLabel("SADDLE", "negative")]},
            ),
        )
    ),
    Document((Passage("It came on Monday", {"bikes": []}),)),
]
SAVED = {
    "clean.csv": CLEAN.encode(),
    "excel.CSV": codecs.BOM_UTF8
    + b"Our labels;;;\r\n\r\nSentence;Category;Sentiment;Term\r\n"
    b"Firm brakes, hard saddle; brakes ;POS;Brakes\r\n"
    b";;;\r\nIt came on Monday;;neutral;\r\nFirm brakes, hard saddle;Saddle;Negative\r\n",
    "tabs.tsv": b"note\tText\tAspect\tPolarity\tTarget\n"
    b"x\tFirm brakes, hard saddle\tBRAKES\tpositive\tbrakes\n"
    b"\tFirm brakes, hard saddle\tSADDLE\tnegative\t\n\tIt came on Monday\t\t\t\n",
    "rows.jsonl": b'{"Text": "Firm brakes, hard saddle", "aspect": "brakes",'
    b' "polarity": "pos", "target": "brakes"}\n\n'
    b'{"text": "Firm brakes, hard saddle", "aspect": "SADDLE", "polarity": "negative", "target": null}\n'
    b'{"text": "It came on Monday", "aspect": null}',
    "nested.json": orjson.dumps(
        [
            {
                "text": "Firm brakes, hard saddle",
                "opinions": [
                    {"aspect": "BRAKES", "polarity": "positive", "target": "brakes"},
                    {"aspect": "SADDLE", "polarity": "negative"},
                ],
            },
            {"text": "It came on Monday", "opinions": []},
        ],
        option=orjson.OPT_INDENT_2,
    ),
}  # fmt: skip


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labelled(tmp_path / name, "bikes")


@pytest.mark.parametrize("name", SAVED)
def test_labels_read_the_same_however_they_were_saved(tmp_path, name):
    corpus = read(tmp_path, name, SAVED[name])
    assert (corpus.documents, corpus.notices) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"Soft grips,GRIPS,postive,", "'postive' is not positive"),
        (b"Soft grips,GRIPS,0,", "'0' is not positive"),
        (b"Soft grips,,negative,", "aspect '' is not a name"),
        (b"Soft grips,GRIPS,positive,pedals", "'pedals' is not in the text"),
        (b",GRIPS,positive,", "no text"),
        (b"Soft gr\xefps,GRIPS,positive,", "not UTF-8"),
    ],
)
def test_a_faulty_row_is_named_and_costs_only_its_text(tmp_path, row, cause):
    corpus = read(tmp_path, "labels.csv", CLEAN.encode() + row)
    (notice,) = corpus.notices
    assert (notice[:7], cause in notice, corpus.documents) == ("line 5:", True, EXPECTED)


def test_a_text_with_one_faulty_label_does_not_teach_that_the_aspect_is_absent(tmp_path):
    assert read(tmp_path, "a.csv", CLEAN.replace("negative", "bad")).documents == EXPECTED[1:]


def test_rows_with_one_id_are_one_post_and_a_formula_guard_is_not_text(tmp_path):
    (post,) = read(tmp_path, "a.csv", "id,text,aspect,polarity\n7,'=wow,A,pos\n7,'tis so,,\n").documents
    assert [passage.text for passage in post.passages] == ["=wow", "'tis so"]


def test_with_no_aspect_column_the_label_is_the_whole_texts(tmp_path):
    documents = read(tmp_path, "a.csv", "Review,Label\nLovely,positive\n").documents
    assert documents == [Document((Passage("Lovely"),), "positive")]


def test_a_table_with_no_labels_is_refused(tmp_path):
    with pytest.raises(AbsaError, match="no column named polarity"):
        read(tmp_path, "a.csv", "text,stars\nLovely,5\n")


@st.composite
def passages(draw):
    text = draw(st.text(min_size=1, max_size=20))
    start = draw(st.integers(0, len(text) - 1))
    span, polarities = (start, len(text)), st.sampled_from(["positive", "neutral", "negative", None])
    labels = st.tuples(st.just("A#B"), polarities, st.sampled_from([span, None])).map(
        lambda f: AspectLabel(*f)
    )
    targets = st.tuples(st.just((span,)), polarities, st.booleans()).map(lambda f: TargetLabel(*f))
    aspects = draw(st.dictionaries(st.just("bikes"), st.lists(labels, max_size=2)))
    return Passage(text, aspects, tuple(draw(st.lists(targets, max_size=2))))


@settings(derandomize=True, max_examples=60)
@given(st.lists(passages(), min_size=1, max_size=3), st.sampled_from([None, "negative"]))
def test_gold_holds_all_of_a_documents_labels(parts, polarity):
    document = Document(tuple(parts), polarity)
    text, gold = gold_of(document, "bikes")
    assert document_of(orjson.loads(orjson.dumps({"text": text, "gold": gold})), "bikes") == document
