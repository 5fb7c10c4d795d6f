"""The operator's examples, of which a variant may carry the few that are nearest to each query."""

from collections.abc import Sequence
from importlib.resources import files

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.files.labelled import read_labelled
from gateway.files.tables import InputFile
from gateway.store.learning import labelled
from gateway.store.protocol import Store
from policies.variants.nearest import MAX_EXAMPLES, Example, ExampleSet
from policies.variants.tree import Variant
from reward.scorers import accepted

_LAYOUT = files("gateway.llm").joinpath("templates/example.txt").read_text().strip()


def of_route(config: Config, route: str) -> list[Example]:
    file = config.route(route).examples
    rows = read_labelled(InputFile(file), whole=False).complete() if file else ()
    return [Example(row.query, row.reference) for row in rows]


def shown(example: Example) -> str:
    return _LAYOUT.format(query=example.query, reference=accepted(example.reference)[0])


def save(store: Store, examples: Sequence[Example]) -> str:
    """Store them as a set, and return the text that stands for its nearest ones in a variant."""
    if len(examples) > MAX_EXAMPLES:
        raise CausewayError(
            f"there are {len(examples):,} examples, and the limit is {MAX_EXAMPLES:,}"
        )
    found = ExampleSet([each.query for each in examples], list(map(shown, examples)))
    labelled.save_set(store, found)
    return found.slot


class Filler:
    """Fills the prompts of variants that carry examples, loading each set once."""

    def __init__(self, store: Store) -> None:
        self._store, self._sets = store, dict[str, ExampleSet]()

    def fill(self, variant: Variant | None, prompt: str, query: str, *, own: bool) -> str:
        """Without `own`, the query's own row is left out, so that the reply can be scored."""
        if variant is None or (id := variant.examples) is None:
            return prompt
        if id not in self._sets:
            self._sets[id] = ExampleSet.from_bytes(labelled.set_bytes(self._store, id))
        return self._sets[id].fill(prompt, self._sets[id].nearest(query, own=own))
