"""Finding a post's fields in other people's exports, whatever the kind of file."""

import csv
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from absa_nn import AbsaError

GOOD, BAD = "The room was spotless.", "We waited an hour for our keys."
TEXTS = [GOOD, BAD]
DAYS = ["2021-03-04", "2022-07-19"]
NOW = ["2026-01-05 08:00:01", "2026-01-05 08:00:02"]


def as_csv(rows):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


def as_workbook(**sheets):
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def as_parquet(columns):
    out = io.BytesIO()
    parquet.write_table(pa.table(columns), out)
    return out.getvalue()


def saved(kind, columns):
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    if kind == "jsonl":
        return "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    return as_csv(rows) if kind == "csv" else as_workbook(one=rows) if kind == "xlsx" else as_parquet(columns)


# The columns, and what some fields must then be.
LAYOUTS = [
    ({"feedback": [1, 0], "guest_reviews": TEXTS}, {"text": TEXTS}),
    ({"title": TEXTS, "comments": [12, 0]}, {"text": TEXTS}),
    ({"review": ["positive", "negative"], "What did you think?": TEXTS}, {"text": TEXTS}),
    ({"kind": ["comment", "post"], "commentBody": TEXTS}, {"text": TEXTS}),
    ({"Отзыв": TEXTS, "Дата отзыва": DAYS, "Оценка": [5, 1]}, {"created_at": DAYS, "rating": [5, 1]}),
    (
        {"content": TEXTS, "replyContent": [BAD * 2, GOOD * 3], "repliedAt": NOW},
        {"text": TEXTS, "created_at": None},
    ),
    ({"text": [GOOD, "We wai…"], "full_text": [None, BAD]}, {"text": TEXTS}),
    ({"text": TEXTS, "created_at": NOW, "review_date": DAYS}, {"created_at": DAYS}),
    ({"text": TEXTS, "timestamp": NOW, "date": DAYS}, {"created_at": DAYS}),
    ({"text": TEXTS, "scraped_at": NOW, "user_created": DAYS}, {"created_at": None}),
    ({"text": TEXTS, "publishAt": ["a year ago", "2 days ago"], "TweetDate": DAYS}, {"created_at": DAYS}),
    ({"text": TEXTS, "päivä": DAYS}, {"created_at": DAYS}),
    ({"text": TEXTS, "date": [20210304, 20220719]}, {"created_at": DAYS}),
    ({"text": TEXTS, "date": DAYS, "time": ["9:30", ""]}, {"created_at": ["2021-03-04T09:30:00Z", DAYS[1]]}),
    ({"body": TEXTS, "bank_name": ["Acme", " ACME "], "bank_id": [1, 1]}, {"entity": ["Acme", "Acme"]}),
    (
        {"title": ["Luigi's"] * 3, "name": ["Al", "Bo", "Cy"], "text": [*TEXTS, GOOD]},
        {"entity": ["Luigi's"] * 3, "author": ["Al", "Bo", "Cy"]},
    ),
    ({"text": TEXTS, "user_id": [1, 2], "authorDisplayName": ["Al", "Bo"]}, {"author": ["Al", "Bo"]}),
    ({"body": TEXTS, "subreddit": ["a", "a"], "score": [3, 1]}, {"rating": None, "reach": [3, 1]}),
    (
        {"body": TEXTS, "score": [5, 1], "thumbsUpCount": ["1.2K", "7"]},
        {"rating": [5, 1], "reach": [1200, 7]},
    ),
    (
        {"body": TEXTS, "domain": ["a.com", "b.org"], "language": ["English", "?"]},
        {"domain": None, "lang": ["en", None]},
    ),
    ({"tweet": TEXTS, "place": ["Bonn", "Oslo"]}, {"entity": None}),
    ({"口コミ": TEXTS, "店舗名": ["寿司屋"] * 2}, {"entity": ["寿司屋"] * 2, "author": None}),
    ({"title": ["A", "B"], "placeId": [1, 2], "text": TEXTS, "stars": [1, 2]}, {"entity": ["A", "B"]}),
    ({"text": TEXTS, "rating": [4.4, 4.4], "review_rating": [5, 1]}, {"rating": [5, 1]}),
    ({"comment": TEXTS, "post_id": ["p7", "p8"]}, {"id": None}),
    ({"comment": TEXTS, "ticket_id": ["t7", "t8"]}, {"id": ["t7", "t8"]}),
]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "parquet"])
def test_fields_are_found_by_name_and_by_content(posts, kind):
    for columns, expected in LAYOUTS:
        found = posts(f"a.{kind}", saved(kind, columns))
        assert len(found) >= 2
        for field, values in expected.items():
            assert [post.get(field) for post in found] == (values or [None, None]), columns


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"pros": TEXTS, "cons": TEXTS[::-1]}, "'pros' and 'cons' could each be the text"),
        ({"comment": TEXTS, "feedback": TEXTS[::-1]}, "'comment' and 'feedback'"),
        ({"text": TEXTS, "start_date": DAYS, "end_date": DAYS[::-1]}, "'start_date' and 'end_date'"),
    ],
)
def test_two_equally_likely_columns_stop_the_file(posts, kind, columns, message):
    with pytest.raises(AbsaError, match=message):
        posts(f"a.{kind}", saved(kind, columns))


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("Hot<br />dry &amp; dull, a?b=1&copy=2", "Hot\ndry & dull, a?b=1&copy=2"),
        ("It&#39;s &amp;amp; &notable; <3", "It's & &notable; <3"),
        (r'"Don\u2019t \ud83d\ude21\n\"ever\""', 'Don’t 😡\n"ever"'),
        (r"Cold.\n\nnever again", "Cold.\n\nnever again"),
        (r"b'caf\xc3\xa9'", "café"),
        ("Sad <U+0001F621>_x000D_", "Sad 😡"),
        *[
            (same, same)
            for same in (r"C:\new.\Name", r"yes\no", "the <b> tag", "<script>a</script>", '"Fresh"')
        ],
    ],
)
def test_escapes_and_markup_are_removed_and_nothing_else(posts, cell, text):
    assert posts("a.csv", as_csv([["id", "text"], [1, cell]]))[0]["text"] == text


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("created_at", "Reviewed in Spain on March 4, 2021", DAYS[0]),
        ("created_at", "4 de marzo de 2021", DAYS[0]),
        ("created_at", "19 июля 2022 г. в 10:30", "2022-07-19T08:30:00Z"),
        ("created_at", "2021-03-04 00:00:00", DAYS[0]),
        ("created_at", "2021-03-04 00:30:00", "2021-03-03T23:30:00Z"),
        ("created_at", "2021-03-04T00:30:00Z", "2021-03-04T00:30:00Z"),
        ("created_at", "on 07/19/22 15:30 PM (PDT)", "2022-07-19T22:30:00Z"),
        ("created_at", "3 weeks ago", None),
        ("rating", "Rated 4 out of 5 stars", 4),
        ("rating", "4,5 von 5 Sternen", 4.5),
        ("rating", "#DIV/0!", None),
        ("author", "{'id': 1, 'displayname': 'A', 'username': 'al'}", "al"),
    ],
)
def test_a_side_field_is_read_as_written_and_never_costs_the_post(posts, field, cell, value):
    [post] = posts("a.csv", as_csv([["text", field], [GOOD, cell]]), tz="Europe/Paris")
    assert post.get(field) == value
    assert post.get("undated", False) == (field == "created_at" and value is None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=100)
