"""A route's variants, each the writer's refinement of its parent."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct, field, structs

from policies.routes.templates import fill
from policies.variants import rules
from policies.variants.nearest import SLOT

BASELINE = "baseline"

Kind = Literal["append", "replace", "whole"]
Origin = Literal["pool", "search", "examples", "budgetapo", "import", "operator"]
Status = Literal["pending", "held", "active", "rejected", "retired", "adopted"]
"""A `pending` variant waits for approval in review mode, and a `held` one in every mode. An
`adopted` one has been pasted into the baseline."""


class Doubt(Struct, frozen=True):
    """Why a variant was held, and for which of its rules."""

    reason: str
    rules: tuple[str, ...]
    objected: bool = True
    """The check was made and could be read."""


class Variant(Struct, frozen=True):
    """A rewrite of the baseline: appended text, a template that replaces it, or a whole prompt."""

    id: str
    text: str
    kind: Kind = "append"
    parent: str = BASELINE
    origin: Origin = "operator"
    status: Status = "active"
    approved: bool = False
    """A person wrote or approved it, so review mode lets it through."""
    doubt: Doubt | None = None

    @classmethod
    def of(
        cls,
        text: str,
        kind: Kind = "append",
        parent: str = BASELINE,
        origin: Origin = "operator",
        status: Status = "active",
    ) -> "Variant":
        """Name a variant by its content, so that identical text is one variant."""
        digest = hashlib.sha256(f"{kind}:{text}".encode(errors="replace")).hexdigest()
        return cls(f"v{digest[:10]}", text, kind, parent, origin, status)

    @property
    def barred(self) -> bool:
        """Whether it must not be sent, even where a release picks it."""
        unsettled = self.doubt is not None and not self.approved
        return unsettled or self.status in ("pending", "held", "rejected", "adopted")

    @property
    def allowed(self) -> bool:
        """Whether a person's approval of it stands."""
        return self.approved and self.status != "rejected"

    @property
    def examples(self) -> str | None:
        """The id of the set whose nearest examples end it, if it carries any."""
        slot = SLOT.search(self.text[-len("{{examples_0123456789}}") :])
        return slot[1] if slot else None

    def render(self, baseline: str, values: Mapping[str, str] | None = None) -> str:
        """The system prompt to send. Without `values`, placeholders stay as they are."""
        if self.kind == "append":
            return f"{baseline}\n\n{self.text}" if baseline else self.text
        if self.kind == "replace" and values is not None:
            return fill(self.text, values)
        return self.text


class Tree(Struct):
    """Variants by id, oldest first. The root is the baseline, which has no entry."""

    variants: dict[str, Variant] = field(default_factory=dict)
    expanded: set[str] = field(default_factory=set)
    """Nodes whose refinements the writer has already been asked for."""

    def __iter__(self) -> Iterator[Variant]:
        return iter(self.variants.values())

    def add(self, variant: Variant) -> Variant:
        """Add a variant, or return the one that already has its text."""
        return self.variants.setdefault(variant.id, variant)

    def mark(self, variant_id: str, status: Status, *, approved: bool = False) -> None:
        variant = self.variants[variant_id]
        self.variants[variant_id] = structs.replace(
            variant, status=status, approved=approved or variant.approved
        )

    def having(self, *statuses: Status) -> list[Variant]:
        return [variant for variant in self if variant.status in statuses]

    def waiting(self) -> list[Variant]:
        """Those that a person is asked to approve."""
        return self.having("pending", "held")

    def children(self, parent: str) -> list[Variant]:
        return [variant for variant in self if variant.parent == parent]

    def lineage(self, node: str) -> list[str]:
        """A node and its ancestors, ending with the baseline."""
        line: list[str] = []
        while node in self.variants and node not in line:
            line.append(node)
            node = self.variants[node].parent
        return [*line, BASELINE]

    def heirs(self, variant_id: str, baseline: str) -> list[Variant]:
        """Its descendants that keep anything that it added, and others that have all its rules."""
        variant, line = self.variants[variant_id], self.lineage(variant_id)
        parent = self.variants.get(variant.parent)
        whole = _parts(variant) - set(rules.of(baseline))
        own = whole - _parts(parent) if parent else whole

        def carries(other: Variant) -> bool:
            has = _parts(other)
            return bool(own & has) and (whole <= has or variant_id in self.lineage(other.id))

        return [other for other in self if other.id not in line and carries(other)]

    def revive(self) -> None:
        """Make every retired variant untried again, as it is under a new model."""
        for variant in self.having("retired"):
            self.mark(variant.id, "active")

    def rebase(self) -> None:
        """Drop the variants that spell out a baseline which has since been edited."""
        self.variants = {v.id: v for v in self if v.kind == "append"}
        self.expanded = set()


def _parts(variant: Variant) -> set[str]:
    return {*rules.of(variant.text), *filter(None, [variant.examples])}
