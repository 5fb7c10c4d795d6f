"""How a tree grows and is pruned: the paper's pool, then CPO's search with its nodes memoized."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from policies import cpo
from policies.variants.tree import BASELINE, Tree, Variant

COLD_SEARCH = 1 + (cpo.ROUNDS - 1) * cpo.KEPT
"""The writer calls of one search over an empty tree."""

Write = Callable[[Variant | None, int], Iterable[Variant]]
"""Asks the writer for up to n new children of a variant, or of the baseline for `None`."""


def grow_pool(tree: Tree, vary: Write, size: int) -> bool:
    """Grow a binary tree of variations from the baseline, breadth first (§4.1.2).

    It stops, and returns False, as soon as the writer has nothing new. A pool that was cut short
    is taken up where it stopped.
    """
    frontier = deque([BASELINE])
    while frontier and (room := size - len(pool(tree))) > 0:
        node = frontier.popleft()
        if not pool(tree, node):
            for child in vary(tree.variants.get(node), min(2, room)):
                tree.add(child)
        if not (children := pool(tree, node)):
            return False
        frontier += (child.id for child in children)
    return True


def pool(tree: Tree, parent: str | None = None) -> list[Variant]:
    return [v for v in tree if v.origin == "pool" and parent in (None, v.parent)]


@dataclass
class Walker:
    """CPO over a stored tree. A node's children don't depend on the query, so it is refined once.

    `effect(query, variant id)` must score any variant that `refine` has added.
    """

    tree: Tree
    refine: Write
    effect: Callable[[str, str], float]
    writer_calls: int = COLD_SEARCH
    expanded: list[str] = field(default_factory=list)

    def walk(self, query: str) -> list[str]:
        """The ids of this query's survivors, best first."""
        return cpo.search(BASELINE, self._children, partial(self.effect, query))

    def expand(self, node: str) -> None:
        if len(self.expanded) < self.writer_calls:
            for child in self.refine(self.tree.variants.get(node), cpo.BRANCHES):
                self.tree.add(child)
            self.tree.expanded.add(node)
            self.expanded.append(node)

    def _children(self, node: str) -> list[str]:
        if node not in self.tree.expanded:
            self.expand(node)
        return [v.id for v in self.tree.children(node) if v.status in ("active", "pending")]


def prune(
    tree: Tree, worth: Mapping[str, float], losers: Collection[str], keep: Collection[str], cap: int
) -> None:
    """Retire the losers, then the least worth, until at most `cap` variants are alive.

    What a person approved, and `keep`, stay. The last `cap` retired variants are remembered, so
    that they aren't written and paid for again.
    """
    alive = tree.having("active", "pending")
    spare = [v.id for v in alive if v.id in worth and v.id not in keep and not v.approved]
    spare.sort(key=lambda node: (node not in losers, worth[node]))
    for rank, node in enumerate(spare):
        if node in losers or len(alive) - rank > cap:
            tree.mark(node, "retired")
    parents = {variant.parent for variant in tree}
    for variant in tree.having("retired")[:-cap]:
        if variant.origin == "search" and variant.id not in parents:
            del tree.variants[variant.id]
            tree.expanded.discard(variant.id)
