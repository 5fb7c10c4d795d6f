import csv
import json
import shlex

import pyarrow
import pytest
from pyarrow import parquet

from gateway.errors import CausewayError
from gateway.files.labelled import read_labelled
from gateway.files.layout import Task
from gateway.files.tables import InputFile
from gateway.files.templates import MessageTemplate, response_format
from reward.scorers import REFERENCE_SCORERS

ASKED = "Where is parcel {n} going?"
STORY = "Parcel {n} was packed on a Monday, and left for the north."


@pytest.fixture(params=["csv", "jsonl"])
def read(request, tmp_path):
    """Reads twelve rows, which take turns to be like each of `kinds`."""

    def read(*kinds, columns=(), **task):
        texts = (json.dumps(kinds[n % len(kinds)]).replace("{n}", str(n)) for n in range(12))
        rows, path = [*map(json.loads, texts)], tmp_path / f"rows.{request.param}"
        with path.open("w", newline="") as file:
            if request.param == "jsonl":
                file.writelines(f"{json.dumps(row)}\n" for row in rows)
            else:  # as pandas writes it
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        reading = read_labelled(InputFile(path, columns), Task(**task))
        reading.complete()
        return reading

    return read


def first(reading):
    return next(iter(reading.rows))


def sent(reading):
    row = first(reading)
    return json.loads(row.request)["messages"] if row.request else row.query


def flags(error):
    words = shlex.split(str(error.value).partition("pass ")[2].partition(" to show")[0])
    return [word for word in words if "=" in word]


NUMPY_SPANS = "{'text': array(['Oslo', 'in Oslo'], dtype=object), 'answer_start': array([4, 1])}"
LABELS = [["billing", "urgent"], ["urgent", "spam"], ["spam", "billing"], ["urgent"]]


@pytest.mark.parametrize(
    ("column", "cells", "right", "wrong"),
    [
        ("answer", [["Oslo", "Christiania"], ["Rome"]], "christiania", "Rome"),
        ("answers", ["Oslo|Christiania", "Rome"], "Oslo", "Oslo|Rome"),
        ("labels", LABELS, "Urgent, billing", "urgent"),
        ("expected", LABELS, '["urgent", "billing"]', "billing"),
        ("label", [", ".join(each) for each in LABELS], "urgent, billing", "billing"),
        ("answer", ["Portland, Maine", "Portland, Oregon"], "Portland, Maine", "Maine, Portland"),
        ("answer", ["[1, 2]", "[3, 4]"], "[1,2]", "[2, 1]"),
        ("answer", ["He has 6 * 7 = 42 pens.\n#### 42"], "So 42.", "He has 6 * 7 pens."),
        ("solution", [r"Halve it: $\boxed{\frac{1}{2}}$, in 3 steps."], "0.5", "3"),
        ("__expected", ["icontains:refund", "Oslo"], "A Refund is due.", "icontains"),
        ("__expected", ["not-contains-any:sorry, alas"], "Done.", "So sorry."),
        ("__expected", [r"regex:^\d{3}$", "is-json"], "123", "1234"),
        ("answer", ["2.400,50", "2.4005E+03"], "2400.5", "2.4"),
        ("answer", ["2.4005E+03"], "2400.5", "3"),
        ("answer", ["2.400", "0,5"], "2400", "2.4"),
        ("answer", ["(1 200)", "7"], "-1200", "200"),
        ("answer", ["1.200 €", "950 €"], "1200", "1.2"),
        ("answer", ["1.200,50 EUR", "CHF 7"], "1200.5", "1.2"),
        ("answer", [["the Alps"]], "Alps", "the"),
        ("answers", [{"text": ["Oslo", "in Oslo"], "answer_start": [4, 1]}], "Oslo", "4"),
        ("answers", [NUMPY_SPANS], "in Oslo", "Rome"),
        ("__expected", [r'contains-any: "1,000", a\,b, two'], "It is 1,000.", "1 or b"),
    ],
)
def test_a_right_answer_scores_1(read, column, cells, right, wrong):
    reading = read(*({"question": ASKED, column: cell} for cell in cells))
    scorer, reference = REFERENCE_SCORERS[reading.pick.scorer], first(reading).reference
    assert (scorer(right, reference), scorer(wrong, reference)) == (1, 0)


def test_lists_that_could_be_either_are_asked_about(read):
    row = {"query": ASKED, "expected": ["Ann {n}", "Bo {n}"]}
    with pytest.raises(CausewayError, match="--lists any"):
        read(row)
    for lists, reply in (("any", "Bo 0"), ("all", "Bo 0, Ann 0"), ("ordered", "Ann 0, Bo 0")):
        reading = read(row, lists=lists)
        assert REFERENCE_SCORERS[reading.pick.scorer](reply, first(reading).reference) == 1


@pytest.mark.parametrize("cell", ["llm-rubric:Is polite", "similar(0.8):Hello", "python:True"])
def test_other_assertions_are_refused_by_name(read, cell):
    with pytest.raises(CausewayError, match=f"assertion {cell[:6]}"):
        read({"query": ASKED, "__expected": cell})


