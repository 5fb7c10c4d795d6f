"""Whatever has just been done to a route, its record agrees with what the upstream receives."""

from collections import Counter
from contextlib import closing, suppress
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from scipy.stats import binomtest

from gateway.errors import CausewayError
from gateway.operations import control
from policies.variants.tree import Variant
from tests.harness.stage import BASELINE, GOOD, LONG, Stage

TEXTS = st.sampled_from([GOOD, LONG])
SAMPLE = 24


class Operating(RuleBasedStateMachine):
    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def teardown(self):
        self.stage.close()

    def act(self, action, *arguments):
        with suppress(CausewayError):  # There may be nothing to roll back, say.
            getattr(control, action)(*self.stage.where, *arguments)

    @initialize()
    def serving(self):
        self.stage.send(12)
        self.stage.add(GOOD, served=True)

    @rule(text=TEXTS)
    def offer(self, text):
        self.stage.add(text, offered=True)

    @rule(action=st.sampled_from(["approve", "reject", "pin"]), text=TEXTS)
    def judge_a_variant(self, action, text):
        self.stage.add(text)
        self.act(action, Variant.of(text).id)

    @rule()
    def roll_back(self):
        self.act("rollback")

    @rule()
    def pause_or_resume(self):
        self.act("resume" if self.stage.status.rollout.paused else "pause")

    @rule()
    def change_the_mode(self):
        self.act("set_mode", "review" if self.stage.status.rollout.mode == "auto" else "auto")

    @rule(added=st.sampled_from(["Thank them.", GOOD]))
    def edit(self, added):
        self.stage.prompt = f"{BASELINE} {added}"
        self.stage.send(10)

    @rule()
    def change_the_model(self):
        stage = self.stage
        stage.version, stage.words = ("small-2", 200) if stage.words == 20 else ("small-1", 20)
        while stage.status.model_version != stage.version:
            stage.send(20)

    @invariant()
    def the_record_agrees_with_the_traffic(self):
        stage = self.stage
        stage.learn()
        shown, shares = stage.status.rollout, Counter()
        for portion in shown.now.portions:
            shares[portion.prompt] += portion.fraction
        received, bill = stage.send(SAMPLE, scored=False)

        assert received.keys() <= shares.keys()
        for prompt, share in shares.items():
            assert binomtest(received[prompt], SAMPLE, min(share, 1)).pvalue > 1e-6
        rewritten = 1 - received[stage.prompt] / SAMPLE
        assert rewritten > 0.2 or shown.state != "serving"

        usd = {prompt: (len(prompt) // 4 + stage.words) / 100 for prompt in shares}
        assert bill == pytest.approx(sum(usd[p] * n for p, n in received.items()) / SAMPLE)
        if (cost := stage.status.rollout.usd_per_1000.now) is None:
            assert received.keys() < shares.keys()
        elif len(received) == len(shares):
            assert cost == pytest.approx(sum(usd[p] * share for p, share in shares.items()))
        else:
            assert min(usd.values()) - 1e-9 <= cost <= max(usd.values()) + 1e-9


@pytest.fixture
def operating(empty_duckdb, tmp_path_factory):
    return lambda: Operating(Stage(empty_duckdb, tmp_path_factory.mktemp("stage")))


def test_the_record_agrees_after_each_kind_of_step(operating):
    with closing((machine := operating()).stage):
        for step, state in (
            (machine.serving, "serving"),
            (machine.change_the_mode, "learning"),
            (partial(machine.judge_a_variant, "approve", GOOD), "serving"),
            (machine.change_the_model, "learning"),
            (machine.change_the_model, "serving"),
            (partial(machine.edit, "Thank them."), "serving"),
            (partial(machine.judge_a_variant, "pin", LONG), "serving"),
            (machine.roll_back, "serving"),
            (partial(machine.judge_a_variant, "reject", GOOD), "learning"),
            (machine.pause_or_resume, "observing"),
        ):
            step()
            machine.the_record_agrees_with_the_traffic()
            assert machine.stage.status.state == state


def test_the_record_agrees_after_steps_in_any_order(operating):
    quick = settings(
        max_examples=2,
        stateful_step_count=8,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(operating), settings=quick)
