"""A release: a tree and a reward model, frozen, that pick a prompt for each query."""

from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from policies import cpo
from policies.variants.tree import BASELINE, Variant
from reward.effects import Effects
from reward.forecast import Forecast

FORMAT = 1


class _Document(Struct):
    format: int
    route: str
    model: str
    number: int
    variants: tuple[Variant, ...]
    effects: bytes | None
    forecast: bytes | None = None


@dataclass
class Release:
    """`variants[i]` is `effects.prompts[i + 1]`. With no `effects`, the one variant always wins.

    Only active variants are chosen. Others stay so that the search can pass through them.
    """

    route: str
    model: str
    variants: tuple[Variant, ...]
    effects: Effects | None
    number: int = 0
    forecast: Forecast | None = None
    """What its test expects of each query, from data that came before."""
    _children: list[list[int]] = field(init=False, repr=False)
    _eligible: list[bool] = field(init=False, repr=False)
    _tried: list[int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        nodes = {BASELINE: 0} | {variant.id: i for i, variant in enumerate(self.variants, 1)}
        if (len(self.effects.prompts) if self.effects else 2) != len(nodes):
            raise ValueError("a release needs one effect for the baseline and each variant")
        self._children = [[] for _ in nodes]
        for variant in self.variants:
            self._children[nodes.get(variant.parent, 0)].append(nodes[variant.id])
        self._eligible = [True, *(variant.status == "active" for variant in self.variants)]
        tried = self.effects.tried if self.effects else ()
        self._tried = [i for i, was in enumerate(tried) if was and self._eligible[i]]

    @classmethod
    def fixed(cls, route: str, model: str, variant: Variant) -> "Release":
        """One variant for every query, as BudgetAPO finds."""
        return cls(route, model, (variant,), None)

    def choose(self, query: str) -> Variant | None:
        """The variant for this query, or `None` where nothing is credibly above the baseline."""
        return self.suggest(query)[0]

    def suggest(self, query: str) -> tuple[Variant | None, float]:
        """The choice and its estimated effect, which a fixed release doesn't have.

        The walk follows estimated effects. The final ranking, of its survivors and of every
        tried variant, is pessimistic, and the baseline wins its ties.
        """
        if self.effects is None:
            return self.variants[0], 0.0
        effect, credible = (scores.tolist() for scores in self.effects.score(query))
        survivors = cpo.search(0, self._children.__getitem__, effect.__getitem__)
        ranked = [0, *self._tried, *filter(self._eligible.__getitem__, survivors)]
        best = max(ranked, key=credible.__getitem__)
        return (self.variants[best - 1], effect[best]) if best else (None, 0.0)

    def variant(self, variant_id: str) -> Variant | None:
        return next((variant for variant in self.variants if variant.id == variant_id), None)

    def by_prompt(self) -> dict[str, Variant]:
        """Its variants as its report names them: by their whole text, at the time of the fit."""
        prompts = self.effects.prompts[1:] if self.effects else ()
        return dict(zip(prompts, self.variants, strict=False))

    def to_bytes(self) -> bytes:
        effects = self.effects.to_bytes() if self.effects else None
        forecast = self.forecast.to_bytes() if self.forecast else None
        head = FORMAT, self.route, self.model, self.number
        return msgspec.json.encode(_Document(*head, self.variants, effects, forecast))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Release":
        """Raises `ValueError` for anything but a whole release of a known format."""
        try:
            document = msgspec.json.decode(data, type=_Document)
        except RecursionError:
            raise ValueError("the release nests too deeply") from None
        if document.format > FORMAT:
            raise ValueError(f"release format {document.format} needs a newer Causeway")
        effects = Effects.from_bytes(document.effects) if document.effects else None
        forecast = Forecast.from_bytes(document.forecast) if document.forecast else None
        where = document.route, document.model
        return cls(*where, document.variants, effects, document.number, forecast)
