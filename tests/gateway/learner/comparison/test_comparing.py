import json
import re
from datetime import UTC, date, datetime

import pytest
from aiohttp import web

from gateway.cli.reports import comparisons as reports
from gateway.cli.terminal import show
from gateway.config import Config
from gateway.learner import notify
from gateway.learner.comparison import retiring
from gateway.llm import catalog, rejections, retirement
from gateway.operations import rehearsal
from gateway.store.learning import events, runs
from gateway.store.log import traffic
from gateway.views import status
from gateway.views.comparisons import comparison_view
from tests.harness import query_of

PRICES = {"chat": 10, "next": 2, "weak": 1}
TOKENS = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead."
)
CONTEXT = "This model's maximum context length is 8192 tokens."


def refusal(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def total(body):
    return str(int(query_of(body).split()[-1]) + 1)


@pytest.fixture
def compare(shop, capsys):
    """Compares models that answer as the keywords say. Returns the view, and what is printed."""

    def compared(settings=None, **models):
        prices = {name: {"input_usd": usd, "output_usd": usd} for name, usd in PRICES.items()}
        shop.config = shop.config.overlaid({"models": prices} | (settings or {}))
        answers = {"chat": total, "writer": shop.answer} | models
        shop.upstream.answer = lambda body: answers[body["model"]](body)
        names = [name for name in models if name != "judge"]
        run = rehearsal.compare(shop.store, shop.config, "shop", names)
        shop.work()
        show(*reports.comparison(view := comparison_view(shop.store, run.id)))
        return view, capsys.readouterr().out

    return compared


def logged_with_replies(shop, count=40):
    shop.log(["v1"] * count)
    shop.store.execute(
        "UPDATE request_log SET reply = CAST(CAST(right(query, 4) AS INT) + 1 AS TEXT)"
    )
    shop.configure(writer=None)


def test_a_model_that_often_gives_no_reply_is_not_recommended(shop, compare):
    logged_with_replies(shop, 80)
    view, _ = compare(next=lambda body: total(body) if int(total(body)) % 8 else web.Response())
    assert view.report.recommended is None
    assert "it gave no reply to 10 of the requests" in view.report.conclusion


def test_each_model_is_tried_with_both_prompts_on_unseen_queries(shop, compare):
    shop.log(["v1"] * 140, reference=True)
    view, printed = compare(next=shop.answer, weak=lambda _: "7")

    today, plain, optimized, weak = view.report.entries
    assert [each.score for each in view.report.entries] == [1, 0, 1, 0]
    assert (optimized.text.endswith("digits."), weak.difference.standing) == (True, "worse")
    assert (today.usd_per_1000, plain.usd_per_1000) == pytest.approx((0.25, 0.05))
    assert plain.usd_per_month == pytest.approx(140 * 30 * 0.05 / 1000)
    assert view.worse[weak.label][0].after == "7"
    assert "more queries would settle next with its optimized prompt" in printed
    sql = "SELECT query FROM replays WHERE purpose = '{}'"
    assert not shop.store.query(f"{sql.format('compare')} INTERSECT {sql.format('budgetapo')}")


def test_the_cheapest_that_is_as_good_is_recommended_within_the_quoted_calls(shop, compare):
    shop.log(["v1"] * 60, reference=True)
    shop.configure(writer=None)
    quoted = rehearsal.price_comparison(shop.store, shop.config, "shop", ["next", "weak"])
    assert shop.upstream.received == []
    view, printed = compare(next=total, weak=total)
    assert (view.report.recommended, view.run.subject_calls) == ("weak", quoted.subject_calls)
    assert "Move to weak with your prompt: it is as good" in printed


def test_without_labels_it_is_agreement_and_never_quality(shop, compare):
    logged_with_replies(shop)
    view, printed = compare(next=total, weak=lambda _: "7")
    assert (view.report.measure, view.report.recommended) == ("agreement", "next")
    assert "quality" not in printed.lower()
    assert view.worse["weak with your prompt"][0].before.isdigit()


def fair(body):
    replies = re.findall(r"<reply>\n(.*?)\n</reply>", query_of(body))
    return f"<winner>{'A' if 'Sure' in replies[0] else 'B'}</winner>"


@pytest.mark.parametrize(
    ("judge", "winner"), [(fair, "next"), (lambda _: "<winner>A</winner>", None)]
)
def test_a_judge_sees_both_orders_and_one_that_goes_by_order_names_no_winner(
    shop, compare, judge, winner
):
    logged_with_replies(shop)
    view, printed = compare({"judge": {"model": "judge"}}, next=lambda _: "Sure", judge=judge)
    assert (view.report.measure, view.report.recommended) == ("preference", winner)
    assert ("went by the order" in printed, view.run.judge_calls) == (not winner, 80)


def test_rejections_are_findings_and_not_low_scores(shop, compare):
    shop.log(["v1"] * 60, reference=True)
    sql = "UPDATE request_log SET body = encode(replace(decode(body), '{\"model', ?))"
    shop.store.execute(sql, ['{"temperature": 0, "max_tokens": 9, "model'])
    shop.configure(writer=None)

    def strict(body):
        if "temperature" in body:
            return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
        if "max_tokens" in body:
            return refusal(TOKENS)
        return refusal(CONTEXT) if total(body).endswith("0") else total(body)

    view, printed = compare(next=strict)
    entry = view.report.entries[1]
    assert {(f.change[:22], f.requests, f.made) for f in entry.findings} == {
        ("Leave `temperature` ou", 54, True),
        ("Send `max_completion_t", 54, True),
        ("Send less: the request", 6, False),
    }
    assert (entry.score, view.report.recommended) == (1, None)
    assert CONTEXT in printed


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Invalid schema for function 'find': 'additionalProperties' is required", "tools"),
        ("Invalid schema for response_format 'x'", "schema"),
        ("prompt is too long: 210000 tokens > 200000 maximum", "Send less"),
        ("max_tokens is too large: 9000", "fewer tokens"),
    ],
)
def test_a_rejection_names_the_change(message, words):
    assert rejections.fix_for(message, {"max_tokens": 9000}) is None
    assert words in rejections.advice(message)


