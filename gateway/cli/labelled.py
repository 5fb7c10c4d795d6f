"""`optimize FILE`, up to its first call: read the file, found its route, and show what was read."""

import json
from pathlib import Path
from typing import NamedTuple

from gateway.cli.terminal import heading, show
from gateway.config import Config
from gateway.errors import CausewayError
from gateway.files import templates
from gateway.files.labelled import LabelledFile
from gateway.files.layout import Task
from gateway.files.references import Lists
from gateway.learner.steps import examples
from gateway.llm.cases import Case
from gateway.operations import labelling
from gateway.store.learning import experiments
from gateway.store.protocol import Store
from gateway.wire.formats import FORMATS
from policies.variants.nearest import Example
from reward.picking import Pick
from reward.scorers import REFERENCE_SCORERS

SHOWN_CHARS = 1500


class Scoring(NamedTuple):
    score: str | dict[str, float]
    why: str
    picked: bool = False


def given(flag: str, text: str | None, file: Path | None) -> str | None:
    """An option that takes its text, or a file with that."""
    if text is not None and file is not None:
        raise CausewayError(f"give {flag} or {flag}-file, and not both")
    return templates.read_text(file) if file else text


def task(template: str | None, schema: Path | None, lists: Lists | None) -> Task:
    message = None if template is None else templates.MessageTemplate(template)
    return Task(message, templates.response_format(schema) if schema else None, lists)


def scoring(config: Config, route: str, reading: LabelledFile, named: str | None) -> Scoring:
    """`named` is the command's `--score`."""
    own, pick = config.route(route).score, reading.pick or Pick("exact", "")
    if named:
        if named not in REFERENCE_SCORERS:
            raise CausewayError(f"--score takes one of {', '.join(REFERENCE_SCORERS)}")
        return Scoring(named, "--score names it")
    if own is None or (reading.only_scorer and own in tuple(REFERENCE_SCORERS)):
        return Scoring(*pick, picked=True)
    return Scoring(own, "the route's settings name it")


def found(
    store: Store,
    config: Config,
    route: str,
    model: str | None,
    baseline: str | None,
    reading: LabelledFile,
    by: Scoring,
) -> None:
    """A new route with no `baseline` takes the system prompt that the file's rows state."""
    if baseline is None and not experiments.find(store, route):
        baseline = reading.system
    labelling.found_route(store, config, route, model, baseline, list(reading.rows))
    prompt, row = experiments.current(store, route).template.text, next(iter(reading.rows))
    request = Case.imported("", row.query, prompt, row.reference, row.request).request("", prompt)
    lines = [(turn.role, _short(turn.text)) for turn in FORMATS["chat"].turns(request)]
    if schema := FORMATS["chat"].schema(request):
        lines.append(("schema", _short(json.dumps(schema))))
    lines.append(("reference", _short(row.reference)))
    named = by.score if isinstance(by.score, str) and by.score.isalnum() else "the route's scorer"
    notes = [f"The reference is {reading.note}."] if reading.note else []
    if reading.system and reading.system.split() != prompt.split():
        notes.append("The baseline takes the place of the file's own system prompt.")
    show(
        *(f"Skipped {each}" for each in reading.skipped),
        f"{len(reading.rows):,} rows. {reading.account}",
        heading("The first row, as the model will get it"),
        *(f"{label}: {text}" for label, text in lines),
        *notes,
        f"Scoring with {named}: {by.why}.",
        stderr=True,
    )


def as_examples(store: Store, reading: LabelledFile) -> str:
    return examples.save(store, [Example(row.query, row.reference) for row in reading.rows])


def _short(text: str) -> str:
    half = SHOWN_CHARS // 2
    return text if len(text) <= SHOWN_CHARS else f"{text[:half]} … {text[-half:]}"
