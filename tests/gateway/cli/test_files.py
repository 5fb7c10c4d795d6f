import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.cli.app import run
from gateway.config import Config
from gateway.files import spreadsheets
from gateway.files.reading import read_triplets
from gateway.files.tables import InputFile
from gateway.files.values import Scale
from gateway.files.writing import write_triplets
from gateway.operations import offline
from gateway.store.connect import open_store
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import imports, requests
from gateway.store.log.imports import Imported
from gateway.store.records import Request
from policies.routes.templates import Template
from policies.variants.release import Release

AWKWARD = ["=1+1", "'=1+1", " @SUM(A1)", "-2", "\tx", "'plain", 'a;"b",\r\nc ', "＝1", "é\u2028😀"]
ROWS = [Imported(text, text, n / 9, "m", text) for n, text in enumerate(AWKWARD)]


@pytest.fixture
def causeway(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        code = run([*arguments, "--route", "shop"])
        return code, *capsys.readouterr()

    return invoke


def test_importing_again_adds_only_what_is_new(any_store):
    rows = [Imported("q", "a", 1.0), Imported("q", "a", 1.0), Imported("q", "b", 0.0)]
    assert offline.import_triplets(any_store, Config(), "shop", rows).added == 3
    assert offline.import_triplets(any_store, Config(), "shop", rows[::-1]).added == 0
    assert offline.import_triplets(any_store, Config(), "shop", [*rows, rows[0]]).added == 1
    assert offline.import_triplets(any_store, Config(), "other", rows).added == 3


def test_prompts_become_whole_variants_beside_the_baseline(store):
    rows = [Imported("q", prompt, 1.0) for prompt in ("Be kind.\r\n", "Be brief.", "Be brief.")]
    for given_baseline, baseline, variant in [
        (None, "Be brief.", "Be kind.\r\n"),
        ("Be kind.", "Be kind.\r\n", "Be brief."),
        (None, "Be kind.\r\n", "Be brief."),
    ]:
        offline.import_triplets(store, Config(), "shop", rows, given_baseline)
        [experiment] = experiments.find(store, "shop")
        assert experiment.template == Template.literal(baseline)
        assert [(v.text, v.kind) for v in experiment.tree] == [(variant, "whole")]


def test_an_import_does_not_change_a_live_routes_baseline(store):
    requests.add(store, [Request("1", 1.0, "shop", "chat", "m", "q", "Live.", b"", "1")])
    experiments.create(
        store, Experiment("shop", "m", Baseline(Template.literal("Live.")), "m-2026")
    )
    summary = offline.import_triplets(
        store, Config(), "shop", [Imported("q", "a", 1.0, "m-2026")], "a"
    )
    [experiment] = experiments.find(store, "shop")
    assert experiment.template.text == summary.baseline == "Live."
    assert [variant.text for variant in experiment.tree] == ["a"]
    assert "ignored" in summary.warnings[0]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_export_imports_back_unchanged(any_store, tmp_path, name):
    rows = [*ROWS, Imported("no prompt", "", 0.1 + 0.2)]
    offline.import_triplets(any_store, Config(), "shop", rows)
    assert write_triplets(tmp_path / name, imports.triplet_pages(any_store, "shop")) == len(rows)
    back = list(read_triplets(InputFile(tmp_path / name), Scale()).complete())
    assert set(back) == set(rows)
    assert offline.import_triplets(any_store, Config(), "shop", back).added == 0


def test_no_exported_cell_is_a_formula(store, tmp_path):
    offline.import_triplets(store, Config(), "shop", ROWS)
    write_triplets(tmp_path / "out.csv", imports.triplet_pages(store, "shop"))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@\t\r＝"))]


def test_someone_elses_apostrophes_are_kept(tmp_path):
    (tmp_path / "in.csv").write_text("query,prompt,outcome\n'=1,p,1\n")
    assert next(iter(read_triplets(InputFile(tmp_path / "in.csv"), Scale()).rows)).query == "'=1"


@settings(max_examples=200, derandomize=True)
@given(st.text("'=- \ta", max_size=5))
def test_escaping_is_reversible(text):
    assert spreadsheets.unescape(spreadsheets.escape(text)) == text


def test_a_bad_row_stops_the_import_unless_it_is_skipped(causeway, tmp_path):
    (tmp_path / "in.csv").write_text("query,prompt,outcome\na,p,yes\nb,p,perhaps\n")
    code, out, error = causeway("import", "in.csv")
    assert (code, out, error.count("\n")) == (1, "", 1)
    assert "line 3" in error
    summary = json.loads(causeway("import", "in.csv", "--skip-bad", "--json")[1])
    assert (summary["added"], len(summary["skipped"])) == (1, 1)


def test_mistakes_are_one_line_and_leave_files_alone(causeway, tmp_path):
    (tmp_path / "in.csv").write_text("query,prompt,outcome\na,p,1\n")
    assert "no route is named 'shop'" in causeway("export", "in.csv")[2]
    assert causeway("import", "in.csv")[0] == 0
    for arguments, cause in [
        (["suggest", "in.csv"], "causeway learn --route shop"),
        (["import", "absent.csv"], "No such file"),
        (["import", "in.csv", "--scale", "5..1"], "--scale"),
        (["import", "in.csv", "--column", "colour=red"], "--column"),
        (["import", "in.csv", "--encoding", "klingon"], "klingon"),
        (["export", "out.xlsx"], ".parquet"),
        (["export", "absent/out.csv"], "can't write"),
        (["export"], "--best-prompt"),
    ]:
        code, _, error = causeway(*arguments)
        assert (code, error.count("\n")) == (1, 1)
        assert cause in error
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "causeway-data"}


