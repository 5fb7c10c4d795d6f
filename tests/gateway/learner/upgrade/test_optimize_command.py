import json

import pytest

from gateway.cli import app as cli
from gateway.config import Config
from gateway.store.connect import open_store


@pytest.fixture
def causeway(shop, tmp_path, capsys):
    """Runs a command on a data folder that holds 100 requests with references."""
    with open_store(Config(data=tmp_path / "data")) as shop.store:
        shop.log(["v1"] * 100, reference=True, input_tokens=1000, output_tokens=100)
    file = tmp_path / "causeway.toml"
    file.write_text(f"""
        upstream.url = "{shop.upstream.url}"
        writer.model = "writer"
        learning.calls_per_minute = 100000
    """)

    def run(*arguments):
        code = cli.run([*arguments, "--data", str(tmp_path / "data"), "--config", str(file)])
        return code, *capsys.readouterr()

    return run


def test_optimize_prints_its_run_record(causeway):
    code, out, _ = causeway("optimize", "--route", "shop", "--budget", "70", "--json")

    record = json.loads(out)
    assert (code, record["kind"], record["status"]) == (0, "budgetapo", "done")
    assert 0 < record["subject_calls"] <= 70
    assert record["report"]["verdict"] == "admitted"


def test_optimize_shows_every_candidate(causeway):
    _, out, _ = causeway("optimize", "--route", "shop", "--budget", "70")
    for part in ("Be polite.", "Reply in digits.", "is up for a live test"):
        assert part in " ".join(out.split())


def test_a_dry_run_prices_the_calls_and_makes_none(causeway, upstream):
    arguments = ("optimize", "--route", "shop", "--model", "gpt-4o", "--dry-run")
    quote = json.loads(causeway(*arguments, "--json")[1])

    assert (quote["queries"], quote["search_calls"], quote["unpriced"]) == (100, 250, ["writer"])
    assert quote["usd"] == pytest.approx((250 + quote["test_calls"]) * 0.0035)
    assert f"${quote['usd']:.2f}" in causeway(*arguments)[1]
    assert upstream.received == []


def test_compare_prices_itself_then_runs_and_is_listed(causeway, upstream):
    arguments = ("compare", "--route", "shop", "--model", "next", "--budget", "60")
    assert "Pricing it took a few calls" in causeway(*arguments, "--dry-run")[1]
    assert len(upstream.received) == 8
    record = json.loads(causeway(*arguments, "--json")[1])
    assert (record["status"], record["report"]["recommended"]) == ("done", "next")
    for shown in (causeway("upgrades"), causeway("upgrades", record["id"])):
        assert "Move to next with its optimized prompt: it is better" in shown[1]


def test_upgraded_queues_a_run(causeway):
    record = json.loads(causeway("upgraded", "--route", "shop", "--json")[1])
    assert (record["kind"], record["status"]) == ("budgetapo", "queued")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["optimize", "--route", "shoe"], "shop"),
        (["optimize", "--route", "shop", "--budget", "45"], "46"),
        (["optimize", "--route", "shop", "--budget", "5000"], "daily_calls"),
        (["optimize", "--route", "shop", "--model", "a\nb"], "printable"),
        (["compare", "--route", "shop", "--model", "chat"], "today's"),
        (["upgraded", "--route", "shop", "--model", "other"], "no traffic"),
    ],
)
def test_a_mistake_is_one_line(causeway, arguments, cause):
    code, out, error = causeway(*arguments)
    assert (code != 0, out, error.count("\n")) == (True, "", 1)
    assert cause in error
