"""The second stage of DML: the estimators on offer, and the held-out choice among them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.linear_model import Ridge

from reward import forest, identification
from reward.arrays import Floats, Ints, Mask
from reward.components import principal_axes
from reward.design import Design
from reward.log import Log
from reward.pooled import Posterior, normalized, pooled
from reward.report import TriedModel
from reward.residuals import FOLDS

QUERY_SIZES = (8, 32, 128)
PROMPT_SIZES = (5, 15, 40)
_LARGE = 5000  # units
_MAIN_CAUTION = 1.0  # standard deviations
_SLOPE_CAUTION = 0.5  # less, as errors in slopes fall on both sides and average out over traffic


@dataclass(frozen=True)
class Spec:
    """An estimator and its sizes. `constant` is `pooled` with one best prompt for all queries."""

    estimator: str
    query_components: int
    prompt_components: int


@dataclass(frozen=True)
class Problem:
    """All that the first stage leaves for the second.

    `x` has a row for each query, and `groups` and `folds` one for each unit. `changes`, `bias` and
    `earlier` (the effect in another experiment, or 0) have one for each prompt.
    """

    log: Log
    design: Design
    x: Floats
    changes: Floats
    earlier: Floats
    bias: Floats
    groups: Ints
    folds: Ints
    seed: int

    @cached_property
    def unit_x(self) -> Floats:
        return self.x[self.log.query[self.log.first_row]]

    @cached_property
    def axes(self) -> Floats:
        return principal_axes(self.changes, max(PROMPT_SIZES))

    def z(self, size: int, changes: Floats | None = None) -> Floats:
        changes = self.changes if changes is None else changes
        return np.asarray((changes - self.changes.mean(axis=0)) @ self.axes[:, :size])

    def lengths(self, others: Sequence[str] = ()) -> Floats:
        """The standardized log length of each tried prompt, and then of the others."""
        lengths = np.log1p([len(prompt) for prompt in (*self.log.prompts, *others)])
        tried = lengths[: len(self.changes)]
        return np.asarray((lengths - tried.mean()) / (tried.std() + 0.05))

    def transfer(self, spec: Spec, prompts: Sequence[str], changes: Floats) -> Floats:
        """Each new prompt as a weighted mean of the tried ones, by regression on z.

        A forest's effects are linear in z, so for it this is exact. Pooled effects also have a
        part of each prompt's own, which a ridge leaves out, and often follow the prompt's length.
        """
        tried = len(self.changes)
        z = self.z(spec.prompt_components, np.vstack([self.changes, changes]))
        ridge = 1e-9
        if spec.estimator != "forest":
            lengths = self.lengths(prompts)
            z = np.column_stack([z / np.sqrt(z[:tried].var(axis=0).sum() or 1), lengths / 2])
            ridge = 0.3
        gram = z[:tried].T @ z[:tried] + ridge * np.eye(z.shape[1])
        return np.asarray(1 / tried + z[:tried] @ np.linalg.solve(gram, z[tried:].T))

    def solve(self, spec: Spec, units: Mask) -> Posterior:
        """Fit `pooled` on these units, with priors that relate prompts by text or past effect."""
        z, lengths = self.z(spec.prompt_components), self.lengths()
        own, near = np.eye(len(z)), 0.7 * normalized(z @ z.T) + 0.3 * np.outer(lengths, lengths)
        kernels = [(1 - share) * own + share * near for share in (0.0, 0.5, 0.8)]
        if self.earlier.any():
            before = normalized(np.outer(self.earlier, self.earlier))
            kernels += [(1 - share) * k + share * before for k in kernels for share in (0.5, 0.8)]
        x = self.unit_x[units, : spec.query_components]
        return pooled(self.design[units], x, kernels, confounded=bool(self.bias.any()))


@dataclass(frozen=True)
class HeldOut:
    """For each unit marked `held`: its effects and best prompts, by a fit that never saw it."""

    spec: Spec
    held: Mask
    effects: Floats
    chosen: Ints
    single: Ints
    loss: float


@dataclass(frozen=True)
class Estimate:
    posterior: Posterior
    held_out: HeldOut
    candidates: list[TriedModel]
    fidelity: float | None = None


def estimate(problem: Problem, estimator: str) -> Estimate:
    """Fit the named estimator, or under `auto` the one with the least held-out loss."""
    everything = np.ones(len(problem.folds), bool)
    if estimator == "forest":
        spec = _spec(problem, "forest", forest.QUERY_COMPONENTS, forest.PROMPT_COMPONENTS)
        identification.check_forest(problem.groups, spec.query_components, spec.prompt_components)
        posterior, fidelity = _distill_forest(problem, spec, everything)
        held_out = _cross_validate(problem, spec)
        return Estimate(posterior, held_out, _candidates(problem, [held_out]), fidelity)
    tried = _try_sizes(problem, (0, *QUERY_SIZES) if estimator == "auto" else QUERY_SIZES)
    best = min(tried, key=lambda each: each.loss)
    return Estimate(problem.solve(best.spec, everything), best, _candidates(problem, tried))


def spread(posterior: Posterior) -> Floats:
    """The squared margin of pessimism, in the form that `Effects` takes."""
    caution = np.full((len(posterior.variance), 1), _SLOPE_CAUTION)
    caution[0] = _MAIN_CAUTION
    return np.asarray(caution**2 * posterior.variance)


def _spec(problem: Problem, estimator: str, x_size: int, z_size: int) -> Spec:
    return Spec(estimator, min(x_size, problem.x.shape[1]), min(z_size, problem.axes.shape[1]))


def _try_sizes(problem: Problem, x_sizes: tuple[int, ...]) -> list[HeldOut]:
    """Try the sizes of x with the usual size of z, then the other sizes of z with the best x."""
    specs = dict.fromkeys(
        _spec(problem, "pooled" if size else "constant", size, forest.PROMPT_COMPONENTS)
        for size in x_sizes
    )
    tried = [_cross_validate(problem, spec) for spec in specs]
    best = min(tried, key=lambda each: each.loss).spec
    others = dict.fromkeys(
        _spec(problem, best.estimator, best.query_components, size) for size in PROMPT_SIZES
    )
    return tried + [_cross_validate(problem, spec) for spec in others if spec != best]


def _cross_validate(problem: Problem, spec: Spec) -> HeldOut:
    """Predict each fold from the others; only the first, for a forest or a large log."""
    folds = 1 if spec.estimator == "forest" or len(problem.folds) > _LARGE else FOLDS
    effects, credible = np.zeros((2, *problem.design.sums.shape))
    single = np.zeros(len(effects), int)
    for fold in range(folds):
        held = problem.folds == fold
        posterior = (
            _distill_forest(problem, spec, ~held)[0]
            if spec.estimator == "forest"
            else problem.solve(spec, ~held)
        )
        x = np.column_stack([np.ones(held.sum()), problem.unit_x[held, : len(posterior.mean) - 1]])
        effects[held] = x @ posterior.mean
        credible[held] = effects[held] - problem.bias - np.sqrt(x**2 @ spread(posterior))
        single[held] = (posterior.mean[0] - problem.bias).argmax()
    held = problem.folds < folds
    loss = float(problem.design.loss(effects)[held].sum())
    return HeldOut(spec, held, effects, credible.argmax(axis=1), single, loss)


def _candidates(problem: Problem, tried: list[HeldOut]) -> list[TriedModel]:
    total = float(problem.design.squares[tried[0].held].sum()) + 1e-12
    return [TriedModel(**asdict(each.spec), explained=1 - each.loss / total) for each in tried]


def _distill_forest(problem: Problem, spec: Spec, units: Mask) -> tuple[Posterior, float]:
    """The causal forest as a linear function of all of x, and the share of it that this keeps.

    The forest's own intervals ignore that rows share queries, so the variances are pooled's.
    """
    log, rows = problem.log, units[problem.log.unit]
    x, z = problem.x[:, : spec.query_components], problem.z(spec.prompt_components)
    theta = forest.causal_forest(
        x[log.query[rows]],
        z[log.prompt[rows]],
        log.outcome[rows],
        problem.groups[log.unit[rows]],
        problem.seed,
    )
    seen = np.unique(log.query[rows])
    effects = theta(x[seen]) @ (z - z[0]).T
    copy = Ridge(0.01).fit(problem.x[seen], effects)
    lost = ((effects - copy.predict(problem.x[seen])) ** 2).sum() / ((effects**2).sum() or 1)
    variance = problem.solve(replace(spec, query_components=problem.x.shape[1]), units).variance
    return Posterior(np.vstack([copy.intercept_, copy.coef_.T]), variance), float(1 - lost)
