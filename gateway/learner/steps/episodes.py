"""Evidence from an agent: a failed reply is shown with the episode that it was part of."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.config import Config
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


def with_episodes(store: Store, config: Config, trials: Mapping[str, Trial]) -> dict[str, Trial]:
    """The trials by their requests' ids. A replay gets the logged episode: no tool is ever run."""
    failed = [id for id, trial in trials.items() if is_failure(trial)][:MOST]
    chains = Chains(store, failed)
    found = episodes.around(store, [id for id in failed if chains.has_calls(id)])
    found = {id: episode for id, episode in found.items() if _uses_tools(episode)}
    found = _showable(store, config, found)
    errors = {id: each.said for id, each in reactions.load(store, list(found)).items()}
    shown = dict(trials)
    for request in requests.each(store, list(found), ends=True):
        id, turns = request.id, FORMATS[request.wire].turns(client_request(request))
        shown[id] = replace(trials[id], episode=excerpt(found[id], id, errors.get(id, ""), turns))
    return shown


def _showable(store: Store, config: Config, found: Mapping[str, Episode]) -> dict[str, Episode]:
    """A handoff may take an episode through a route whose text is kept from the writer."""
    if all(route.evidence for route in config.routes.values()):
        return dict(found)
    parts = {
        id: {*each.request_ids, *(step.next_id for step in each.steps if step.next_id)}
        for id, each in found.items()
    }
    logged = requests.each(store, [id for ids in parts.values() for id in ids], whole=False)
    withheld = {each.id for each in logged if not config.route(each.route).evidence}
    return {id: each for id, each in found.items() if withheld.isdisjoint(parts[id])}


def _uses_tools(episode: Episode) -> bool:
    return not all(step.tool and step.tool.takes_the_answer for step in episode.steps)
