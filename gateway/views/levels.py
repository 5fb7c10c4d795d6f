"""What a model change did to a route's score, and how much of it a search won back."""

import math

import msgspec
from msgspec import Struct

from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import replays
from gateway.store.learning.runs import Run
from gateway.store.log import outcomes, served
from gateway.store.protocol import Store
from gateway.views.figures import counted, score
from policies.detection.detector import Upgrade
from policies.variants.tree import BASELINE

Z = 1.96


class Level(Struct, frozen=True):
    """A mean outcome with its 95% interval, and what it was measured on."""

    label: str
    mean: float
    low: float
    high: float
    basis: str
    variant: str | None = None
    """The one prompt that the run's model was given for it."""

    @classmethod
    def of(cls, label: str, mean: float, n: int, basis: str, variant: str | None = None) -> "Level":
        """Wilson's interval, which is cautious for outcomes between 0 and 1."""
        centre = (n * mean + Z**2 / 2) / (n + Z**2)
        margin = Z * math.sqrt(n * max(mean * (1 - mean), 0) + Z**2 / 4) / (n + Z**2)
        return cls(label, mean, max(centre - margin, 0), min(centre + margin, 1), basis, variant)

    @property
    def note(self) -> str:
        return f"{score(self.low)} to {score(self.high)}, on {self.basis}"


class Levels(Struct, frozen=True):
    old: Level | None = None
    """The model before the change, or in use beside a rehearsal, with the prompts that it got."""
    rival: Level | None = None
    winner: Level | None = None

    @property
    def known(self) -> list[Level]:
        return [each for each in (self.old, self.rival, self.winner) if each]


def levels(store: Store, run: Run, report: UpgradeReport) -> Levels:
    upgrade = msgspec.convert(run.params, Upgrade)
    changed = bool(run.reason or upgrade.source)
    old = _as_served(store, run, upgrade, report.old_version) if changed else None
    lead = "New model, with" if changed else "With"
    if report.before is None or report.after is None:
        for each in report.candidates:
            if each.role == "baseline" and each.rows:
                rows = f"{counted(each.rows, 'replay')} of the search"
                return Levels(
                    old, Level.of(f"{lead} the baseline", each.score, each.rows, rows, BASELINE)
                )
        return Levels(old)
    winner, n = winner_of(report), report.test_queries
    others = {each.variant for each in replays.of_run(store, report.test_run or "")} - {winner}
    what, sent = ("the baseline", BASELINE) if others <= {BASELINE} else ("what was served", None)
    unseen = f"{n:,} unseen queries"
    return Levels(
        old,
        Level.of(f"{lead} {what}", report.before, n, unseen, sent),
        Level.of(f"{lead} the winner", report.after, n, unseen, winner),
    )


def winner_of(report: UpgradeReport) -> str:
    return next((each.variant for each in reversed(report.candidates) if each.kept), BASELINE)


def _as_served(store: Store, run: Run, upgrade: Upgrade, version: str | None) -> Level | None:
    where = run.route, upgrade.source or run.model, version
    ids = served.last(store, *where, upgrade.old_release, upgrade.old_pin, before=run.created_at)
    if not (found := list(outcomes.leading(store, ids).values())):
        return None
    label = "Old model, as served" if run.reason else "Model in use, as served"
    n = len(found)
    return Level.of(label, sum(found) / n, n, f"{n:,} live {'reply' if n == 1 else 'replies'}")
