"""Evidence from an agent: a failed reply is shown with the episode that it was part of."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.scoring import episodes
from gateway.scoring.excerpts import excerpt
from gateway.store.log import reactions
from gateway.store.log.episodes import Chains
from gateway.store.protocol import Store
from policies.budgetapo import Trial
from policies.variants.evidence import is_failure

MOST = 100


def with_episodes(store: Store, trials: Mapping[str, Trial]) -> dict[str, Trial]:
    """The trials by their requests' ids. A replay gets the logged episode: no tool is ever run."""
    failed = [id for id, trial in trials.items() if is_failure(trial)][:MOST]
    chains = Chains(store, failed)
    found = episodes.around(store, [id for id in failed if chains.has_calls(id)])
    drawn = reactions.load(store, list(found))
    shown = {
        id: replace(trials[id], episode=excerpt(episode, id, drawn[id].said if id in drawn else ""))
        for id, episode in found.items()
        if not all(step.tool and step.tool.takes_the_answer for step in episode.steps)
    }
    return {**trials, **shown}
