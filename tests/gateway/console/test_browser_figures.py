"""A route's page and `status`, just after something has changed."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.cli.reports import routes as reports
from gateway.config import Config
from gateway.console.rendering import link
from gateway.llm.ledger import Ledger
from gateway.operations import control
from gateway.views import status
from tests.harness.stage import BASELINE, GOOD, LONG, TOKEN, Stage


@pytest.fixture
def new(empty_duckdb, tmp_path):
    with ThreadPoolExecutor(1) as apart:  # This thread's event loop is the browser's.
        stage = apart.submit(Stage, empty_duckdb, tmp_path).result()
    with closing(stage):
        yield stage


@pytest.fixture
def stage(new):
    """One variant is served, and makes every wrong reply right."""
    new.send(12)
    new.add(GOOD, served=True)
    while not new.status.rollout.lift:
        new.send(25)
    return new


@pytest.fixture
def read(new, browser):
    """The words of a part of the route's page."""
    with browser.new_context(http_credentials={"username": "ada", "password": TOKEN}) as context:
        page = context.new_page()

        def words(part="#now"):
            page.goto(new.url + link("/route", name=new.route))
            return " ".join(page.locator(part).first.inner_text().split())

        yield words


def terminal(stage):
    lines = reports.status(
        [stage.status], Ledger(stage.store, stage.config).spend(), [], stage.config
    )
    return " ".join(line for line in lines if isinstance(line, str))


def cost(words):
    return float(re.search(r"1,000 requests (?:cost )?\$(\d+\.\d+)", words)[1])


def test_review_shows_the_baseline_and_leaves_the_release_its_figures(stage, read):
    control.set_mode(*stage.where, "review")
    before = stage.store.query("SELECT count(*) AS n FROM request_log WHERE release = 1")
    assert stage.send(30)[0].keys() == {BASELINE}
    assert (read(".badge"), stage.status.rollout.lift) == ("learning", None)
    now = read()
    assert re.search("100% The baseline.*await approval", now)
    assert "points" not in now
    assert "Everyone gets the baseline" in terminal(stage)

    control.set_mode(*stage.where, "auto")
    assert re.search(rf"95% {GOOD}.*\+100.0 points", read())
    assert stage.store.query("SELECT count(*) AS n FROM request_log WHERE release = 1") == before


def test_the_cost_follows_a_pin_a_wordier_model_and_another_model(stage, read):
    control.pin(*stage.where, stage.add(LONG).id)
    _, bill = stage.send(40)
    assert cost(read()) == cost(terminal(stage)) == pytest.approx(bill, rel=0.25)

    stage.version, stage.words = "small-2", 400
    stage.send(20)
    _, bill = stage.send(5)
    assert cost(read()) == pytest.approx(bill, abs=0.01)

    stage.add(GOOD, served=True)
    stage.model = "large"
    stage.send(5)
    assert "5 of the last 20 requests asked for large" in read()
    _, bill = stage.send(15)
    now = read()
    assert re.search("100% The baseline", now)
    assert (cost(now), "points" in now) == (pytest.approx(bill, abs=0.01), False)


def test_a_gain_from_before_an_edit_is_not_shown_and_the_history_has_the_words(stage, read):
    stage.prompt, stage.helps = BASELINE.replace("Never guess.", "Never use numerals."), False
    stage.send(10)
    stage.send(60)
    now = read()
    assert re.search(r"0.0 points.*no gain since the edit", now)
    assert ("+100" in now, "Nothing to do" in now) == (False, False)
    assert re.search("Release 1 stays.*“guess.” became “use numerals.”", read("#history"))


def test_a_rule_that_is_pasted_in_is_no_longer_served(stage, read):
    stage.prompt = f"{BASELINE} {GOOD}"
    stage.send(10)
    assert stage.send(10)[0].keys() == {stage.prompt}
    assert (read(".badge"), "points" in read()) == ("learning", False)
    assert re.search(f"Release 1 ends.*“{GOOD}” was added", read("#history"))


def test_another_town_is_a_small_edit_of_the_same_route(stage, read):
    stage.prompt = BASELINE.replace("Leeds", "York")
    stage.send(10)
    assert f"{stage.prompt}\n\n{GOOD}" in stage.send(20)[0]
    assert read(".badge") == "serving"


def test_a_test_moves_last_changed_and_a_missing_cost_says_what_it_lacks(new, read):
    new.send(12)
    before = new.status.rollout.now.since
    new.add(GOOD, offered=True)
    begun = new.status.rollout.now.since
    new.send(3)
    assert before < begun == new.status.rollout.now.since

    control.pin(*new.where, new.add(LONG).id)
    assert "has had no request yet" in read()
    [unpriced] = status.routes(new.store, Config())
    assert "no known price" in unpriced.rollout.why_no_cost


def test_a_new_route_says_what_it_really_lacks(new, read):
    new.refusal = "Incorrect API key provided"
    new.send(3, scored=False)
    now = read()
    assert re.search("401.*Incorrect API key", now)
    assert "send scores" not in now

    new.refusal = None
    new.send(3)
    now = read()
    assert "more scores: 3 of the 20" in now
    assert "references" not in now

    new.prompt = f"{BASELINE} Thank them."
    new.send(10)
    assert "Nothing was being served or tested" in read("#history")
