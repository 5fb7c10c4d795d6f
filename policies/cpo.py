"""CPO's tree search (Chen et al., "Optimizing Prompts for Large Language Models", §3.4)."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)

BRANCHES = 5
KEPT = 3
ROUNDS = 3


def search(
    root: Node,
    refine: Callable[[Node], Iterable[Node]],
    effect: Callable[[Node], float],
    *,
    kept: int = KEPT,
    rounds: int = ROUNDS,
) -> list[Node]:
    """The survivors of a beam search from `root`, best first, `root` among them.

    Each round refines every kept prompt and keeps the top `kept` refinements by their effect for
    one query. A cold search calls `refine` 1 + (rounds − 1) · kept times, and never the subject.
    """
    beam, survivors = [root], [root]
    for _ in range(rounds):
        candidates = dict.fromkeys(child for node in beam for child in refine(node))
        beam = sorted(candidates, key=effect, reverse=True)[:kept]
        survivors += beam
    return sorted(dict.fromkeys(survivors), key=effect, reverse=True)
