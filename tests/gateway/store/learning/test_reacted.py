import time

from gateway.store.log import outcomes, reactions, requests
from gateway.store.log.reactions import Reaction
from policies.rollout.sequential import Moments
from policies.rollout.tallies import CARRIED_ON, OUTCOME, REACTED
from tests.gateway.store.learning.test_tallies import TESTING, count
from tests.harness.live import ROUTE, request


def test_by_reactions_one_failure_fails_a_conversation_however_long_the_chat(any_store):
    now, verdicts = time.time(), [False, True, False, None]
    turns = [request(**TESTING, conversation="c", created_at=now + n) for n in range(4)]
    requests.add(any_store, [*turns, silent := request(**TESTING)])
    messages = [
        Reaction(turn.id, ROUTE, turn.created_at, "message", "user", failed=failed)
        for turn, failed in zip(turns[:3], verdicts, strict=False)
    ]
    reactions.save(any_store, messages)
    scored = zip([*turns, silent], [*verdicts, None], strict=True)
    given = [outcomes.Outcome(turn.id, reactions.SCORER, float(not bad)) for turn, bad in scored]
    outcomes.save(any_store, ROUTE, given)
    tally = count(any_store)[1][3]
    assert tally[OUTCOME] == tally[REACTED] == Moments.of([0, 1])
    assert tally[CARRIED_ON] == Moments.of([1, 0])
