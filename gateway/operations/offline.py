"""Using a route without traffic: bring triplets in, and take the learned prompts out."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from gateway.config import Config
from gateway.errors import CausewayError, NotFound
from gateway.experiments import releases
from gateway.experiments.editing import change
from gateway.learner.steps.examples import Filler
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import experiments
from gateway.store.learning.experiments import MAX_MODELS, Baseline, Experiment
from gateway.store.log import imports
from gateway.store.log.imports import Imported
from gateway.store.protocol import Store
from gateway.views.upgrades import recent_upgrades
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant

MAX_PROMPTS = 2000


class Summary(Struct):
    route: str
    rows: int
    added: int
    prompts: int
    baseline: str
    warnings: list[str]


class Suggestion(Struct):
    query: str
    prompt: str
    effect: float


def import_triplets(
    store: Store,
    config: Config,
    route: str,
    rows: Collection[Imported],
    baseline: str | None = None,
    *,
    replace: bool = False,
) -> Summary:
    """Add rows to a route, and make their prompts its variants.

    The baseline of a route with traffic is what its clients send. Any other route takes
    `baseline`, else keeps the one it has, else takes the prompt with the most rows.
    """
    prompts, models = Counter(row.prompt for row in rows), Counter(row.model for row in rows)
    _check_size(len(prompts), len(models))
    known = experiments.find(store, route)
    warnings = []
    if known and baseline is not None and imports.has_traffic(store, route):
        if known[0].template.match(baseline) is None:
            warnings.append("--baseline is ignored: this route's baseline is what its clients send")
        baseline = None
    if baseline is not None:
        template = Template.literal(_as_in_file(baseline, prompts))
    elif known:
        template = experiments.current(store, route).template
    else:
        template = Template.literal(max(prompts, key=prompts.__getitem__))
        warnings.append("the prompt with the most rows is the baseline; --baseline sets another")
    if template.text not in prompts:
        warnings.append("no row of this file has the baseline as its prompt; a fit needs some")
    if len({tuple(prompt.split()) for prompt in prompts}) < len(prompts):
        warnings.append("some prompts differ only in their spacing, and count as different ones")

    before = imports.count(store, route)
    added = imports.add(store, route, rows, replace=replace)
    if before and added == len(rows) and not replace:
        warnings.append(f"the {before:,} rows imported before still count; --replace drops them")
    covered = {name for each in known for name in (each.model, each.model_version)}
    for model, _ in reversed(models.most_common()):  # commands act on the last one made
        if model not in covered and (model or not (known or len(models) > 1)):
            experiments.create(store, Experiment(route, model, Baseline(template)))
    for experiment in reversed(experiments.find(store, route)):
        with change(store, config, experiment):
            _adopt(experiment, rows, template if baseline is not None else experiment.template)
    return Summary(route, len(rows), added, len(prompts), template.text, warnings)


def suggest(
    store: Store, route: str, queries: Sequence[str], model: str | None = None
) -> list[Suggestion]:
    """The whole system prompt that the latest fit picks for each query."""
    experiment, release = _latest_fit(store, route, model)
    baseline, examples, found = experiment.template.text, Filler(store), []
    for query in queries:
        variant, effect = release.suggest(query)
        if variant and _is_ruled_out(experiment, variant.id):
            variant, effect = None, 0.0
        prompt = variant.render(baseline) if variant else baseline
        found.append(Suggestion(query, examples.fill(variant, prompt, query, own=True), effect))
    return found


def best_prompt(store: Store, route: str, model: str | None = None) -> tuple[str, str]:
    """The latest fit's best prompt, or BudgetAPO's if it is newer and passed, and any caveat."""
    experiment = _experiment(store, route, model)
    baseline = experiment.template.text
    if found := _optimized_since_the_fit(store, experiment):
        kept = next((each.variant for each in found.candidates if each.kept), BASELINE)
        winner = experiment.tree.variants.get(kept)
        if winner and found.verdict == "admitted" and not _is_ruled_out(experiment, kept):
            return winner.render(baseline), ""
        if experiment.cycle.latest_fit is None:
            return baseline, f"This is the baseline. {found.conclusion}"
    experiment, release = _latest_fit(store, route, model)
    ranked: list[Variant | None] = [*release.variants[:1]]
    if report := experiments.load_report(store, route, release.number):
        tried = sorted((each for each in report.overlap if each.rows), key=lambda o: -o.effect)
        ranked = [*map(release.by_prompt().get, (report.best_prompt, *(o.prompt for o in tried)))]
    best = next((v for v in ranked if not (v and _is_ruled_out(experiment, v.id))), None)
    offered = {v.id for each in releases.in_play(store, experiment).values() for v in each}
    caveat = "This prompt leads the latest fit, and is in no release that has passed a test."
    return best.render(baseline) if best else baseline, caveat * bool(
        best and best.id not in offered
    )


def _optimized_since_the_fit(store: Store, experiment: Experiment) -> UpgradeReport | None:
    since = max(experiment.known_since, experiments.fitted_at(store, experiment))
    for view in recent_upgrades(store, experiment.route):
        ours = view.run.model == experiment.model and view.run.created_at >= since
        if ours and view.report and view.report.prompt is not None:
            return view.report
    return None


def _is_ruled_out(experiment: Experiment, variant_id: str) -> bool:
    """One that is only pending may be shown: a person is about to read it."""
    return any(each.id == variant_id for each in experiment.tree.having("rejected", "adopted"))


def _experiment(store: Store, route: str, model: str | None) -> Experiment:
    if model is None:
        return experiments.current(store, route)
    return experiments.load(store, route, model)


def _latest_fit(store: Store, route: str, model: str | None) -> tuple[Experiment, Release]:
    """A rule search's winner may go live before anything is fitted, and then stands in."""
    experiment = _experiment(store, route, model)
    rollout = experiment.rollout
    if not (number := experiment.cycle.latest_fit or rollout.serving or rollout.challenger):
        reason = experiment.cycle.waiting_for or f"run `causeway learn --route {route}` first"
        raise NotFound(f"route {route!r} has no fit yet: {reason}")
    return experiment, experiments.load_release(store, route, number)


def _check_size(prompts: int, models: int) -> None:
    if prompts > MAX_PROMPTS:
        raise CausewayError(
            f"the file has {prompts:,} different prompts, and the limit is {MAX_PROMPTS:,}; "
            "if they differ in dates or names, import them with those parts left out"
        )
    if models > MAX_MODELS:
        raise CausewayError(f"the file names {models:,} models, and the limit is {MAX_MODELS}")


def _as_in_file(baseline: str, prompts: Counter[str]) -> str:
    """A shell drops a prompt's last newline, and an editor changes its line ends."""
    alike = (prompt for prompt, _ in prompts.most_common() if prompt.split() == baseline.split())
    return baseline if baseline in prompts else next(alike, baseline)


def _adopt(experiment: Experiment, rows: Collection[Imported], template: Template) -> None:
    if template != experiment.template:
        experiment.baseline = Baseline(template)
        since = experiment.known_since
        experiment.start_over("`import` was given another baseline")
        experiment.known_since = since  # Imported rows name their whole prompt, and still count.
        experiment.tree.variants.pop(Variant.of(template.text, "whole").id, None)
    ours = {"", experiment.model, experiment.model_version}
    known = set(experiment.prompts().values())
    for prompt in dict.fromkeys(row.prompt for row in rows if row.model in ours):
        if prompt not in known:
            experiment.tree.add(Variant.of(prompt, "whole", origin="import"))
