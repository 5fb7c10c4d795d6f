import itertools
import random

from policies import cpo
from policies.search import growth
from policies.variants.tree import BASELINE, Tree, Variant


class Writer:
    """Writes numbered texts, and remembers whose children it was asked for."""

    def __init__(self, origin="search"):
        self.parents, self._numbers, self._origin = [], itertools.count(), origin

    def __call__(self, parent, n):
        self.parents.append(parent.id if parent else BASELINE)
        texts = [f"{self._origin} {next(self._numbers)}" for _ in range(n)]
        return [Variant.of(text, parent=self.parents[-1], origin=self._origin) for text in texts]


def noise(query, node):
    return 0.0 if node == BASELINE else random.Random(query + node).uniform(-1, 1)


def test_a_cold_search_makes_7_writer_calls_and_35_candidates():
    tree, writer = Tree(), Writer()
    survivors = growth.Walker(tree, writer, noise, writer_calls=100).walk("a query")
    assert len(writer.parents) == growth.COLD_SEARCH == 7
    assert len(tree.variants) == 35
    assert len(survivors) == 1 + 3 * 3


def test_a_node_is_refined_once_whatever_the_query():
    writer = Writer()
    search = growth.Walker(Tree(), writer, noise, writer_calls=1000)
    for query in map(str, range(200)):
        search.walk(query)
    assert len(writer.parents) == len(set(writer.parents)) <= 1 + 5 + 25


def test_a_search_stops_writing_at_its_limit():
    writer = Writer()
    search = growth.Walker(Tree(), writer, noise)
    for query in map(str, range(50)):
        search.walk(query)
    assert len(writer.parents) == 7


def test_survivors_of_every_round_are_ranked_together():
    children = {"root": ["a", "b"], "a": ["a1"], "b": ["b1"], "a1": [], "b1": []}
    effect = {"root": 0, "a": 0.5, "b": 0.1, "a1": -0.2, "b1": 0.3}
    assert cpo.search("root", children.get, effect.get) == ["a", "b1", "b", "root", "a1"]


def test_only_the_top_k_are_refined():
    children = {"root": ["a", "b"], "a": [], "b": ["gem"]}
    effect = {"root": 0, "a": 0.2, "b": 0.1, "gem": 1}
    assert "gem" not in cpo.search("root", children.get, effect.get, kept=1)


def test_the_pool_is_a_binary_tree_that_resumes_where_it_stopped():
    tree, writer = Tree(), Writer("pool")
    growth.grow_pool(tree, writer, 6)
    growth.grow_pool(tree, writer, 14)
    assert len(tree.variants) == 14
    assert [len(tree.children(parent)) for parent in writer.parents] == [2] * 7


def test_pruning_retires_losers_then_the_weakest_and_spares_the_approved():
    tree = Tree()
    a, b, c, d, e = (tree.add(Variant.of(text)).id for text in "abcde")
    tree.mark(a, "active", approved=True)
    worth = {a: -1, b: -0.5, c: 0.1, d: 0.2, e: 0.3}
    growth.prune(tree, worth, losers={a, e}, keep={b}, cap=3)
    assert [variant.id for variant in tree.having("active")] == [a, b, d]


def test_identical_text_is_one_variant():
    tree = Tree()
    first = tree.add(Variant.of("Be brief.", origin="pool"))
    assert tree.add(Variant.of("Be brief.", parent=first.id, origin="search")) is first


def test_appending_keeps_the_baseline_word_for_word():
    assert Variant.of("Be brief.").render("Hi {{x}} ", {"x": "1"}) == "Hi {{x}} \n\nBe brief."
    assert Variant.of("Be brief.").render("") == "Be brief."
