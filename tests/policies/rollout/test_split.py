import time
from collections import Counter
from random import Random

import msgspec
import pytest

from policies.rollout.split import Share, Split
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant

OLD, NEW, WILD = map(Variant.of, ("Be brief.", "Be exact.", "Be bold."))
RELEASES = {n: Release.fixed("r", "m", v) for n, v in enumerate((OLD, NEW, OLD), 1)}
SPLIT = Split(
    template=Template.literal("Help."),
    epoch=7,
    shares=(
        Share("holdout", 0.05),
        Share("explore", 0.1, variant=WILD.id),
        Share("testing", 0.25, 2),
        Share("serving", 0.6, 1),
    ),
    variants={WILD.id: WILD},
    releases=(1, 2),
)


def changed(**fields):
    return msgspec.structs.replace(SPLIT, **fields)


def draws(split, count):
    rng = Random(0)
    return [split.assign("hello", RELEASES, rng) for _ in range(count)]


def test_each_variant_is_drawn_with_its_logged_chance():
    drawn = draws(SPLIT, 20_000)
    counts = Counter(
        (each.variant.id if each.variant else BASELINE, each.propensity) for each in drawn
    )
    assert {key[0]: key[1] for key in counts} == drawn[0].chances
    for (_, propensity), count in counts.items():
        assert count / 20_000 == pytest.approx(propensity, abs=0.01)


def test_arms_that_agree_on_a_variant_add_their_chances():
    shares = (Share("holdout", 0.25), Share("testing", 0.25, 3), Share("serving", 0.5, 1))
    assert draws(changed(shares=shares), 1)[0].chances == {BASELINE: 0.25, OLD.id: 0.75}


def test_a_barred_variant_becomes_the_baseline_but_keeps_its_arm():
    split = changed(barred=frozenset([NEW.id]))
    assert {each.variant for each in draws(split, 100) if each.arm == "testing"} == {None}
    assert not split.stands("testing", 2, NEW.id)


@pytest.mark.parametrize("split", [changed(shares=()), changed(expires_at=time.time() - 1)])
def test_a_paused_or_expired_split_sends_the_baseline_outside_any_test(split):
    assert {(d.arm, d.variant, d.propensity) for d in draws(split, 50)} == {(None, None, 1.0)}
    assert not split.stands("serving", 1, OLD.id)


def test_an_assignment_stands_while_its_release_or_variant_is_listed():
    assert SPLIT.stands("testing", 1, OLD.id)
    assert SPLIT.stands("explore", None, WILD.id)
    assert not SPLIT.stands("serving", 3, OLD.id)
    assert not SPLIT.stands("explore", None, NEW.id)
    found = [SPLIT.variant(each, RELEASES) for each in (NEW.id, WILD.id, BASELINE, "gone")]
    assert found == [NEW, WILD, None, None]


def test_a_split_survives_json():
    assert msgspec.json.decode(msgspec.json.encode(SPLIT), type=Split) == SPLIT