def test_a_gap_among_numbers_is_refused_by_its_line(read):
    with pytest.raises(CausewayError, match=r"line \d+: the reference is 'NaN'"):
        read(*({"query": ASKED, "answer": cell} for cell in (1, 2, "NaN")))


def test_a_file_with_no_answers_is_refused(read):
    with pytest.raises(CausewayError, match="the reference is empty"):
        read({"query": ASKED, "answer": ""})
    with pytest.raises(CausewayError, match="the query is empty"):
        read({"query": "", "answer": "Oslo"})


def test_several_assertions_all_apply(read):
    row = first(read({"query": ASKED, "__expected1": "contains:a", "__expected2": "contains:b"}))
    assert [REFERENCE_SCORERS["assertions"](each, row.reference) for each in ("ab", "a")] == [1, 0]


def test_the_truth_is_taken_over_a_models_answer(read):
    assert first(read({"query": ASKED, "answer": STORY, "truth": "Oslo"})).reference == "Oslo"


@pytest.mark.parametrize("names", [("answer", "human_label"), ("response", "category")])
def test_two_columns_that_could_be_the_answer_are_asked_about(read, names):
    row = {"query": ASKED} | dict(zip(names, ("Oslo", "Rome"), strict=True))
    with pytest.raises(CausewayError, match="could be the reference") as error:
        read(row)
    assert {first(read(row, columns=[flag])).reference for flag in flags(error)} == {"Oslo", "Rome"}


@pytest.mark.parametrize(
    "more", [{"story": STORY}, {"choices": ["Oslo", "Rome"]}, {"A": "1"}, {"image": "1.png"}]
)
def test_text_that_would_be_left_out_is_asked_about(read, more):
    row = {"question": ASKED, **more, "answer": "Oslo"}
    with pytest.raises(CausewayError, match="would not be shown") as error:
        read(row)
    message = sent(read(row, columns=flags(error)))
    assert message.startswith(f"question: Where is parcel 0 going?\n\n{next(iter(more))}: ")


def test_a_rows_bookkeeping_is_only_reported(read):
    about = {"id": "q{n}", "split": "train", "notes": STORY, "category": "parcels"}
    reading = read({"question": ASKED, "answer": "Oslo"} | about)
    assert (first(reading), reading.unused) == ((ASKED.format(n=0), "Oslo", None), list(about))


def test_an_instruction_goes_with_its_input(read):
    row = {"instruction": "Name the city.", "input": STORY, "output": "Oslo"}
    assert sent(read(row)) == f"Name the city.\n\n{STORY.format(n=0)}"