def test_an_unknown_model_and_an_unpriced_one_each_get_a_line_and_no_guess(shop, compare):
    shop.log(["v1"] * 60, reference=True)
    view, printed = compare(nope=lambda _: refusal("No such model.", 404), free=total)
    _, nope, free = view.report.entries
    assert (nope.score, free.usd_per_1000, free.score) == (None, None, 1)
    assert "nope with your prompt has no score: the subject 'nope' answered 404" in printed
    assert "free has no cost here. It has no known price" in printed
    assert not shop.store.query("SELECT 1 FROM experiments WHERE model = 'nope'")


def test_the_cap_ends_a_comparison_early_and_a_resumed_one_pays_nothing_twice(shop, compare):
    logged_with_replies(shop, 60)
    view, printed = compare({"learning": {"daily_calls": 50}}, next=total)
    assert (len(shop.upstream.received), "It ended early" in printed) == (50, True)
    shop.configure(writer=None)
    shop.store.execute("UPDATE jobs SET status = 'queued', finished_at = NULL")
    shop.work()
    assert comparison_view(shop.store, view.run.id).report.queries == 60
    assert len(shop.upstream.received) == 120


def test_the_table_gives_a_date_and_the_operator_has_the_last_word():
    table = json.loads(catalog.distribution("litellm").locate_file(catalog.TABLE).read_text())
    name, row = next(
        (k, v)
        for k, v in table.items()
        if k.isascii()
        and "/" not in k
        and "successor_model" in v
        and "deprecation_date" in v
        and "alias_of" not in v
        and k != "sample_spec"
    )
    found = retirement.of_subject(Config(), "my-deployment", served=name)
    assert (str(found.retires_on), found.successor) == (
        row["deprecation_date"],
        row["successor_model"],
    )
    assert re.search(r"litellm [\d.]+ \(models up to 20", found.source)
    stated = Config(
        models={name: {"retires_on": "2031-01-02"}},
        judge={"model": name},
        upstream={"url": "http://127.0.0.1:1"},
    )
    assert retirement.of_roles(stated)["judge"].retires_on == date(2031, 1, 2)
    assert retirement.of_subject(Config(), "home-made") is None


@pytest.mark.parametrize("rehearse", [True, False])
def test_from_the_warning_through_the_rehearsal_to_the_switch(shop, rehearse):
    ending = {"chat": {"retires_on": "2031-04-01", "successor": "next"}}
    shop.config = shop.config.overlaid({"models": ending, "learning": {"rehearse": rehearse}})
    shop.log(["v1"] * 120, reference=True)
    shop.look()

    def days_before(days):
        now = datetime(2031, 4, 1, 12, tzinfo=UTC).timestamp() - days * 86_400
        retiring.look(
            shop.store, shop.config, traffic.routes(shop.store)[0], shop.experiment(), now
        )
        shop.work()
        return len(events.of_kinds(shop.store, "shop", ["retiring"])), len(shop.runs("compare"))

    seen = [days_before(days) for days in (61, 60, 59, 30, 8, 7, 0)]
    assert seen == [(0, 0), *((warnings, rehearse) for warnings in (1, 1, 2, 2, 3, 3))]
    [route] = status.routes(shop.store, shop.config)
    assert (route.model, route.retires_on, route.successor) == ("chat", date(2031, 4, 1), "next")
    told = events.of_kinds(shop.store, "shop", list(notify.HEADLINES))
    assert ("compared" in [event.kind for event in told]) == rehearse
    if rehearse:
        shop.log(["next"] * 130, model="next")
        shop.look()
        [route] = status.routes(shop.store, shop.config)
        assert (route.model, route.state, len(runs.recent(shop.store, "shop", "budgetapo"))) == (
            "next",
            "testing",
            1,
        )
