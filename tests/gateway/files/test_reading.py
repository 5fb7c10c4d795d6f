import json
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from gateway.errors import CausewayError
from gateway.files import workbooks
from gateway.files.reading import read_queries, read_triplets
from gateway.files.tables import InputFile
from gateway.files.values import Scale, outcome
from gateway.store.log.imports import Imported

ROW = Imported("Où, svp?", "Be kind.\nBe brief.", 0.5)
CELLS = '"Où, svp?"{0}"Be kind.\nBe brief."{0}'
MESSAGES = [
    {"role": "Developer", "content": [{"type": "text", "text": ROW.prompt}]},
    {"role": "user", "content": "An earlier question"},
    {"role": "assistant", "content": None},
    {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": ROW.query}]},
    {"role": "tool", "content": "42"},
]
PLAIN = {"query": ROW.query, "prompt": ROW.prompt, "outcome": 0.5}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="rows.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def queries(source):
    return list(read_queries(source).complete())


def triplets(path, **options):
    return list(read_triplets(InputFile(path, **options), Scale()).complete())


@pytest.mark.parametrize(
    "text",
    [
        f"query,prompt,outcome\n{CELLS.format(',')}0.5",
        f"\ufeffQuery;Prompt;Outcome;;\r\n{CELLS.format(';')}0,5;;\r\n;;;;\r\n",
        f"question\tSystem Prompt\tscore\r{CELLS.format(chr(9))}50%\r",
        f"query, prompt, outcome\n{CELLS.format(', ')}.5\n",
        f"Results, May\n\nquery,prompt,outcome\n\n{CELLS.format(',')}5E-1\nquery,prompt,outcome\n",
    ],
    ids=["plain", "excel", "aliases", "padded", "titled"],
)
def test_csv_as_people_save_it(saved, text):
    assert triplets(saved(text)) == [ROW]


@pytest.mark.parametrize(
    "item",
    [
        PLAIN | {"reference": float("nan"), "model": None},
        {"messages": MESSAGES, "score": 0.5},
        {"messages": json.dumps(MESSAGES), "outcome": "50 %"},
        {"request": {"messages": MESSAGES}, "metadata": {"score": 0.5}},
        {"instructions": ROW.prompt, "input": MESSAGES[1:], "outcome": 0.5},
    ],
    ids=["columns", "chat", "chat as text", "nested", "responses"],
)
def test_json_as_applications_log_it(saved, item):
    assert triplets(saved(f"\n{json.dumps(item)}\n" * 2, "rows.jsonl")) == [ROW, ROW]
    assert triplets(saved(json.dumps([item], indent=2), "rows.json")) == [ROW]


def test_parquet_with_typed_columns(tmp_path):
    row = {"query": 17, "prompt": None, "outcome": True, "model": "m", "reference": 42.0}
    parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "rows.parquet")
    assert triplets(tmp_path / "rows.parquet") == [Imported("17", "", 1.0, "m", "42")]


def test_columns_can_be_named(saved):
    path = saved("prompt,system,score,rating\nHi,Be kind.,0,1\n")
    assert triplets(path, columns=["query=prompt", "outcome=rating"]) == [
        Imported("Hi", "Be kind.", 1.0)
    ]
    with pytest.raises(CausewayError, match="both 'score' and 'rating'"):
        triplets(path, columns=["query=prompt"])


def test_another_encoding_is_named_and_never_guessed(saved):
    path = saved(f"query,prompt,outcome\n{CELLS.format(',')}0.5", encoding="cp1252")
    with pytest.raises(CausewayError, match="--encoding"):
        triplets(path)
    assert triplets(path, encoding="cp1252") == [ROW]


@pytest.mark.parametrize(
    ("value", "scale", "expected"),
    [
        (" Yes ", "1", 1),
        ("FALSE", "1", 0),
        ("👍", "1", 1),
        ("thumbs_down", "1", 0),
        ("12,5%", "1..5", 0.125),
        (4, "1..5", 0.75),
        (0, "-1..1", 0.5),
        ("7", "100", 0.07),
    ],
)
def test_outcomes(value, scale, expected):
    assert outcome(value, Scale.parse(scale)) == expected


@pytest.mark.parametrize("value", [85, -0.1, "101%", "nan", "inf", "1_0", "maybe", "", None, [1]])
def test_an_outcome_is_never_guessed(value):
    with pytest.raises(ValueError, match="outcome"):
        outcome(value, Scale())


def test_bad_rows_are_named_by_their_line(saved):
    path = saved('query,prompt,outcome\na,"two\nlines",1\nb,p,85\n,p,1\nc,d,p,1\ne\nf\0,p,1\n')
    reading = read_triplets(InputFile(path), Scale())
    assert len(reading.rows) == 1
    assert [place for place, _ in reading.faults] == [f"line {n}" for n in range(4, 9)]
    with pytest.raises(CausewayError, match=r"5 of the 6 rows .* line 4: .*'85'.*--scale"):
        reading.complete()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "query,prompt,outcome\n", "no rows"),
        ("a.csv", "query,prompt,grade\na,b,1\nc,d,0\n", "no 'outcome' column, only: query"),
        ("a.csv", 'query,prompt,outcome\na,b,1\n"c,d,0\ne,f,1\n', "line 3 has a quote"),
        ("a.jsonl", '{"query": ' + "[" * 100_000, "line 1"),
        ("a.jsonl", '{"messages": [{"role": "sistem"}], "outcome": 1}', "'sistem'"),
        ("a.jsonl", '{"query": "\\ud800", "prompt": "", "outcome": 1}', "surrogate"),
        ("a.json", "[{},", "line 1"),
        ("a.parquet", "query,prompt,outcome\n", "[Pp]arquet"),
        ("a.xlsx", "PK", "not a whole .xlsx"),
    ],
    ids=range(10),
)
def test_an_unreadable_file_names_the_cause(saved, name, text, cause):
    with pytest.raises(CausewayError, match=cause):
        triplets(saved(text, name))


