"""Which outcome counts. A live reply can have several: a person's, scorers' and free checks'.

A scorer's failure never counts, and a free check only vetoes. Of the rest a person's score leads,
else the latest scorer's: that is the reply's outcome in lists, in upgrades and in the `triplets`
view. Whatever compares prompts departs from this on purpose, since scorers are never pooled:

- A chart, and the watch on the holdout, keep each scorer's outcomes apart.
- A fit reads one scorer: the route's current one or, with no replays to admit it, people if they
  have scored more.
- A live test reads the current scorer, and people can veto. If that scorer needs a reference, it
  is people's word too, and a person's score leads it. A conversation's score leads its replies'.
"""

from policies.rollout.tallies import CHECK

PEOPLE = "feedback"  # the scorer under which a person's score is stored

# Pieces of SQL on the `outcomes` table.
BY_PEOPLE = f"scorer = '{PEOPLE}'"
IS_CHECK = f"scorer LIKE '{CHECK}%'"
COUNTS = f"outcome IS NOT NULL AND NOT {IS_CHECK}"
LEADER_FIRST = f"{BY_PEOPLE} DESC, outcomes.created_at DESC"
