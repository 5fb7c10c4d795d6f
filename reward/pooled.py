"""Pooled DML: each prompt's effect is linear in the query, under priors that the data chooses.

    effect of prompt p on a query = main[p] + x . slopes[:, p]
    main ~ N(0, K0),    each row of slopes ~ N(0, K1)

K0 and K1 say how far prompts differ and which are alike. Both are chosen by marginal likelihood,
and are zero unless the evidence says otherwise: without K1 every query gets the one best prompt,
and without K0 as well it gets the baseline.

The information about (slopes, prompts) is close to the Kronecker product of the variances of x and
`Design.information`; exactly so if every query met every prompt. That gives the marginal
likelihood and the variances in closed form, and a preconditioner for the exact posterior mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from reward.arrays import Floats
from reward.design import Design

_SCALES = np.geomspace(1e-5, 10, 49)
_CLEAR_SCALES = _SCALES[_SCALES >= 0.05**2]  # prompts that differ by five points or more
_MAIN_EVIDENCE = 1.0  # log Bayes factor; between two prompts, about z = 2.1
_SLOPE_EVIDENCE = 3.0


@dataclass(frozen=True)
class Posterior:
    """Against the baseline, effects are [1, x] @ mean, with variance [1, x**2] @ variance.

    The variances of the slopes are taken against the one best prompt, so that doubt about a query
    falls back on that prompt, and only doubt about the prompt falls back on the baseline.
    """

    mean: Floats
    variance: Floats


@dataclass(frozen=True)
class _Prior:
    """Weights are u @ root.T for standard normal u, about which the data has `information`."""

    root: Floats
    information: Floats

    def variance_against(self, prompt: int) -> Floats:
        return np.asarray(1 / (1 + self.information) @ ((self.root - self.root[prompt]) ** 2).T)


def pooled(
    design: Design, x: Floats, kernels: Sequence[Floats], *, confounded: bool = False
) -> Posterior:
    """`x` has a row for each unit; `kernels` are the candidates for the shape of K0 and K1.

    Confounding can cancel real differences, so in such a log K0 is never taken to be zero.
    """
    sizes, axes = np.linalg.eigh(design.information)
    known = sizes > 1e-9 * max(sizes[-1], 1)
    sizes, axes = sizes[known], axes[:, known]
    score = design.gradient(np.zeros_like(design.sums)).sum(axis=0)
    plain = np.broadcast_to(axes @ (score @ axes / sizes), design.sums.shape)
    noise = _noise(design, plain, len(sizes))
    whiten, basis = axes / np.sqrt(sizes * noise), axes * np.sqrt(sizes / noise)

    scales, needed = (_CLEAR_SCALES, -np.inf) if confounded else (_SCALES, _MAIN_EVIDENCE)
    main = _choose_prior(kernels, scales, basis, (score @ whiten)[None], np.ones(1), needed)
    spread = design.leverage @ x**2 / max(design.leverage.sum(), 1e-12) + 1e-12
    scores = x.T @ design.gradient(plain) @ whiten / np.sqrt(spread)[:, None]
    # On a bounded scale a large effect shrinks where queries are very easy or very hard.
    shape = normalized(np.outer(plain[0], plain[0]))
    kernels = [
        *kernels,
        *((1 - share) * k + share * shape for k in kernels for share in (0.5, 0.9)),
    ]
    slopes = _choose_prior(kernels, _SCALES, basis, scores, spread, _SLOPE_EVIDENCE)
    return _posterior(design, x, noise, main, slopes)


def _noise(design: Design, effects: Floats, fitted: int) -> float:
    """The residual variance, drawn toward a coin's by one pseudo-row."""
    informative = design.leverage > 1e-9
    freedom = max(design.freedom[informative].sum() - fitted, 0)
    return float((design.loss(effects)[informative].sum() + 0.25) / (freedom + 1))


def normalized(kernel: Floats) -> Floats:
    """Scaled so that prompts have unit variance around their mean."""
    return np.asarray(kernel / max(kernel.diagonal().mean() - kernel.mean(), 1e-12))


def _choose_prior(
    kernels: Sequence[Floats],
    scales: Floats,
    basis: Floats,
    scores: Floats,
    spread: Floats,
    needed: float,
) -> _Prior:
    """The kernel K and scale s under which scores[j] ~ N(0, I + s spread[j] B'KB) is likeliest."""
    best = _Prior(np.zeros((len(basis), 0)), np.zeros((len(spread), 0)))
    for kernel in kernels:
        sizes, axes = np.linalg.eigh(basis.T @ kernel @ basis)
        signal = scales[:, None, None] * np.outer(spread, np.maximum(sizes, 0))
        gains = ((scores @ axes) ** 2 * signal / (1 + signal) - np.log1p(signal)).sum((1, 2)) / 2
        if gains.max() > needed:
            needed = gains.max()
            root = np.linalg.cholesky(scales[gains.argmax()] * kernel)
            sizes, axes = np.linalg.eigh(root.T @ basis @ basis.T @ root)
            best = _Prior(root @ axes, np.outer(spread, np.maximum(sizes, 0)))
    return best


def _posterior(design: Design, x: Floats, noise: float, main: _Prior, slopes: _Prior) -> Posterior:
    """Solve (I + information) u = score by conjugate gradients, never forming the matrix."""
    split = main.root.shape[1]

    def weights(u: Floats) -> Floats:
        rest = u[split:].reshape(slopes.information.shape)
        return np.vstack([main.root @ u[:split], rest @ slopes.root.T])

    def score(u: Floats) -> Floats:
        w = weights(u)
        gradient = design.gradient(w[0] + x @ w[1:]) / noise
        return np.append(gradient.sum(axis=0) @ main.root, x.T @ gradient @ slopes.root)

    precision = 1 + np.append(main.information, slopes.information)
    start, shape = score(np.zeros_like(precision)), (len(precision), len(precision))
    system = LinearOperator(shape, lambda u: u + start - score(u), dtype=float)
    guess = LinearOperator(shape, lambda u: u / precision, dtype=float)
    mean = weights(cg(system, start, M=guess, rtol=1e-4, maxiter=100)[0])
    leader = int((mean[0] - np.sqrt(main.variance_against(0)[0])).argmax())
    variance = np.vstack([main.variance_against(0), slopes.variance_against(leader)])
    variance[:, 0] = 0
    return Posterior(mean - mean[:, :1], variance)