def test_a_single_column_needs_no_quotes(saved):
    path = saved('query\nOne, two; three\n"Four\nfive"\n')
    assert queries(InputFile(path)) == ["One, two; three", "Four\nfive"]


def test_a_code_fence_round_the_file_is_not_a_row(saved):
    path = saved('```csv\nquery\nWhy?\n"Fix:\n```\nx\n```"\n```\n')
    assert queries(InputFile(path)) == ["Why?", "Fix:\n```\nx\n```"]
    assert queries(InputFile(saved("query\n```\n"))) == ["```"]


def test_a_title_that_names_a_column_is_not_the_header(saved):
    assert queries(InputFile(saved("Input, May\nid,query\n1,Why?\n"))) == ["Why?"]
    assert queries(InputFile(saved("id,query\n1,text\n2,Why?\n"))) == ["text", "Why?"]


def test_a_total_is_reported_and_an_error_is_refused(saved):
    path = saved("May\nquery,prompt,outcome\nWhy?,p,1\nHow?,#N/A,0\nTotal,,0.5\n")
    reading = read_triplets(InputFile(path), Scale())
    assert list(reading.rows) == [Imported("Why?", "p", 1.0)]
    assert [each[:6] for each in reading.skipped] == ["line 1", "line 5", "line 4"]
    with pytest.raises(CausewayError, match=r"line 4: .*#N/A"):
        reading.complete()


@pytest.mark.parametrize(
    "total",
    ["Total (2 rows),,1", "Total: 2 items,,1", "Mean (n=2),,50%", "Gesamtergebnis,2 Zeilen,1"],
)
def test_a_total_may_count_its_rows(saved, total):
    path = saved(f'query,prompt,outcome\nTotal of 2 pens?,,1\n"Sum (2, 3)",,0\n{total}\n')
    reading = read_triplets(InputFile(path), Scale())
    assert (len(reading.rows), reading.skipped) == (2, ["line 4: it is a total"])


def test_stray_quotes_that_would_join_rows_are_refused(saved):
    text = 'query\tprompt\toutcome\n"Code:\n\tx"\tp\t1\n'
    assert [row.query for row in triplets(saved(text, "a.tsv"))] == ["Code:\n\tx"]
    with pytest.raises(CausewayError, match=r"line 4: its quotes join the rows down to line 6"):
        triplets(saved(f'{text}"Why\tp\t1\nHow\tp\t0\nA 12"\tp\t0\n', "a.tsv"))


def test_an_array_is_read_a_piece_at_a_time(saved):
    text = json.dumps([PLAIN | {"pad": [0] * 1500}] * 3, indent=1)
    assert triplets(saved(text, "a.json")) == [ROW] * 3
    for broken in (text[:-1], text[:-900], text.replace("0.5", "?")):
        with pytest.raises(CausewayError, match="line"):
            triplets(saved(broken, "a.json"))


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    rows = [["May"], [], list(PLAIN), list(PLAIN.values()), [17, None, True], ["Total", None, 1]]
    path = workbook(tmp_path / "a.xlsx", ["B4:B5"], notes=[["Read me"]], log=rows)
    assert triplets(path) == [ROW, Imported("17", ROW.prompt, 1.0)]

    path = workbook(path, may=rows[2:4], june=[rows[2], ["Why?", "=B1", 1]])
    with pytest.raises(CausewayError, match=r"--sheet: .*may, june"):
        triplets(path)
    assert triplets(path, sheet="may") == [ROW]
    with pytest.raises(CausewayError, match="formula in B2"):
        triplets(path, sheet="june")


def test_a_deeply_compressed_workbook_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * (9 << 20))
    with pytest.raises(CausewayError, match="compressed more than"):
        triplets(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("part", "size"),
    [("worksheets/sheet1", workbooks.MAX_BYTES), ("sharedStrings", workbooks.MAX_HELD_BYTES)],
)
def test_an_oversized_workbook_is_refused_unread(tmp_path, part, size):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr(name := f"xl/{part}.xml", b"")
        # The directory alone says so: a reader never unpacks more than that.
        archive.getinfo(name).file_size = archive.getinfo(name).compress_size = size + 1
    with pytest.raises(CausewayError, match=f"unpacks to {size >> 20:,} MiB"):
        triplets(tmp_path / "a.xlsx")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["a.csv", "a.jsonl"]), st.text('q1,;"\n\r {}[]:\0', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, name, text):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(text if name == "a.jsonl" else f"query,prompt,outcome\n{text}")
    try:
        rows = triplets(path)
    except CausewayError as error:
        rows = str(error)
    assert rows
