"""The chooser, served from a real store through the mirror."""

import asyncio
import json
import random
import time

import pytest
from msgspec.structs import asdict, replace

from gateway.config import Config
from gateway.proxy.choice import Caller, Chooser
from gateway.proxy.conversations.board import PrivateBoard
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.recent import Recent
from gateway.store.learning import experiments, splits
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import requests
from gateway.store.mirror import INDEX, Mirror
from gateway.store.records import Request
from gateway.wire.formats import read_request
from gateway.wire.history import History
from gateway.wire.reply import Reply
from gateway.wire.request import Parsed
from policies.rollout.split import Share, Split
from policies.routes.templates import Template, revise
from policies.variants.release import Release
from policies.variants.tree import Variant
from tests.harness.prompts import BANK, CLINIC, filled

BRIEF, WARM = Variant.of("Be brief."), Variant.of("Be warm.")
LITERAL = Template.literal(BANK)


class Replica:
    """A chooser with the log and the mirror round it."""

    def __init__(self, store, folder, **settings):
        self.store, self.config = store, Config(data=folder, **settings)
        self.folder, self.rng = folder / "releases", random.Random(0)
        self.restart()

    def restart(self):
        self.mirror = Mirror(self.store, self.folder)
        self.conversations = Conversations(self.store, PrivateBoard(), replicated=False)
        self.chooser = Chooser(self.config, self.conversations, self.rng)

    def sync(self):
        self.mirror.sync()
        asyncio.run(self.chooser.reload())

    def explore(self, *variants, template=LITERAL, route="bank", **changes):
        shares = tuple(Share("explore", 1 / len(variants), variant=v.id) for v in variants)
        split = Split(template=template, shares=shares, variants={v.id: v for v in variants})
        self.publish(replace(split, **changes), route)

    def publish(self, split, route="bank"):
        splits.save(self.store, route, "m", split)
        self.sync()

    def ask(self, request, reply="Hello!", reply_id=None, *, route="bank", log=False, **headers):
        choice = asyncio.run(self.chooser.choose(request, Caller(route=route, **headers)))
        turn = choice.turn(random.randbytes(8).hex(), time.time(), Reply(reply_id, text=reply))
        self.conversations.remember(turn)
        if log:
            sent = {"wire": request.wire, "query": request.query, "baseline": request.baseline}
            link = {"follows": choice.follows, "asked": choice.trail.asked}
            requests.add(self.store, [Request(body=b"", **asdict(turn), **sent, **link)])
        return choice


@pytest.fixture
def replica(store, tmp_path):
    return Replica(store, tmp_path)


def first(query="Hi", baseline=BANK, **fields):
    return Parsed("chat", "m", baseline, History.asking(query), **fields)


def later(opening="Hi", follow_up="More", reply="Hello!"):
    said = {"system": BANK, "user": opening, "assistant": reply}
    turns = [{"role": role, "content": text} for role, text in [*said.items(), ("user", follow_up)]]
    return read_request("chat", json.dumps({"model": "m", "messages": turns}).encode()).parsed


def test_a_first_turn_is_always_a_fresh_draw(replica):
    replica.explore(BRIEF, WARM)
    choices = [replica.ask(first()) for _ in range(40)]
    assert {choice.prompt for choice in choices} == {f"{BANK}\n\n{v.text}" for v in (BRIEF, WARM)}
    assert len({choice.conversation for choice in choices}) == 40
    assert {(c.propensity, c.baseline_version) for c in choices} == {(0.5, LITERAL.version)}


@pytest.mark.parametrize("link", ["exchange", "reply_id", "conversation"])
def test_a_conversation_keeps_its_prompt_over_a_restart(any_store, tmp_path, link):
    replica = Replica(any_store, tmp_path)
    label = {"conversation": "c-1"} if link == "conversation" else {}
    following = {
        "exchange": later(),
        "reply_id": replace(first("More"), wire="responses", previous_id="r-1"),
        "conversation": later("A shortened history"),
    }[link]
    replica.explore(BRIEF)
    opened = replica.ask(first(), reply_id="r-1", log=True, **label)
    replica.explore(WARM, variants={BRIEF.id: BRIEF, WARM.id: WARM}, epoch=1)
    for _ in range(2):
        choice = replica.ask(following, **label)
        assert not choice.first_turn
        assert (choice.prompt, choice.turn(None, 0)) == (opened.prompt, opened.turn(None, 0))
        replica.restart()
    assert replica.ask(first()).variant == WARM.id


def test_a_conversation_keeps_its_release_when_another_is_served(replica):
    for variant in (BRIEF, WARM):
        release = Release.fixed("bank", "m", variant)
        experiments.save_release(replica.store, Experiment("bank", "m", Baseline(LITERAL)), release)
    replica.publish(Split(template=LITERAL, shares=(Share("serving", 1, 1),), releases=(1,)))
    replica.ask(first())
    replica.publish(Split(template=LITERAL, shares=(Share("serving", 1, 2),), releases=(2, 1)))
    assert replica.ask(later()).variant == BRIEF.id
    assert replica.ask(first("New")).variant == WARM.id


