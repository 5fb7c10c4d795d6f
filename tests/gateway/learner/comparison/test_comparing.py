import itertools
import json
import re
from datetime import UTC, date, datetime, timedelta

import pytest
from aiohttp import web

from gateway.cli.reports import comparisons as reports
from gateway.cli.terminal import show
from gateway.config import Config
from gateway.errors import CausewayError
from gateway.learner.comparison import measures, retiring
from gateway.llm import catalog, rejections, retirement
from gateway.operations import comparisons, notify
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

    def compared(settings=None, once_priced=lambda: None, queries=100, **models):
        prices = {name: {"input_usd": usd, "output_usd": usd} for name, usd in PRICES.items()}
        shop.config = shop.config.overlaid({"models": prices} | (settings or {}))
        answers = {"chat": total, "writer": shop.answer} | models
        shop.upstream.answer = lambda body: answers[body["model"]](body)
        names = [name for name in models if name not in ("judge", "chat")]
        priced = comparisons.request(
            shop.store, shop.config, "shop", names, start=False, queries=queries
        )
        shop.work()
        compared.quote = comparisons.priced(shop.store, priced.id)[1]
        run = comparisons.start(shop.store, priced.id)
        once_priced()
        shop.work()
        show(*reports.comparison(view := comparison_view(shop.store, run.id)))
        return view, capsys.readouterr().out

    return compared


def logged_with_replies(shop, count=45, **feedback):
    shop.log(["v1"] * count, **feedback)
    shop.store.execute(
        "UPDATE request_log SET reply = CAST(CAST(right(query, 4) AS INT) + 1 AS TEXT)"
    )
    shop.configure(writer=None)


def test_a_model_that_often_gives_no_reply_is_not_recommended(shop, compare):
    logged_with_replies(shop)
    calls = itertools.count(1)  # by turn, since which queries come first is left to chance
    view, _ = compare(next=lambda body: total(body) if next(calls) % 5 else web.Response())
    assert view.report.recommended is None
    assert "gave no reply to" in view.report.conclusion


def test_each_model_is_tried_with_both_prompts_on_unseen_queries(shop, compare):
    shop.log(["v1"] * 64, reference=True)
    view, printed = compare(queries=8, next=shop.answer, weak=lambda _: "7")

    today, plain, optimized, weak = view.report.entries
    assert [each.score for each in view.report.entries] == [1, 0, 1, 0]
    assert (optimized.text.endswith("digits."), weak.difference.standing) == (True, "worse")
    assert (today.usd_per_1000, plain.usd_per_1000) == pytest.approx((0.25, 0.05))
    assert plain.usd_per_month == pytest.approx(64 * 30 * 0.05 / 1000)
    assert view.worse[weak.label][0].after == "7"
    assert "more queries would settle next with its optimized prompt" in printed
    sql = "SELECT query FROM replays WHERE purpose = '{}'"
    assert not shop.store.query(f"{sql.format('compare')} INTERSECT {sql.format('budgetapo')}")


def test_the_cheapest_that_is_as_good_is_recommended_within_the_quoted_calls(shop, compare):
    logged_with_replies(shop, reference=True)
    view, printed = compare(next=total, weak=total)
    assert (view.report.recommended, len(shop.upstream.received)) == ("weak", compare.quote.calls)
    assert "Move to weak with your prompt: it is as good" in printed


def test_without_labels_it_is_agreement_and_never_quality(shop, compare):
    logged_with_replies(shop)
    view, printed = compare(next=total, weak=lambda _: "7")
    assert (view.report.measure, view.report.recommended) == ("agreement", "next")
    assert "quality" not in printed.lower()
    assert (view.report.entries[2].difference, view.report.passed) == (None, False)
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
    logged_with_replies(shop, 12)
    view, printed = compare({"judge": {"model": "judge"}}, next=lambda _: "Sure", judge=judge)
    assert (view.report.measure, view.report.recommended) == ("preference", winner)
    assert ("went by the order" in printed, len(shop.upstream.calls_to("judge"))) == (
        not winner,
        24,
    )


def test_rejections_are_findings_and_not_low_scores(shop, compare):
    shop.log(["v1"] * 20, reference=True)
    with_field(shop, '"temperature": 0, "max_tokens": 9')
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
        ("Leave `temperature` ou", 18, True),
        ("Send `max_completion_t", 18, True),
        ("Send less: the request", 2, False),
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
    view, printed = compare(queries=8, nope=lambda _: refusal("No such model.", 404), free=total)
    _, nope, free = view.report.entries
    assert (nope.score, free.usd_per_1000, free.score) == (None, None, 1)
    assert "nope with your prompt has no score: the subject 'nope' answered 404" in printed
    assert "free has no cost here. It has no known price" in printed
    assert not shop.store.query("SELECT 1 FROM experiments WHERE model = 'nope'")


def test_the_cap_ends_a_comparison_early_and_a_resumed_one_pays_nothing_twice(shop, compare):
    logged_with_replies(shop, 20)
    view, printed = compare(None, lambda: shop.configure(None, daily_calls=30), next=total)
    assert (len(shop.upstream.received), "It ended early" in printed) == (30, True)
    shop.configure(writer=None)
    shop.store.execute(
        "UPDATE jobs SET status = 'queued', finished_at = NULL WHERE kind = 'compare'"
    )
    shop.work()
    assert comparison_view(shop.store, view.run.id).report.queries == 20
    assert len(shop.upstream.received) == 40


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
    shop.log(["v1"] * 64, reference=True)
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


