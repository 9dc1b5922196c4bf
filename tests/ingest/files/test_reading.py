"""Review exports as people save them."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from absa_nn import AbsaError
from worker.ingest.files import text

POSTS = [
    {"text": "Good, but; slow", "id": "r1", "created_at": "2024-02-01", "rating": 4.5},
    {"text": 'The "café"\nwas cold', "id": "r2", "created_at": "2024-03-25", "rating": 2},
]


def table(
    separator=",", header=("id", "date", "rating", "text"), dates=("2024-02-01", "2024-03-25"), half="4.5"
):
    out = io.StringIO()
    rows = [header, ("r1", dates[0], half, POSTS[0]["text"]), ("r2", dates[1], "2", POSTS[1]["text"])]
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows(rows)
    return out.getvalue()


SAME_POSTS = {
    "plain.csv": table(),
    "semicolons.csv": table(";", half="4,5"),
    "tabs.tsv": table("\t"),
    "pipes.CSV": table("|"),
    "windows.csv": "\ufeff" + table().replace("\n", "\r\n"),
    "old-mac.csv": table().replace("\n", "\r"),
    "titled.csv": "sep=;\nReviews;;;\nExported on, say, Monday\n\n" + table(";"),
    "names.csv": table(header=("Review ID", " DATE ", "Stars", "reviewText"), half="4.5 out of 5 stars"),
    "footer.csv": table() + ",,,\nTotal,,6.5,\n",
    "joined.csv": table().replace("r2,", "id,date,rating,text\nr2,"),
    "day-first.csv": table(dates=("01/02/2024", "25/03/2024")),
    "month-first.csv": table(dates=("2/1/24", "3/25/24")),
    "dots.csv": table(dates=("01.02.2024", "2024/03/25")),
    "words.csv": table(dates=("Feb 1, 2024", "25-Mar-24")),
    "serial.csv": table(dates=("45323", "45376")),
    "marked.csv": table().encode("utf-16"),
    "packed.csv.gz": gzip.compress(table().encode()),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, POSTS)),
    "lines.json": "\n".join(map(json.dumps, POSTS)),
    "array.json": json.dumps(POSTS),
    "pretty.json": json.dumps(POSTS, indent=2),
    "jq.json": "\n".join(json.dumps(post, indent=2) for post in POSTS),
    "array.jsonl.gz": gzip.compress(json.dumps(POSTS).encode()),
}


@pytest.mark.parametrize("file_name", SAME_POSTS)
def test_every_way_of_saving_gives_the_same_posts(posts, file_name):
    assert posts(file_name, SAME_POSTS[file_name]) == POSTS


def test_options_name_the_columns_and_the_encoding(posts):
    content = table(header=("Nr", "Wann", "Note", "Meinung")).encode("utf-16")
    fields = {"id": "nr", "created_at": "Wann", "rating": "Note", "text": "MEINUNG"}
    assert posts("a.csv", content, fields=fields, encoding="utf-16") == POSTS


def test_a_title_column_goes_before_the_text_unless_left_out(posts):
    assert posts("a.csv", "Title,Review\nHm,Fine\n") == [{"text": "Hm\n\nFine"}]
    assert posts("a.csv", "Title,Review\nHm,Fine\n", fields={"title": ""}) == [{"text": "Fine"}]


def test_a_lone_column_keeps_its_commas_and_every_row(posts):
    content = 'Review\nGood, cheap; hot\nComment\n"Quoted, too"\n"Fresh" they said\n'
    texts = ["Good, cheap; hot", "Comment", "Quoted, too", '"Fresh" they said']
    assert posts("a.csv", content) == [{"text": each} for each in texts]


def test_plain_text_is_a_post_a_line(posts):
    assert posts("a.txt", '\ufeff{"a"\r\n\r\nb\u2028c') == [{"text": '{"a"'}, {"text": "b\u2028c"}]


def test_ids_that_a_spreadsheet_rounded_do_not_merge_posts(posts):
    assert posts("a.csv", "id,text\n5.70306E+17,a\n5.70306E+17,b\n") == [{"text": "a"}, {"text": "b"}]


def test_a_bad_row_is_reported_by_line_and_the_rest_go_on(posts, capsys):
    content = (
        b"id,date,text\n"
        b'1,,"two\nlines"\n'
        b"2,yesterday,undated\n"
        b"3,,an unquoted, comma\n"
        b'4,,"never closed\n'
        b"5,,fine\n"
        b"6,,caf\xe9\n"
        b'7,,"fine, too"\n'
        b"stray\n"
    )
    assert [post["id"] for post in posts("a.csv", content, encoding="utf-8-sig")] == ["1", "2", "5", "7"]
    reports = [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()[1:-1]]
    assert reports == ["line 5", "line 6", "line 8", "line 10"]


def test_a_bad_item_of_an_array_costs_only_itself(rows):
    found = rows("a.json", '[\n{"text": "a]"},\n{"text": oops},\n5,\n{"text": "b", "c": [{}]}\n]')
    assert [(row.offset, row.value) for row in found] == [
        (2, b'{"text": "a]"}'),
        (3, b'{"text": oops}'),
        (4, b"5"),
        (5, b'{"text": "b", "c": [{}]}'),
    ]


@pytest.mark.parametrize(
    "first", ["{", "[1, 2]", "[]", '{"text": "a",', "[" * 5000], ids=lambda line: line[:9]
)
def test_a_bad_first_line_does_not_change_how_json_lines_are_cut(rows, first):
    assert [row.offset for row in rows("a.jsonl", first + '\n{"text": "a"}\n{"text": "b"}\n')] == [1, 2, 3]


def test_an_endless_line_is_not_held_in_memory(rows):
    long, after = rows("a.jsonl", "x" * 5_000_000 + "\n{}")
    assert 200_000 < len(long.value) < 400_000
    assert (after.offset, after.value) == (2, b"{}")


def test_a_newline_in_a_confluent_schema_id_does_not_end_the_line(rows):
    assert [
        row.value for row in rows("a.bin", b"\0\0\0\0\n{}\n\0\0\0\0{{}", format="confluent_json_schema")
    ] == [
        b"\0\0\0\0\n{}",
        b"\0\0\0\0{{}",
    ]


@pytest.mark.parametrize(
    ("file_name", "content", "options", "cause"),
    [
        ("a.csv", table(dates=("01/02/2024", "03/04/2024")), {}, "line 2: '01/02/2024' .* --day-first"),
        ("a.csv", "a,b\n1,2\n", {}, "among 'a', 'b'; name it with --field text=COLUMN"),
        ("a.csv", "Reviews\nid,date,Ort\n1,,Bonn\n", {}, "among 'id', 'date', 'Ort'"),
        ("a.csv", table(), {"fields": {"entity": "shop"}}, "no column 'shop'"),
        ("a.txt", "hello".encode("utf-16-le"), {}, "--encoding .*utf-16"),
        ("a.json", json.dumps(POSTS)[:-9], {}, "not closed"),
        ("a.jsonl.gz", gzip.compress(b"{}\n" * 99, mtime=0)[:-9], {}, "damaged gzip"),
        ("a.xlsx", "PK", {}, "not a workbook"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_says_what_to_do(rows, file_name, content, options, cause):
    with pytest.raises(AbsaError, match=cause):
        rows(file_name, content, **options)


def test_an_option_settles_ambiguous_dates(posts):
    content = "date,text\n01/02/2024,a\n"
    dates = [posts("a.csv", content, day_first=order)[0]["created_at"][:10] for order in (True, False)]
    assert dates == ["2024-02-01", "2024-01-02"]


def test_keys_differ_between_rows_and_files_but_not_between_readings(rows):
    keys, grown, other = (
        [row.key for row in rows("a.txt", content)] for content in ("a\nok\nok", "a\nok\nok\nb", "b\nok\nok")
    )
    assert grown[:3] == keys
    assert len({*keys, *other}) == 6


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=50)
@given(st.lists(st.text('ab é😀,;"\\\n[]{}').filter(str.strip), min_size=1, max_size=5), st.integers(1, 9))
def test_rows_survive_any_chunk_edge(posts, monkeypatch, texts, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes * 4)
    expected = [{"text": each.strip(), "id": str(number + 1)} for number, each in enumerate(texts)]
    out = io.StringIO()
    writer = csv.DictWriter(out, ["id", "text"])
    writer.writeheader()
    writer.writerows(expected)
    assert posts("a.csv", out.getvalue()) == expected
    assert posts("a.json", json.dumps(expected, ensure_ascii=False)) == expected