def test_conversations_that_open_alike_get_an_opening_each_after_a_restart(any_store, tmp_path):
    replica = Replica(any_store, tmp_path)
    replica.explore(BRIEF, WARM)
    opened = {replica.ask(first(), log=True).conversation for _ in range(6)}
    replica.restart()
    continued = [replica.ask(later(follow_up=f"Card {n}"), log=n % 2) for n in range(6)]
    assert {choice.conversation for choice in continued} == opened
    assert replica.ask(later(follow_up="Card 3")).conversation == continued[3].conversation


def test_a_withdrawal_reaches_a_running_conversation_which_still_counts_for_its_arm(replica):
    replica.explore(BRIEF)
    replica.ask(first())
    replica.explore(WARM)
    choice = replica.ask(later())
    assert (choice.prompt, choice.variant, choice.arm) == (None, "baseline", "explore")


def test_an_unknown_conversation_gets_the_baseline_outside_the_test(replica):
    replica.explore(BRIEF)
    choice = replica.ask(later())
    assert (choice.prompt, choice.arm, choice.first_turn) == (None, None, False)
    replica.store.execute("ALTER TABLE request_log RENAME TO unreachable")
    assert replica.ask(later("Another")).prompt is None


def test_a_response_that_inherits_its_prompt_stays_on_its_route_unchanged(replica):
    opened = replica.ask(first(), reply_id="r-1", route=None)
    bare = replace(first("More", "", has_system_prompt=False, previous_id="r-1"), wire="responses")
    choice = replica.ask(bare, route=None)
    assert (choice.route, choice.conversation) == (opened.route, opened.conversation)
    assert choice.prompt is None


def test_what_the_split_does_not_cover_is_left_alone(replica):
    replica.explore(BRIEF)
    for choice in (
        replica.ask(first(), bypass=True),
        replica.ask(first(baseline=BANK + " Be kind.")),
        replica.ask(replace(first(), model="other")),
    ):
        assert (choice.prompt, choice.arm) == (None, None)


@pytest.mark.parametrize("allowed", [False, True])
def test_adding_a_system_prompt_is_the_operators_choice(store, tmp_path, allowed):
    replica = Replica(store, tmp_path, routes={"bank": {"add_system_prompt": allowed}})
    replica.explore(BRIEF, template=Template.literal(""))
    choice = replica.ask(first(baseline="", has_system_prompt=False))
    assert choice.prompt == (BRIEF.text if allowed else None)


def test_a_variant_is_not_sent_if_it_would_drop_variable_or_protected_text(store, tmp_path):
    replica = Replica(store, tmp_path, routes={"bank": {"protect": ["helping Bo."]}})
    template = Template(("You are helping ", "."), ("value_1",))
    replica.explore(Variant.of("Serve {{value_1}}.", "replace"), template=template)
    assert replica.ask(first(baseline="You are helping Al.")).prompt == "Serve Al."
    assert replica.ask(first(baseline="You are helping Bo.")).prompt is None
    replica.explore(Variant.of("Serve them.", "whole"), template=template)
    assert replica.ask(first(baseline="You are helping Al.")).prompt is None


@pytest.mark.parametrize("damaged", ["release-*", "split-*", INDEX])
def test_a_damaged_file_means_the_baseline_until_the_mirror_repairs_it(replica, damaged):
    release = Release.fixed("bank", "m", BRIEF)
    experiments.save_release(replica.store, Experiment("bank", "m", Baseline(LITERAL)), release)
    replica.publish(Split(template=LITERAL, shares=(Share("serving", 1, 1),), releases=(1,)))
    [path] = replica.folder.glob(damaged)
    path.write_bytes(path.read_bytes()[:20])
    replica.restart()
    assert replica.ask(first()).prompt is None
    replica.sync()
    assert replica.ask(first()).variant == BRIEF.id


def test_a_damaged_challenger_leaves_the_served_release_in_place(replica):
    for variant in (BRIEF, WARM):
        release = Release.fixed("bank", "m", variant)
        experiments.save_release(replica.store, Experiment("bank", "m", Baseline(LITERAL)), release)
    replica.store.execute("UPDATE releases SET data = ? WHERE number = 2", [b"{"])
    shares = (Share("serving", 0.5, 1), Share("testing", 0.5, 2))
    replica.publish(Split(template=LITERAL, shares=shares, releases=(1, 2)))
    choices = [replica.ask(first()) for _ in range(20)]
    assert {(choice.variant, choice.propensity) for choice in choices} == {(BRIEF.id, 1.0)}