def test_a_chat_keeps_its_turns(read):
    said = {"system": "Be brief.", "user": STORY, "assistant": "Noted."}
    turns = [{"role": role, "content": text} for role, text in said.items()]
    turns += [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Oslo"}]
    reading = read({"messages": turns})
    assert [turn["content"] for turn in sent(reading)] == [STORY.format(n=0), "Noted.", "Where?"]
    assert (reading.system, first(reading).reference) == ("Be brief.", "Oslo")
    assert len({row.query for row in reading.rows}) == 12

    own = read({"messages": [{"role": "system", "content": STORY}, *turns[3:]]})
    assert (own.system, sent(own)) == (None, f"{STORY.format(n=0)}\n\nWhere?")


@pytest.mark.parametrize("text", ['{{ Story }} {"q": "{{ask}}"}', '{Story} {{"q": "{ask}"}}'])
def test_a_template_and_a_schema(read, tmp_path, text):
    (tmp_path / "schema.json").write_text('{"properties": {"city": {}, "days": {}}}')
    shape = response_format(tmp_path / "schema.json")
    row = {"ask": "Where?", "story": STORY, "city": "Oslo", "days": "2"}
    found = first(read(row, template=MessageTemplate(text), response_format=shape))
    message = {"role": "user", "content": STORY.format(n=0) + ' {"q": "Where?"}'}
    assert json.loads(found.request) == {"messages": [message], "response_format": shape}
    assert json.loads(found.reference) == {"city": "Oslo", "days": "2"}


@pytest.mark.parametrize(("text", "cause"), [("{{nope}}", "no 'nope'"), ("{answer}", "reference")])
def test_a_template_takes_only_the_questions_columns(read, text, cause):
    with pytest.raises(CausewayError, match=cause):
        read({"query": ASKED, "answer": "Oslo"}, template=MessageTemplate(text))


@pytest.mark.parametrize("second", ["Text,Label\nBye,b\n", "label,text\nb,Bye\n"])
def test_a_repeated_header_names_the_rows_below_it(tmp_path, second):
    (path := tmp_path / "a.csv").write_text(f"text,label\nHi,a\n{second}")
    assert [row[:2] for row in read_labelled(InputFile(path)).complete()] == [
        ("Hi", "a"),
        ("Bye", "b"),
    ]


@pytest.mark.parametrize(
    "text", ["| text | label |\n|:--|--:|\n| Hi | a |\n", "text | label\n--- | ---\nHi | a\n"]
)
def test_a_markdown_table_is_refused(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(CausewayError, match=r"line 2: .*Markdown table"):
        read_labelled(InputFile(path)).complete()


@pytest.mark.parametrize("labels", [[[0, 1, 0], [1, 0, 0]], [["O", "PER", "O"], ["PER", "O", "O"]]])
def test_a_list_that_repeats_its_items_is_not_taken_for_a_set(read, labels):
    rows = [{"text": ASKED, "labels": each} for each in labels]
    with pytest.raises(CausewayError, match="--lists ordered"):
        read(*rows)
    reading = read(*rows, lists="ordered")
    scorer, reference = REFERENCE_SCORERS[reading.pick.scorer], first(reading).reference
    assert [scorer(json.dumps(each), reference) for each in labels] == [1, 0]


def test_an_answers_place_in_its_passage_is_not_asked_for(read):
    spans = [{"text": "Oslo", "answer_start": 4}, {"text": "in Oslo", "answer_start": 1}]
    reading = read({"question": ASKED, "answers": spans})
    assert REFERENCE_SCORERS[reading.pick.scorer]("Oslo", first(reading).reference) == 1


def test_a_short_column_that_decides_the_answer_is_asked_about(read):
    rows = [{"question": "What is its square?", "x": x, "answer": x * x} for x in range(12)]
    with pytest.raises(CausewayError, match="would not be shown 'x'"):
        read(*rows)


@pytest.mark.parametrize("more", [{"candidate": STORY}, {"source": STORY * 3}])
def test_a_passage_is_not_taken_for_bookkeeping(read, more):
    with pytest.raises(CausewayError, match="would not be shown"):
        read({"question": ASKED, "answer": "Oslo"} | more)


def scores(reading, *replies):
    scorer = REFERENCE_SCORERS[reading.pick.scorer]
    return [scorer(reply, first(reading).reference) for reply in replies]


def from_json(tmp_path, *rows):
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reading = read_labelled(InputFile(path))
    reading.complete()
    return reading


def test_a_point_that_could_mark_thousands_is_refused(read):
    with pytest.raises(CausewayError, match=r"'1\.200' marks thousands or decimals"):
        read(*({"query": ASKED, "answer": cell} for cell in ("1.200", "950")))


@pytest.mark.parametrize("start", [0, 1])
def test_an_answer_may_be_a_place_among_the_options(read, start):
    asked = {"question": ASKED, "choices": ["Oslo", "Rome", "Lima"]}
    rows = [asked | {"answer": start + n} for n in (1, 0, 2)]
    reading = read(*rows, columns=["query=question", "query=choices"])
    assert (
        scores(reading, "Rome", "B", f"{start + 1}", "Oslo", "A", f"{start}") == [1] * 3 + [0] * 3
    )


def test_a_parquet_files_classes_have_their_names(tmp_path):
    about = {"info": {"features": {"label": {"names": ["bad", "good"], "_type": "ClassLabel"}}}}
    table = pyarrow.table({"text": ["Fine.", "Poor.", "Unseen."], "label": [1, 0, -1]})
    table = table.replace_schema_metadata({"huggingface": json.dumps(about)})
    parquet.write_table(table, path := tmp_path / "a.parquet")
    reading = read_labelled(InputFile(path))
    assert scores(reading, "Good", "1", "bad", "0") == [1, 1, 0, 0]
    assert reading.faults == [("row 3", "the reference is empty")]


@pytest.mark.parametrize(
    "row",
    [
        {"question": STORY, "answer": {"aliases": ["Oslo"], "value": "Oslo in the north"}},
        {"instruction": STORY, "input": "", "output": "Oslo", "text": f"Task: {STORY} Reply: Oslo"},
        {"inputs": {"question": STORY}, "outputs": {"answer": "Oslo"}},
    ],
    ids=["TriviaQA", "Alpaca", "LangSmith"],
)
def test_the_answer_is_never_offered_as_part_of_the_question(tmp_path, row):
    assert first(from_json(tmp_path, row))[:2] == (STORY, "Oslo")


def test_promptfoos_variables_are_all_part_of_the_question(read):
    with pytest.raises(CausewayError, match="would not be shown 'language'"):
        read({"language": "French", "input": ASKED, "__expected": "Oslo", "__metric": "x"})


def test_an_assertion_may_be_an_object(tmp_path):
    listed = {"query": ASKED, "assert": [{"type": "contains-any", "value": ["1,000", 'a "b"']}]}
    assert scores(from_json(tmp_path, listed), "1,000", 'a "b"', "000") == [1, 1, 0]
    with pytest.raises(CausewayError, match="assertion newer-kind"):
        from_json(tmp_path, listed | {"assert": [{"type": "newer-kind", "value": "x"}]})