@given(st.lists(st.text("0129 /.-:+TZ,mMar{}'\\u&#;<>bK²", max_size=24), min_size=6, max_size=6))
def test_no_cell_crashes_the_reader_or_loses_its_post(posts, cells):
    rows = [["text", "date", "rating", "user", "likes", "lang"], [f"{GOOD} {cells[0]}", *cells[1:]]]
    assert len(posts("a.csv", as_csv(rows), day_first=True)) == 1


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_rating_with_no_text_is_no_post(posts, kind):
    columns = {"text": ["", None, " ", GOOD], "rating": [1, 2, 3, 4]}
    assert posts(f"a.{kind}", saved(kind, columns)) == [{"text": GOOD, "rating": 4}]


POST = {"text": GOOD, "id": "7", "created_at": "2021-03-04T10:00:00Z", "author": "al"}
TWEET = {"id_str": "7", "full_text": GOOD, "created_at": "Thu Mar 04 10:00:00 +0000 2021"}
PROFILE = {"id": 1, "screen_name": "al", "description": BAD, "created_at": "2010-01-01"}


@pytest.mark.parametrize(
    "content",
    [
        "window.YTD.tweets.part0 = " + json.dumps([{"tweet": TWEET | {"user": PROFILE}}], indent=2),
        json.dumps({"statuses": [TWEET | {"user": PROFILE}], "next": None}),
        json.dumps({"id": 7, "rawContent": GOOD, "date": "2021-03-04 10:00", "user": PROFILE}),
        json.dumps(
            {
                "_id": {"$oid": "7"},
                "body": GOOD,
                "by": "al",
                "at": {"$date": {"$numberLong": "1614852000000"}},
            }
        ),
        json.dumps({name: {"0": value} for name, value in POST.items()}),
        json.dumps(POST | {"rating": "n/a"}),
    ],
    ids=["archive", "page", "snscrape", "mongodb", "pandas", "rating"],
)
def test_json_exports(posts, content):
    assert posts("a.js", content) == [POST]