def test_suggest_and_export_return_a_prompt_word_for_word(causeway, tmp_path):
    best = "  Use [b]{{digits}}[/b].\r\n"
    with open_store(Config()) as store:
        offline.import_triplets(
            store, Config(), "shop", [Imported("q", p, 1.0) for p in ("Base.", best)]
        )
        with experiments.edit(store, "shop", "") as experiment:
            release = Release.fixed("shop", "", *experiment.tree)
            experiment.cycle.latest_fit = experiments.save_release(
                store, experiment, release
            ).number
    (tmp_path / "in.csv").write_text("text,label\nb,1\na,2\nb,1\n")
    suggested = json.loads(causeway("suggest", "in.csv", "--json")[1])
    assert suggested == [{"query": query, "prompt": best, "effect": 0} for query in "bab"]
    assert "[b]{{digits}}" in causeway("suggest", "in.csv")[1]
    assert causeway("export", "--best-prompt")[1] == best

    assert causeway("reject", release.variants[0].id)[0] == 0
    assert causeway("export", "--best-prompt")[1] == "Base."
    assert json.loads(causeway("suggest", "in.csv", "--json")[1])[0]["prompt"] == "Base."


def stored(sql):
    with open_store(Config()) as store:
        return [tuple(row.values()) for row in store.query(sql)]


MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]


@pytest.mark.parametrize("cell", [json.dumps(MESSAGES), repr(MESSAGES)])
def test_messages_in_a_cell_are_not_the_query(causeway, tmp_path, cell):
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "score"), (cell, 1)])
    assert causeway("import", "log.csv")[0] == 0
    assert stored("SELECT query, prompt FROM triplets") == [("Why?", "Be brief.")]


def test_the_baseline_stands_in_for_a_missing_prompt_column(causeway, tmp_path):
    (tmp_path / "log.csv").write_text("question,success,label\nWhy?,true,billing\n")
    code, _, error = causeway("import", "log.csv")
    assert code == 1
    assert "--baseline" in error
    code, output, _ = causeway("import", "log.csv", "--baseline", "Be brief.")
    assert "outcome from success. Not used: label." in output
    assert stored("SELECT query, prompt, outcome FROM triplets") == [("Why?", "Be brief.", 1)]


@pytest.mark.parametrize("indent", [None, 2])
def test_rows_inside_a_wrapper_are_found(causeway, tmp_path, indent):
    rows = [{"query": f"q{n}", "prompt": "p", "score": n} for n in (0, 1)]
    (tmp_path / "log.json").write_text(json.dumps({"page": 1, "results": rows}, indent=indent))
    assert causeway("import", "log.json")[0] == 0
    assert stored("SELECT query, outcome FROM triplets ORDER BY 1") == [("q0", 0), ("q1", 1)]


def test_a_corrected_scale_replaces_the_earlier_rows(any_store):
    def imported(outcome, route="shop", **options):
        rows = [Imported("q", "p", outcome), Imported("r", "p", outcome / 2)]
        return offline.import_triplets(any_store, Config(), route, rows, "p", **options)

    imported(0.1, "other")
    imported(0.1)
    assert "--replace" in imported(0.5).warnings[0]
    assert not imported(0.5, replace=True).warnings
    rows = any_store.query("SELECT route, outcome FROM imports ORDER BY 1, 2")
    assert [row["outcome"] for row in rows] == [0.05, 0.1, 0.25, 0.5]
