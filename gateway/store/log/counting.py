"""Which outcome counts. A live reply can have several, and the first of these stands for it:

1. a person's rating;
2. its mark against a reference;
3. the score of whatever else the route names: the team's own code, a check or a mix;
4. a reaction;
5. the judge's opinion.

Within a rank the latest leads. A scorer's failure never counts, and a free check only vetoes. The
`triplets` view, the lists, the fit and the live test all go by this order.
"""

from gateway.config import PICKED
from policies.rollout.tallies import CHECK
from reward.scorers import REFERENCE_SCORERS

PEOPLE = "feedback"  # the scorer under which a person's score is stored
REACTION = "reaction"  # and what came after a reply, with or without ":VERSION"

# Pieces of SQL on the `outcomes` table. Those that read only `scorer` suit `replays` too.
BY_PEOPLE = f"scorer = '{PEOPLE}'"
IS_MARK = f"split_part(scorer, ':', 1) IN {tuple(REFERENCE_SCORERS)}"
IS_REACTION = f"split_part(scorer, ':', 1) = '{REACTION}'"
IS_CHECK = f"scorer LIKE '{CHECK}%'"
COUNTS = f"outcome IS NOT NULL AND NOT {IS_CHECK}"
LEADER_FIRST = f"""
    CASE WHEN {BY_PEOPLE} THEN 1 WHEN {IS_MARK} THEN 2 WHEN {IS_REACTION} THEN 4
         WHEN scorer LIKE 'judge:%' THEN 5 ELSE 3 END, outcomes.created_at DESC"""

CURRENT = f"""({BY_PEOPLE} OR {IS_REACTION} OR EXISTS (
    SELECT 1 FROM (SELECT CAST(? AS TEXT) AS own) AS given
    LEFT JOIN markings ON own = '{PICKED}' OR own LIKE 'judge:%'
    WHERE scorer = own OR scorer = marked_by AND route = marked_route))"""
"""What compares prompts leaves out a scorer's earlier versions. It takes the current one."""