def test_posts_of_the_json_format_pass_unchanged(rows):
    lines = [
        b'{"text": "a<br>&amp;",  "x": [1]}',
        b'{"text": ""}',
        b'{"id": 1, "deleted": true}',
        b'{"text": 5}',
    ]
    assert [row.value for row in rows("a.jsonl", b"\n".join(lines))] == lines


def test_a_field_that_first_appears_after_the_sample_is_found(posts):
    found = posts("a.jsonl", '{"text": "a"}\n' * 1001 + '{"text": "b", "date": "2021-03-04"}')
    assert found[-1] == {"text": "b", "created_at": DAYS[0]}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_only_named_attributes_are_kept_and_they_change_no_key(rows, kind):
    content = saved(kind, {"review": TEXTS, "Country": ["NA", None], "email": ["a@example.com"] * 2})
    plain, more = rows(f"a.{kind}", content), rows(f"a.{kind}", content, attributes={"country": "country"})
    assert [json.loads(row.value)["attributes"] for row in more] == [{"country": "NA"}, {}]
    assert [row.key for row in more] == [row.key for row in plain]


def test_rows_keep_the_keys_that_0_2_0_gave_them(rows):
    """It took `feedback` for the text, refused the second row, and counted the third."""
    content = (
        "date,stars,verified_reviews,feedback\n2021-03-04,5,A &amp; B,1\n"
        "last week,4,Fine by me,1\n2021-03-05,1,,0\n25/03/2021,2,Too loud,0\n"
    )
    first, second, last = (row.key.decode() for row in rows("a.csv", content))
    assert (first, last) == ("row-95dbdbaf85117f7f3cc81402", "row-aa162ba61d39eb4ca3e4ddf0")
    assert second not in (first, last)


def test_a_file_of_another_encoding_gives_no_post(rows):
    with pytest.raises(AbsaError, match="--encoding"):
        rows("a.csv", ("text\n" + "fine\n" * 50_000 + "café").encode("cp1252"))


def test_a_table_with_no_header_has_numbered_columns(posts):
    content = f"5\t{GOOD}\n1\t{BAD}\n"
    assert posts("a.tsv", content, fields={"rating": "1"}) == [
        {"text": GOOD, "rating": 5},
        {"text": BAD, "rating": 1},
    ]


def test_a_workbook_gives_the_sheets_that_hold_posts(posts, capsys):
    header = ["ID", "Date", "Review"]
    book = as_workbook(
        Summary=[["Month", "Total"], ["March", 1]],
        March=[["Our reviews"], [], header, [1.0, date(2021, 3, 4), GOOD]],
        July=[header, [2, datetime(2022, 7, 19, 9, 30), BAD]],
    )
    july = {"id": "2", "created_at": "2022-07-19T09:30:00Z", "text": BAD}
    assert posts("a.xlsx", book) == [{"id": "1", "created_at": DAYS[0], "text": GOOD}, july]
    assert "left out: 'Summary'" in capsys.readouterr().err
    assert posts("a.xlsx", book, sheet="July") == [july]


