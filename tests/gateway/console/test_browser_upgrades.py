"""An upgrade's page says what users lost, what was won back, and what they get now."""

import pytest
from playwright.sync_api import expect

from benchmarks.console.scene import MODEL
from gateway.console import plots
from gateway.console.rendering import link
from gateway.learner.upgrade.report import ScoredPrompt, UpgradeReport
from gateway.operations import control
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import outcomes, requests
from policies.routes.templates import Template
from tests.harness import records

BASE = ScoredPrompt("baseline", "", "baseline", 0.42, 50, 240, kept=False)
WINNER = ScoredPrompt("v1", "Be terse.", "written", 0.9, 40, 200, kept=True)


def report(verdict, *candidates, **found):
    facts = ("It is done.", "the model changed", "old", "new", "climb", 250)
    return UpgradeReport(verdict, *facts, candidates=list(candidates), **found)


def finished(store, result, model="subject", reason="the model changed", **params):
    """A run on a route whose release 7 scored 0.95 on the old model. Other replies scored 0."""
    experiments.create(store, Experiment("shop", "subject", Baseline(Template.literal("Hi."))))
    served = [records.request(f"s{n}", model_version="old", release=7) for n in range(100)]
    others = [records.request("held-out", model_version="old")]
    others += [records.request("stale", model_version="new", release=7)]
    requests.add(store, served + others)
    scored = [outcomes.Outcome(r.id, "feedback", n < 95) for n, r in enumerate(served + others)]
    outcomes.save(store, "shop", [each._replace(outcome=float(each.outcome)) for each in scored])
    params |= {"old_version": "old", "old_release": 7}
    run = runs.enqueue(store, "shop", model, "budgetapo", params=params, reason=reason)
    runs.finish(store, run.id, result=result)
    return link("/upgrade", id=run.id)


def test_a_loss_is_three_figures_with_intervals_and_none_is_green(page, scene):
    tested = report("admitted", BASE, WINNER, before=0.42, after=0.88, test_queries=50)
    page.goto(finished(scene.store, tested))
    expect(page.locator(".figures > div")).to_contain_text(
        [
            "Old model, as served 0.950.89 to 0.98, on 100 live replies",
            "New model, with the baseline 0.420.29 to 0.56, on 50 unseen queries",
            "New model, with the winner 0.880.76 to 0.94, on 50 unseen queries",
        ]
    )
    expect(page.locator(".figures .good")).to_have_count(0)


def test_with_nothing_better_the_loss_is_said(page, scene):
    page.goto(finished(scene.store, report("nothing_better", BASE)))
    expect(page.get_by_label("Result")).to_contain_text(
        "Everyone gets the baseline. Nothing else is served or tried. "
        "On this model the baseline scored 0.42. On the old one, users got 0.95."
    )


def test_a_paused_routes_winner_is_not_called_served(page, scene, config):
    [run] = runs.recent(scene.store, scene.support, "budgetapo")
    page.goto(link("/upgrade", id=run.id))
    expect(page.get_by_label("Result")).to_contain_text("is served as release")
    control.pause(scene.store, config, scene.support, control.Order(model=MODEL))
    page.reload()
    expect(page.get_by_label("Result")).not_to_contain_text("is served")
    expect(page.get_by_label("Result")).to_contain_text("Everyone gets the baseline")
    expect(page.get_by_label("Result")).to_contain_text("The route is paused.")


def test_a_rehearsal_is_not_listed_as_an_upgrade(page, scene):
    finished(scene.store, report("nothing_better", BASE), "next", reason="", source="subject")
    page.goto("/upgrades")
    entry = page.locator("article", has_text="shop on new")
    expect(entry.locator(".badge").first).to_have_text("rehearsal")
    entry.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Rehearsal for shop")
    expect(page.get_by_label("Result")).to_contain_text("asks for subject, so nobody gets next")


@pytest.mark.parametrize("baseline", [0.42, 0.95])
def test_the_running_best_never_falls_and_ends_at_the_winner(baseline):
    scored_last = ScoredPrompt("baseline", "", "baseline", baseline, 50, 240, kept=False)
    line = plots.search(report("admitted", scored_last, WINNER)).series[0].points
    assert [point.y for point in line] == sorted(point.y for point in line)
    assert (line[-1].x, line[-1].y) == (240, WINNER.score)