def replying(text, tokens=5, finish_reason="stop"):
    choice = {"index": 0, "message": {"content": text}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 20, "completion_tokens": tokens}
    return web.json_response({"choices": [choice], "usage": usage})


def with_field(shop, field):
    sql = "UPDATE request_log SET body = encode(replace(decode(body), '{\"model', ?))"
    shop.store.execute(sql, [f'{{{field}, "model'])


def reasoning(body):
    return total(body) if body["max_tokens"] > 500 else replying("", 9, "length")


def test_a_cap_that_reasoning_uses_up_is_a_finding_and_starts_no_search(shop, compare):
    shop.log(["v1"] * 170, reference=True)
    with_field(shop, '"max_tokens": 9')
    view, _ = compare(next=reasoning)
    assert (view.report.entries[1].score, shop.runs(), view.report.passed) == (1, [], False)
    assert "Change the client first: Raise `max_tokens`" in view.report.conclusion


def test_an_upgrade_stops_at_such_a_cap_and_names_it(shop):
    shop.log(["v1"] * 60, reference=True)
    with_field(shop, '"max_tokens": 9')
    shop.upstream.answer = lambda body: (reasoning if "max_tokens" in body else shop.answer)(body)
    runs.enqueue(shop.store, "shop", "chat", "budgetapo")
    shop.work()
    assert "Raise `max_tokens`" in shop.runs()[0].result["conclusion"]
    assert len(shop.upstream.received) < 20


def test_a_rejected_nested_field_is_left_out(shop, compare):
    shop.log(["v1"] * 60, reference=True)
    with_field(shop, '"reasoning": {"effort": "minimal", "mode": "x"}')
    error = {"error": {"message": "'minimal' is not supported.", "param": "reasoning.effort"}}
    view, _ = compare(
        next=lambda body: (
            total(body)
            if body["reasoning"] == {"mode": "x"}
            else web.json_response(error, status=400)
        )
    )
    assert [f.change for f in view.report.entries[1].findings] == ["Leave `reasoning.effort` out."]
    assert "Leave `reasoning.effort` out." in shop.runs()[0].result["conclusion"]


@pytest.mark.parametrize(
    "gone", [("No such model.", 404), ("The model `chat` has been retired", 400)]
)
def test_logged_replies_stand_for_a_model_that_no_longer_answers(shop, compare, gone):
    logged_with_replies(shop, reference=True)
    view, printed = compare(chat=lambda _: refusal(*gone), next=total)
    assert (view.report.entries[0].label, view.report.recommended) == ("chat as logged", "next")
    assert ("no longer answers" in printed, len(shop.upstream.calls_to("chat")) <= 4) == (
        True,
        True,
    )


def test_nothing_more_is_spent_once_todays_model_stops_answering(shop, compare):
    logged_with_replies(shop, reference=True)
    calls = itertools.count()
    view, printed = compare(
        chat=lambda body: total(body) if next(calls) < 12 else refusal("No such model.", 404),
        next=total,
    )
    assert (view.report.queries, "It ended early: chat stopped answering" in printed) == (12, True)


def test_a_log_that_was_not_read_to_its_end_is_not_called_too_short(shop, compare, monkeypatch):
    logged_with_replies(shop, reference=True)
    monkeypatch.setattr(measures, "CASES", 8)
    assert "so pass --queries" in compare(queries=8, next=total)[0].report.conclusion


def test_the_quote_follows_the_candidates_own_replies_and_is_where_it_stops(shop, compare):
    logged_with_replies(shop, 20)
    view, printed = compare(next=lambda body: replying(total(body), 2000))
    assert 0.08 < view.report.usd <= compare.quote.usd < 0.14
    assert "The comparison cost $0.09" in printed

    lengths = iter([5] * 4 + [100] * 20)
    view, printed = compare(weak=lambda body: replying(total(body), 10 * next(lengths)))
    assert ("more than its quote" in printed, view.report.queries < 20) == (True, True)


@pytest.mark.parametrize(
    ("caps", "answer", "words", "most_calls"),
    [
        ({"daily_calls": 50}, total, "ask for 25 queries", 0),
        ({"daily_usd": 0.1}, lambda body: replying("1", 2000), "today's daily_usd", 8),
        ({}, lambda _: refusal("nxet is not a valid model ID"), "not a valid model", 8),
    ],
)
def test_what_cannot_finish_says_so_before_it_starts(
    shop, compare, caps, answer, words, most_calls
):
    logged_with_replies(shop, 60)
    with pytest.raises(CausewayError, match=words):
        compare({"learning": caps}, next=answer)
    assert (len(shop.upstream.received) <= most_calls, shop.runs("compare")) == (True, [])


def ending(days, **more):
    return {"retires_on": str(date.today() + timedelta(days))} | more


def test_a_model_that_is_about_to_retire_is_passed_over_and_todays_end_is_told(shop, compare):
    logged_with_replies(shop, reference=True)
    ends = {"chat": ending(25, successor="next"), "next": ending(20, successor="last")}
    view, _ = compare({"models": ends}, next=total)
    assert view.report.recommended is None
    assert re.search("next retires on .* But chat retires .* is last", view.report.conclusion)


def test_no_successor_in_the_table_ends_as_soon_as_its_model():
    for name in catalog._table():
        if (old := retirement.of_subject(Config(), name)) and old.successor:
            new = retirement.of_subject(Config(), old.successor)
            assert new is None or new.retires_on > old.retires_on, name
