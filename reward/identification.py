"""Whether a log can tell prompts apart, and if not, what would help."""

import numpy as np

from reward.arrays import Floats, Ints
from reward.design import Design
from reward.log import Log
from reward.triplets import CannotLearn

MIN_ROWS = 20
MIN_QUERIES = 8
MIN_FOREST_QUERIES = 16
MAX_PROMPTS = 1000
_MIN_OVERLAP = 0.05
_THIN = 5


def check_prompts(count: int) -> None:
    if count > MAX_PROMPTS:
        raise CannotLearn(
            f"too many distinct prompts: {count}, and a fit takes {MAX_PROMPTS}: "
            "replace their variable parts with placeholders, or leave out the rare ones"
        )


def check_log(log: Log) -> None:
    rows, tried = len(log.outcome), np.unique(log.prompt)
    if rows and len(tried) == 1:
        raise CannotLearn(
            "every outcome is under one prompt, so there is nothing to compare: "
            "name a writer, add a variant, or import rows with other prompts"
        )
    if rows < MIN_ROWS or len(log.queries) < MIN_QUERIES:
        raise CannotLearn(
            f"too few rows: {rows} scored, on {len(log.queries)} distinct queries, and a fit needs "
            f"{MIN_ROWS} on {MIN_QUERIES}: send more feedback, or import more rows"
        )
    if tried[0] != 0:
        raise CannotLearn(
            "no outcome is under the baseline, so effects have nothing to be measured against: "
            "score some of its replies, or name one of the logged prompts as the baseline"
        )
    if np.ptp(log.outcome) == 0:
        raise CannotLearn(
            f"the outcomes are constant (all {log.outcome[0]:g}), so no prompt looks better: "
            "check the scorer, and send feedback on good and bad replies alike"
        )


def check_groups(groups: Ints) -> None:
    if groups.max() + 1 < MIN_QUERIES:
        raise CannotLearn(
            f"too few conversations: a fit needs {MIN_QUERIES} that open with different queries: "
            "send feedback on more of them"
        )


def check_forest(groups: Ints, query_components: int, prompt_components: int) -> None:
    if groups.max() + 1 < MIN_FOREST_QUERIES or not (query_components and prompt_components):
        raise CannotLearn(
            f"too few rows for the forest, which needs {MIN_FOREST_QUERIES} distinct queries, and "
            'queries and prompts that embed differently: add rows, or set estimator = "auto"'
        )


def check_overlap(log: Log, design: Design) -> None:
    """Some rows must be paired or randomized, or the query must leave the prompt in doubt."""
    shares = design.counts.sum(axis=0) / design.counts.sum()
    doubt = design.leverage.sum() / (design.counts.sum() * (1 - shares @ shares))
    if doubt < _MIN_OVERLAP and design.leverage[log.paired | log.randomized].sum() < 2:
        raise CannotLearn(
            "no overlap: each prompt went to its own kind of query, so its effect cannot be told "
            "from theirs: try several prompts on the same queries, or assign them at random"
        )


def warnings(log: Log, design: Design, bias: Floats) -> list[str]:
    found = []
    if unknown := int((~log.paired & ~log.randomized)[log.unit].sum()):
        found.append(
            f"{unknown} rows have no recorded chances, so the fit can correct only for what the "
            "query's text shows of how their prompts were chosen"
        )
    if bias.any():
        found.append(
            "some prompts went to easier queries than the baseline did, and must win by more"
        )
    if thin := int((design.information.diagonal() < _THIN).sum()):
        found.append(f"{thin} of {len(log.prompts)} prompts have too few comparable rows to judge")
    return found
