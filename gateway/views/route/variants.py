"""A route's tree, with what each variant changes, gains and costs."""

import math
from collections.abc import Iterator

from msgspec import Struct

from gateway.store.learning.experiments import Experiment
from gateway.store.log import pages
from gateway.store.protocol import Store
from gateway.views.route.review import Review, review
from policies.variants.tree import BASELINE, Tree, Variant
from reward.report import Report

CHARS_PER_TOKEN = 4
FEWEST_ROWS = 10
"""An effect from fewer is shrunk to nothing, which would read as a finding."""


class Node(Struct, frozen=True):
    variant: Variant
    depth: int
    prompt: str
    """The whole system prompt, with its placeholders unfilled."""
    effect: float | None
    """Its mean effect against the baseline in the fit, over all queries."""
    triplets: int
    share: float | None
    """Of the route's requests in the span."""
    extra_tokens: float
    """Input and output tokens a request, beyond the baseline's."""
    tokens_measured: bool
    """If not, `extra_tokens` is an estimate from the length of the text."""
    review: Review | None = None


def nodes(store: Store, experiment: Experiment, report: Report | None, since: float) -> list[Node]:
    """Every variant, each before its children, and siblings in order of their effect."""
    prompts = experiment.prompts()
    usage = {u.variant: u for u in pages.usage(store, experiment.route, experiment.model, since)}
    requests = sum(use.requests for use in usage.values())
    tokens = {use.variant: use.tokens for use in usage.values() if use.tokens is not None}
    by_prompt = {o.prompt: o for o in report.overlap if o.rows >= FEWEST_ROWS} if report else {}
    fitted = {id: by_prompt[prompt] for id, prompt in prompts.items() if prompt in by_prompt}

    def node(variant: Variant, depth: int) -> Node:
        fit, prompt = fitted.get(variant.id), prompts[variant.id]
        sent = usage[variant.id].requests if variant.id in usage else 0
        measured = variant.id in tokens and BASELINE in tokens
        estimate = (len(prompt) - len(prompts[BASELINE])) / CHARS_PER_TOKEN
        return Node(
            variant,
            depth,
            prompt,
            effect=fit.effect if fit else None,
            triplets=fit.rows if fit else 0,
            share=sent / requests if requests else None,
            extra_tokens=tokens[variant.id] - tokens[BASELINE] if measured else estimate,
            tokens_measured=measured,
            review=review(store, experiment, variant),
        )

    effects = {id: fit.effect for id, fit in fitted.items()}
    return [node(variant, depth) for variant, depth in _walk(experiment.tree, effects)]


def _walk(tree: Tree, effects: dict[str, float]) -> Iterator[tuple[Variant, int]]:
    """Depth first. A variant whose parent has left the tree hangs from the baseline."""
    best_first = sorted(tree, key=lambda variant: -effects.get(variant.id, -math.inf))
    children: dict[str, list[Variant]] = {}
    for variant in reversed(best_first):  # the stack turns them round again
        parent = variant.parent if variant.parent in tree.variants else BASELINE
        children.setdefault(parent, []).append(variant)
    stack = [(variant, 0) for variant in children.get(BASELINE, [])]
    while stack:
        variant, depth = stack.pop()
        yield variant, depth
        stack += [(child, depth + 1) for child in children.get(variant.id, [])]