@pytest.mark.parametrize("overruled", [False, True])
def test_observe_in_the_settings_beats_a_split_from_before_a_restart(store, tmp_path, overruled):
    replica = Replica(store, tmp_path, learning={"mode": "observe"})
    replica.explore(BRIEF, operator_mode=overruled)
    assert (replica.ask(first()).prompt is not None) == overruled


def test_the_mirror_keeps_only_the_files_in_use(replica):
    for epoch in range(5):
        replica.explore(BRIEF, epoch=epoch)
    assert sorted(path.name[:5] for path in replica.folder.iterdir()) == ["catal", "index", "split"]


def test_replicas_converge_on_the_older_name_and_keep_it(any_store, tmp_path):
    one, other = Replica(any_store, tmp_path / "one"), Replica(any_store, tmp_path / "other")
    edited = first(baseline=BANK + " Be kind.")
    older = one.ask(first(), route=None, log=True).route
    assert other.ask(edited, route=None, log=True).route != older
    unlogged = other.ask(first(baseline=CLINIC), route=None).route
    other.sync()
    assert other.ask(edited, route=None).route == older
    assert other.ask(first(baseline=CLINIC + " Be kind."), route=None).route == unlogged

    any_store.execute("DELETE FROM request_log")
    newcomer = Replica(any_store, tmp_path / "newcomer")
    newcomer.sync()
    newcomer.restart()
    assert newcomer.ask(edited, route=None).route == older


def test_a_discovered_route_is_rewritten_with_its_variable_parts(replica):
    *seen, unseen = [prompt for prompt, _ in filled(BANK, 30)]
    route = replica.ask(first(baseline=seen[0]), route=None, log=True).route
    replica.explore(BRIEF, template=revise(None, seen), route=route)
    assert replica.ask(first(baseline=unseen), route=None).prompt == f"{unseen}\n\nBe brief."


def test_a_header_beats_a_pattern_which_beats_discovery(store, tmp_path):
    router = Replica(store, tmp_path, routes={"teeth": {"match": "dental"}}).chooser.router
    assert router.find(CLINIC, "named") == "named"
    assert router.find(CLINIC) == "teeth"
    assert router.find(BANK).startswith("support-agent-bank-")


def test_a_clients_route_name_is_made_safe_for_a_header(replica):
    odd = ["a\r\nb: c", "café", "\udc80", "x" * 500, "x" * 501]
    names = {replica.chooser.router.find(BANK, name) for name in odd}
    assert len(names) == len(odd)
    assert all(name.isascii() and name.isprintable() and len(name) <= 128 for name in names)


def test_the_cache_holds_the_newest_entries_within_its_size():
    cache = Recent(max_bytes=1000)
    for key in range(1, 1001):
        cache.put(key, key, size=10)
    held = [key for key in range(1, 1001) if cache.get(key)]
    assert 50 <= len(held) <= 100
    assert held == list(range(1001 - len(held), 1001))


@pytest.mark.parametrize(("fallback", "instead"), [(None, "baseline"), (1, BRIEF.id)])
def test_a_damaged_served_release_gives_the_challenger_nothing(replica, fallback, instead):
    for variant in (BRIEF, Variant.of("Be lost."), WARM):
        release = Release.fixed("bank", "m", variant)
        experiments.save_release(replica.store, Experiment("bank", "m", Baseline(LITERAL)), release)
    replica.store.execute("UPDATE releases SET data = ? WHERE number = 2", [b"{"])
    shares = (Share("serving", 0.9, 2), Share("testing", 0.1, 3))
    replica.publish(Split(template=LITERAL, shares=shares, releases=(1, 2, 3), fallback=fallback))
    assert replica.ask(first()).chances == {instead: 0.9, WARM.id: 0.1}


def test_turns_whose_history_is_upstream_are_recognized_after_a_restart(replica):
    turn = replace(first(), wire="responses")
    replica.explore(BRIEF)
    replica.ask(turn, reply_id="r-1", log=True, conversation="conv_1")
    replica.explore(WARM, variants={BRIEF.id: BRIEF, WARM.id: WARM})
    replica.restart()
    assert replica.ask(turn, conversation="conv_1").variant == BRIEF.id
    bare = replace(first("More", "", has_system_prompt=False, previous_id="r-1"), wire="responses")
    assert replica.ask(bare, route=None).route == "bank"


def test_the_mirror_writes_again_what_another_publisher_swept_away(store, tmp_path):
    replica = Replica(store, tmp_path)
    experiments.create(store, experiment := Experiment("bank", "m", Baseline(LITERAL)))
    number = experiments.save_release(store, experiment, Release.fixed("bank", "m", BRIEF)).number
    serving = Split(template=LITERAL, releases=(number,))
    replica.publish(serving)

    splits.save(store, "bank", "m", Split(template=LITERAL))
    Mirror(store, replica.folder).sync()
    assert not list(replica.folder.glob("release-*"))

    replica.publish(serving)
    assert len(list(replica.folder.glob("release-*"))) == 1
