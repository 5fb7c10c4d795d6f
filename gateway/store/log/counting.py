"""The sources of outcomes, and which outcome counts.

A live reply can have several, and the one whose source ranks first stands for it. Within a rank the
latest leads. A scorer's failure never counts, and a free check only vetoes. The `triplets` view,
the lists, the fit and the live test all go by this order.
"""

from typing import NamedTuple

from gateway.config import PICKED
from policies.rollout.tallies import CHECK
from reward.scorers import REFERENCE_SCORERS

PEOPLE = "feedback"  # the scorer under which a person's score is stored
REACTION = "reaction"  # and what came after a reply, with or without ":VERSION"


class Source(NamedTuple):
    """`scorers` are the names that its outcomes are stored under, up to any colon."""

    scorers: tuple[str, ...]
    rank: int
    opinion: bool = False
    """An end user can sway it, so a rule that rests on its reasons isn't trusted."""
    on_every_route: bool = False
    """It counts whichever scorer the route names."""


OWN_RANK = 3
"""Of any scorer that isn't listed: the team's own code, or a check that the route scores by."""
SOURCES = (
    Source((PEOPLE,), 1, opinion=True, on_every_route=True),
    Source(tuple(REFERENCE_SCORERS), 2),
    Source(("mix",), OWN_RANK, opinion=True),
    Source((REACTION,), 4, opinion=True, on_every_route=True),
    Source(("judge",), 5, opinion=True),
)


def is_opinion(scorer: str) -> bool:
    return any(source.opinion and scorer.partition(":")[0] in source.scorers for source in SOURCES)


def _is_one_of(*scorers: str) -> str:
    return f"split_part(scorer, ':', 1) IN ({', '.join(map(repr, scorers))})"


_RANKS = " ".join(f"WHEN {_is_one_of(*source.scorers)} THEN {source.rank}" for source in SOURCES)
_ON_EVERY_ROUTE = _is_one_of(*(name for s in SOURCES if s.on_every_route for name in s.scorers))

# Pieces of SQL on the `outcomes` table. Those that read only `scorer` suit `replays` too.
BY_PEOPLE = f"scorer = '{PEOPLE}'"
IS_MARK = _is_one_of(*REFERENCE_SCORERS)
IS_REACTION = _is_one_of(REACTION)
IS_CHECK = f"scorer LIKE '{CHECK}%'"
COUNTS = f"outcome IS NOT NULL AND NOT {IS_CHECK}"
LEADER_FIRST = f"CASE {_RANKS} ELSE {OWN_RANK} END, outcomes.created_at DESC"

CURRENT = f"""({_ON_EVERY_ROUTE} OR EXISTS (
    SELECT 1 FROM (SELECT CAST(? AS TEXT) AS own) AS given
    LEFT JOIN markings ON own = '{PICKED}' OR own LIKE 'judge:%'
    WHERE scorer = own OR scorer = marked_by AND route = marked_route))"""
"""What compares prompts leaves out a scorer's earlier versions. It takes the current one."""
