"""What a route needs before it can learn, in words that say what to do."""

from gateway.config import Config
from gateway.experiments import publishing
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store

WRITER = "a writer: name one with --writer, so that there are variants to try"
OUTCOMES = "outcomes: users' corrections or retries, scores sent to POST /v1/feedback, or a judge"
OBSERVING = "another mode: `observe` only logs"
TRAFFIC = "rows: no request has been answered yet"
CYCLE = "a learning cycle: one runs every `refit_every`, or now if you ask"
LIVE = "traffic to test the fit on: meanwhile, `causeway suggest` and `export` give its prompts"
LEARNER = "a learner: start `causeway serve` or `causeway worker`"
UNSORTED = "a name: these prompts resemble no other, so send x-causeway-route or set `match`"
SYSTEM_PROMPT = "a system prompt: these requests have none, and add_system_prompt is off"


def unmet(config: Config) -> list[str]:
    """What this process's settings and environment leave every route without."""
    return list(filter(None, (None if config.writer.model else WRITER, _missing_key(config))))


def unmet_by_route(store: Store, config: Config, experiment: Experiment) -> list[str]:
    """Why nothing that was learned for this route could be used."""
    if publishing.mode(store, config, experiment.route) == "observe":
        return [OBSERVING]
    usable = experiment.template.text or config.route(experiment.route).add_system_prompt
    return [SYSTEM_PROMPT] if experiment.model and not usable else []


def may_spend(store: Store, config: Config, experiment: Experiment) -> bool:
    """Whether background calls are allowed, possible and of any use."""
    return (
        bool(config.writer.model or config.judge.model)
        and bool(experiment.model)
        and not _missing_key(config)
        and not unmet_by_route(store, config, experiment)
        and not publishing.suspended(store, config, experiment.route)
    )


def _missing_key(config: Config) -> str | None:
    from gateway.llm.client import missing_key

    return missing_key(config)
