"""A prompt of the team's own: how it is read, and its way to a live test."""

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments import releases
from gateway.learner.steps.forecasting import save_fixed
from gateway.store.learning.experiments import Experiment
from gateway.store.log import texts, traffic
from gateway.store.protocol import Store
from policies.routes import drafts
from policies.routes.templates import PLACEHOLDER
from policies.variants import checks
from policies.variants.tree import Variant

LOOKED_AT = 2000  # requests, for the values that a pasted prompt may hold


def read(store: Store, experiment: Experiment, text: str, name: str = "the prompt") -> str:
    """The text with the route's placeholders where its variable parts go."""
    template = experiment.template
    sent = traffic.latest(store, experiment.route, 0, LOOKED_AT) if template.placeholders else []
    logged = texts.load(store, {each.baseline_hash for each in sent})
    try:
        return drafts.read(text, template, logged.values())
    except drafts.Unreadable as reason:
        raise CausewayError(f"{name} {reason}") from None


def variant(
    store: Store, config: Config, experiment: Experiment, text: str, *, whole: bool | None
) -> Variant:
    """A whole prompt is the team's to word as it likes, so only what is appended is checked."""
    settings, template = config.route(experiment.route), experiment.template
    if whole is None:
        whole = settings.rewrite == "replace" or drafts.is_copy(text, template)
    if not whole:
        limit = settings.max_variant_chars
        problems = checks.problems(text, kind="append", template=template, max_chars=limit)
    elif (text := read(store, experiment, text)) == template.text:
        problems = ["it is today's prompt"]
    else:
        lost = (each for each in settings.protect if each in template.text and each not in text)
        problems = [f"it drops the protected text {phrase!r}" for phrase in lost]
    if problems:
        raise CausewayError(f"the variant can't be added: {'; '.join(problems)}")
    return Variant.of(text.strip(), "replace" if whole else "append")


def offer(store: Store, config: Config, experiment: Experiment, variant_id: str) -> bool:
    """Inside a `change`, put a variant to the live test, unless a release already does."""
    own = experiment.tree.variants[variant_id]
    if [own.id] in ([v.id for v in each] for each in releases.in_play(store, experiment).values()):
        return False
    experiment.rollout.offer_own(save_fixed(store, config, experiment, own).number)
    return True


def reading(added: Variant) -> str:
    """What the operator is told of how their text was read."""
    if added.kind == "append":
        return f"Added variant {added.id}, as text to append to your prompt."
    names = ", ".join(dict.fromkeys(found[0] for found in PLACEHOLDER.finditer(added.text)))
    filled = f" Each request fills in {names}." if names else ""
    return f"Added variant {added.id}, as a whole prompt to test in place of yours.{filled}"
