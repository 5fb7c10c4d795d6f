"""Evidence from an agent: a failed reply is shown with the episode that it was part of."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.llm.cases import client_request
from gateway.scoring import episodes
from gateway.scoring.episodes import Episode
from gateway.scoring.excerpts import excerpt
from gateway.store.log import reactions, requests
from gateway.store.log.episodes import Chains
from gateway.store.protocol import Store
from gateway.wire.formats import FORMATS
from policies.budgetapo import Trial
from policies.variants.evidence import is_failure

MOST = 100


def with_episodes(store: Store, trials: Mapping[str, Trial]) -> dict[str, Trial]:
    """The trials by their requests' ids. A replay gets the logged episode: no tool is ever run."""
    failed = [id for id, trial in trials.items() if is_failure(trial)][:MOST]
    chains = Chains(store, failed)
    found = episodes.around(store, [id for id in failed if chains.has_calls(id)])
    found = {id: episode for id, episode in found.items() if _uses_tools(episode)}
    errors = {id: each.said for id, each in reactions.load(store, list(found)).items()}
    shown = dict(trials)
    for request in requests.each(store, list(found), ends=True):
        id, turns = request.id, FORMATS[request.wire].turns(client_request(request))
        shown[id] = replace(trials[id], episode=excerpt(found[id], id, errors.get(id, ""), turns))
    return shown


def _uses_tools(episode: Episode) -> bool:
    return not all(step.tool and step.tool.takes_the_answer for step in episode.steps)
