"""`causeway optimize FILE`, with no gateway and no traffic."""

import json
from itertools import islice

import pytest

from gateway.cli import app as cli
from gateway.config import Config
from gateway.store.connect import open_store
from tests.harness import Gateway, eventually, house, query_of, system_of

CONFIG = "learning.calls_per_minute = 100000\n"


@pytest.fixture
def causeway(upstream, tmp_path, capsys, monkeypatch):
    upstream.answer = house.answer
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-background")
    rows = (f"{query},{desk}\n" for query, desk in islice(house.cases(0), 200))
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(rows))
    (tmp_path / "prompt.txt").write_text(house.BASELINE + "\n")
    (tmp_path / "causeway.toml").write_text(CONFIG)

    def run(*arguments):
        return cli.run([*arguments, "--route", "desk"]), *capsys.readouterr()

    return run


@pytest.fixture
def optimize(causeway, upstream):
    models = ("--model", "subject", "--writer", "writer", "--upstream", upstream.url)
    return lambda *more: causeway(
        "optimize", "rows.csv", "--baseline-file", "prompt.txt", *models, *more
    )


def test_a_labelled_file_teaches_the_rules_that_no_prompt_states(optimize, causeway, upstream):
    code, out, error = optimize("--budget", "250", "--json")
    record = json.loads(out)
    report = record["report"]
    assert (code, record["subject_calls"] <= 250) == (0, True)
    assert "Scoring with exact" in error
    assert len(house.stated(report["prompt"])) >= 11
    assert report["interval"][0] > 0.5
    assert record["fixed"]
    assert not record["broken"]
    assert causeway("export", "--best-prompt")[1].strip() == report["prompt"].strip()

    tested = {query_of(body) for body in upstream.calls_to("subject")[record["subject_calls"] :]}
    shown = "".join(map(query_of, upstream.calls_to("writer")))
    assert len(tested) == report["test_queries"]
    assert not any(query in shown for query in tested)


@pytest.mark.slow
def test_the_result_is_the_first_challenger_when_traffic_comes(optimize, upstream, tmp_path):
    assert "Anything on a" in optimize("--budget", "100")[1]
    with Gateway(tmp_path, upstream.url, CONFIG) as gateway:
        asked = (query for query, _ in house.cases(1))
        rewritten = eventually(
            lambda: (
                (headers := gateway.ask(next(asked), house.BASELINE).headers)["x-causeway-variant"]
                != "baseline"
                and headers
            )
        )
        assert rewritten["x-causeway-route"] == "desk"
        assert gateway.status("desk")["state"] == "testing"


def test_nearest_examples_compete_and_never_hold_the_querys_own_row(optimize, upstream):
    assert optimize("--budget", "60", "--examples")[0] == 0
    carried = [body for body in upstream.calls_to("subject") if "about the" in system_of(body)]
    assert carried
    assert not any(query_of(body) in system_of(body) for body in carried)


def test_a_route_can_withhold_its_users_text_from_the_writer(optimize, upstream, tmp_path):
    (tmp_path / "causeway.toml").write_text(f"{CONFIG}routes.desk.evidence = false")
    optimize("--budget", "60")
    assert upstream.calls_to("writer")
    assert not any("about the" in query_of(body) for body in upstream.calls_to("writer"))


def test_a_new_route_needs_its_baseline(causeway):
    code, _, error = causeway("optimize", "rows.csv", "--model", "subject")
    assert (code, error.count("\n")) == (1, 1)
    assert "--baseline" in error


def outcomes(tmp_path):
    with open_store(Config(data=tmp_path / "causeway-data")) as store:
        return {row["outcome"] for row in store.query("SELECT outcome FROM triplets")}


def test_every_call_has_the_template_and_the_schema(optimize, upstream, tmp_path):
    desks = dict(islice(house.cases(0), 200))
    shape = {"type": "object", "properties": {"desk": {"type": "string"}}}
    (tmp_path / "schema.json").write_text(json.dumps(shape))
    upstream.answer = lambda body: json.dumps({"desk": desks.get(query_of(body)[8:], "")})
    more = ("--template", "Ticket: {{text}}", "--schema", "schema.json")
    code, _, error = optimize(*more, "--budget", "60")
    assert (code, outcomes(tmp_path)) == (0, {1})
    assert f"Ticket: {next(iter(desks))}" in error
    for body in upstream.calls_to("subject"):
        assert body["response_format"]["json_schema"]["schema"] == shape


def test_a_picked_scorer_that_fails_right_answers_stops_the_run(optimize, upstream):
    desks = dict(islice(house.cases(0), 200))
    upstream.answer = lambda body: f"That is one for {desks.get(query_of(body))}, I think."
    code, _, error = optimize()
    assert (code, upstream.calls_to("writer")) == (1, [])
    assert "--score choice" in error
    assert optimize("--score", "contains")[0] == 0