def test_a_workbook_keeps_its_row_numbers_and_one_that_would_not_fit_is_refused(rows, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "made.xlsx"
    book.create_sheet("Empty")
    book.active["C3"] = "Review"
    for number in range(4, 6004):  # more than one block
        book.active.cell(number, 3, f"{GOOD} {number}")
    book.save(path)
    found = rows("a.xlsx", path.read_bytes())
    assert [(row.offset, json.loads(row.value)["text"]) for row in found] == [
        (number, f"{GOOD} {number}") for number in range(4, 6004)
    ]

    for stray in ("ZZ100000", "XFD1048576"):  # the second is past calamine's own limit
        book = openpyxl.Workbook()
        book.active["A1"] = book.active[stray] = GOOD
        book.save(path)
        with pytest.raises(AbsaError, match="over 1,024 MiB to unpack"):
            rows("a.xlsx", path.read_bytes())


def test_an_open_document_spreadsheet(posts):
    cells = (
        f'<table:table-cell office:value-type="string"><text:p>{c}</text:p></table:table-cell>'
        for c in ("Review", GOOD)
    )
    table = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<a><table:table table:name="S">{table}</table:table></a>')
    assert posts("a.ods", out.getvalue()) == [{"text": GOOD}]


def test_parquets_own_types(posts):
    columns = {
        "text": pa.array([GOOD]).dictionary_encode(),
        "time": pa.array([1614852000 * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
        "id": [7.0],
        "user": [{"name": "al", "photo": b"\xff"}],
        "images": [[{"url": "a"}]],
        "stars": [Decimal("4.50")],
    }
    assert posts("a.parquet", as_parquet(columns)) == [POST | {"rating": 4.5}]
    with pytest.raises(AbsaError, match="not Parquet"):
        posts("a.parquet", as_parquet(columns)[:-9])


MANY = [f"{GOOD} Night {number}." for number in range(12)]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("columns", "are_versions"),
    [
        ({"id": ["p1"] * 2, "review": TEXTS, "user": ["ann", "bob"]}, False),
        ({"id": ["p1", "p1", "p2", "p2"], "review": MANY[:4], "brand": ["Acme"] * 2 + ["Zen"] * 2}, False),
        ({"id": ["p1", "p2"] * 6, "review": MANY}, False),
        ({"id": ["p1"] * 2, "text": TEXTS, "author": ["ann", "bob"]}, False),
        ({"id": ["p1", "p2"] * 6, "text": MANY, "stars": ["4", "5"] * 6}, False),
        ({"id": ["r1"] * 2, "review": TEXTS}, True),
        ({"id": ["r1"] * 2, "text": TEXTS, "author": ["ann"] * 2}, True),
        ({"id": ["r1", "r2"] * 6, "review": MANY, "user": ["ann", "bob"] * 6}, True),
        ({"id": ["r1", "r2"] * 6, "review": MANY, "deleted": ["no"] * 12}, True),
        ({"review_id": ["r1", "r2"] * 6, "review": MANY}, True),
    ],
)
def test_a_products_id_does_not_merge_its_reviews_and_a_posts_id_still_does(
    posts, kind, columns, are_versions
):
    found = posts(f"a.{kind}", saved(kind, columns))
    assert ["id" in post for post in found] == [are_versions] * len(columns.get("review") or columns["text"])


def test_a_post_of_the_json_format_may_have_any_number_of_versions(posts):
    found = posts("a.jsonl", saved("jsonl", {"id": ["r1", "r2"] * 6, "text": MANY}))
    assert [post["id"] for post in found] == ["r1", "r2"] * 6


def test_an_old_excel_workbook_gives_its_dates_numbers_and_visible_sheet(posts):
    """The file has a title above the header, a hidden sheet, and an error for a rating."""
    assert posts("a.xls", Path(__file__).with_name("reviews.xls").read_bytes()) == [
        {"id": "501", "created_at": DAYS[0], "rating": 4.5, "entity": "Café Zoë", "text": GOOD},
        {"id": "502", "created_at": "2022-07-19T08:30:00Z", "entity": "Café Zoë", "text": BAD},
    ]
