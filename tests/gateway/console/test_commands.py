"""The commands that show what the console shows, on the same scene."""

import json
import shutil

import pytest

from gateway.cli.app import run


@pytest.fixture
def causeway(played, config, capsys):
    shutil.copy(played[1], config.data)

    def command(*arguments):
        assert run([*arguments, "--data", str(config.data)]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return command


def test_status_has_the_promised_fields_and_the_lift(causeway, played):
    support, *_ = routes = causeway("status", "--json")["routes"]
    assert [route["state"] for route in routes] == ["serving", "testing", "observing"]
    assert (support["name"], support["model_version"]) == (played[0].support, played[0].version)
    assert "outcomes" in routes[2]["waiting_for"]
    assert f"+{100 * support['rollout']['lift']['estimate']:.1f} (" in causeway("status")


def test_markup_and_escape_codes_are_printed_as_text(causeway, played):
    [request] = causeway("requests", "--limit", "1", "--json")
    [upgrade] = causeway("upgrades", "--json")
    for arguments in [
        ("status",),
        ("show", "--route", played[0].support),
        ("show", "--route", played[0].titles),
        ("requests",),
        ("request", request["id"]),
        ("upgrades",),
        ("upgrades", upgrade["run"]["id"]),
    ]:
        printed = causeway(*arguments)
        assert "[/b][red]\\x1b[31m" in printed, arguments
        assert "\x1b" not in printed, arguments


def test_show_gives_each_variant_its_effect_share_and_cost(causeway, played):
    scene = played[0]
    nodes = causeway("show", "--route", scene.support, "--json")["variants"]
    by_id = {node["variant"]["id"]: node for node in nodes}
    sums, chatty = by_id[scene.variants[3].id], by_id[scene.variants[4].id]
    assert chatty["effect"] < 0 < sums["effect"]
    assert chatty["share"] == 0 < sums["share"]
    assert (chatty["tokens_measured"], sums["tokens_measured"]) == (False, True)
    assert sums["extra_tokens"] == pytest.approx(len(scene.variants[3].text) // 4, abs=2)


def test_show_says_how_to_approve_a_pending_variant(causeway, played):
    assert f"approve {played[0].pending.id}" in causeway("show", "--route", played[0].billing)


def test_a_rated_request_is_found_by_its_outcome(causeway, played):
    on_route = ("requests", "--route", played[0].titles, "--json")
    assert causeway(*on_route, "--outcome", "good") == []
    id = causeway(*on_route)[0]["id"]
    causeway("rate", id, "--score", "0.75", "--comment", "nearly")
    assert [each["id"] for each in causeway(*on_route, "--outcome", "good")] == [id]
    assert causeway("request", id, "--json")["feedback"][0]["comment"] == "nearly"
