"""What a fit found, and how far to trust it. Every figure comes from held-out queries."""

from msgspec import Struct


class Interval(Struct, frozen=True):
    """An estimate with its 95% interval, clustered by query and conversation."""

    estimate: float
    low: float
    high: float


class TriedModel(Struct, frozen=True):
    """A model that was tried, and the share of held-out residual variance that it explained."""

    estimator: str
    query_components: int
    prompt_components: int
    explained: float


class Overlap(Struct, frozen=True):
    """How well one prompt can be compared with the others.

    `coverage` is the share of the log that could have had it. `effective_rows` is Kish's sample
    size under inverse-chance weights. `effect` is its mean effect against the baseline.
    """

    prompt: str
    rows: int
    coverage: float
    effective_rows: float
    effect: float


class Segment(Struct, frozen=True):
    """The queries that get one prompt: their share, its effect on them, and what marks them."""

    prompt: str
    share: float
    effect: float
    words: list[str]
    examples: list[str]


class Component(Struct, frozen=True):
    """A principal direction among the prompts, by the prompts and words at its two ends.

    `share` is its part of their variance, and `correlation` how the effect follows it upward.
    """

    share: float
    correlation: float
    low_prompt: str
    high_prompt: str
    low_words: list[str]
    high_words: list[str]


class Report(Struct, frozen=True):
    """A figure is None where the log cannot support it.

    `tau` is Kendall's tau-b across prompts, averaged over queries seen under several. `value`,
    `lift` (over the baseline) and `lift_over_best` (single prompt) are doubly robust. `fidelity`
    is the share of a forest's effects that its linear copy keeps. Only `segments` quotes users.
    """

    estimator: str
    features: str
    query_components: int
    prompt_components: int
    rows: int
    queries: int
    candidates: list[TriedModel]
    tau: float | None
    tau_non_causal: float | None
    value: Interval | None
    lift: Interval | None
    lift_over_best: Interval | None
    best_prompt: str
    fidelity: float | None
    overlap: list[Overlap]
    segments: list[Segment]
    components: list[Component]
    warnings: list[str]
