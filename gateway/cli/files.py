"""Commands that read and write files: import, suggest and export."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import show, table
from gateway.config import Config
from gateway.errors import CausewayError

if TYPE_CHECKING:
    from gateway.files.tables import InputFile

commands = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSONL, Parquet or .xlsx.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=NAME", help="Where a field is, as in query=question."),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Such as utf-16 or cp1252.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="Where a workbook has several.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Take the good rows and list the rest.")]
Model = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="Where the route has several.")
]


@commands.command("import", rich_help_panel="Files")
@configured
def import_(
    config: Config,
    file: File,
    route: Route,
    more: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="More of a log, such as a batch's output."),
    ] = None,
    *,
    baseline: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The prompt that is in use today.")
    ] = None,
    columns: Columns = None,
    scale: Annotated[
        str, typer.Option(metavar="LOW..HIGH", help="The range of numeric outcomes.")
    ] = "0..1",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a log that names no model.")
    ] = None,
    skip_bad: SkipBad = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the route's earlier imports first.")
    ] = False,
    json: Json = False,
) -> None:
    """Add existing triplets to a route, or conversations that have no score.

    Triplets have `query`, `prompt` and `outcome`, and optionally `model` and `reference`.
    Conversations are `messages`, OpenAI's batch files, or Langfuse's or LangSmith's exports.
    """
    from gateway.files import logs, reading, values
    from gateway.files.tables import InputFile
    from gateway.operations import offline
    from gateway.store.connect import open_store

    check_founding(route, baseline)
    paths = [file, *(more or ())]
    source, *others = (InputFile(path, columns or (), encoding, sheet) for path in paths)
    if logs.is_unscored(source):
        if replace:
            raise CausewayError("--replace is for triplets; `causeway forget` drops conversations")
        _import_log(config, [source, *others], route, model, baseline, skip_bad=skip_bad, json=json)
        return
    if others or model:
        raise CausewayError("--model and a second file go with conversations that have no score")
    found = reading.read_triplets(source, values.Scale.parse(scale), baseline)
    rows, skipped = found.accepted(skip_bad=skip_bad), found.skipped
    with open_store(config) as store:
        summary = offline.import_triplets(store, config, route, rows, baseline, replace=replace)
    if json:
        emit_json(msgspec.structs.asdict(summary) | {"skipped": skipped, "columns": found.columns})
        return
    show(*(f"Skipped {fault}" for fault in skipped), stderr=True)
    show(
        f"Added {summary.added:,} of {summary.rows:,} triplets to {route}, "
        f"under {summary.prompts:,} prompts.",
        found.account,
        f"Baseline: {_short(summary.baseline)}",
        *(f"Note: {warning}." for warning in summary.warnings),
        f"Next: causeway learn --route {route}",
    )


def _import_log(
    config: Config,
    sources: "list[InputFile]",
    route: str,
    model: str | None,
    baseline: str | None,
    *,
    skip_bad: bool,
    json: bool,
) -> None:
    from gateway.files import logs
    from gateway.proxy import importing
    from gateway.store.connect import open_store

    found = logs.read_logs(sources)
    rows = found.accepted(skip_bad=skip_bad)
    with open_store(config) as store:
        played = importing.import_log(store, config, route, rows, model, baseline)
    if json:
        counts = {"route": route, "rows": len(rows), **msgspec.structs.asdict(played)}
        emit_json(counts | {"skipped": found.skipped})
        return
    show(*(f"Skipped {fault}" for fault in found.skipped), stderr=True)
    show(
        f"The file has no column of outcomes, so it was read as {played.conversations:,} "
        f"conversations. Added {played.added:,} of their {played.requests:,} requests to {route}.",
        f"Next: causeway problems --route {route}",
    )


@commands.command(rich_help_panel="Files")
@configured
def suggest(
    config: Config,
    file: File,
    route: Route,
    *,
    model: Model = None,
    columns: Columns = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    json: Json = False,
) -> None:
    """Show the system prompt that the latest fit picks for each `query` in a file.

    The table shortens long text; `--json` has it whole.
    """
    from gateway.files import reading
    from gateway.files.tables import InputFile
    from gateway.operations import offline
    from gateway.store.connect import open_store

    found = reading.read_queries(InputFile(file, columns or (), encoding, sheet))
    queries = list(found.complete())
    show(*(f"Skipped {each}" for each in found.skipped), stderr=True)
    with open_store(config) as store:
        suggestions = offline.suggest(store, route, queries, model)
    if json:
        emit_json(suggestions)
    else:
        rows = ((_short(s.query), _short(s.prompt), f"{s.effect:+.3f}") for s in suggestions)
        show(table(["query", "prompt", "effect"], rows))


@commands.command(rich_help_panel="Files")
@configured
def export(
    config: Config,
    route: Route,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Ends in .csv, .jsonl or .parquet.")
    ] = None,
    *,
    best_prompt: Annotated[
        bool, typer.Option("--best-prompt", help="The best single prompt, as text, instead.")
    ] = False,
    model: Model = None,
    json: Json = False,
) -> None:
    """Write a route's triplets to a file, or its best single prompt to a file or stdout."""
    from gateway.files import writing
    from gateway.operations import offline
    from gateway.store.connect import open_store
    from gateway.store.log import imports

    if not best_prompt:
        if file is None:
            raise CausewayError("name a file for the triplets, or ask for --best-prompt")
        with open_store(config) as store:
            rows = writing.write_triplets(file, imports.triplet_pages(store, route))
        if json:
            emit_json({"file": str(file), "rows": rows})
        else:
            show(f"Wrote {rows:,} triplets to {file}.")
        return
    with open_store(config) as store:
        prompt, caveat = offline.best_prompt(store, route, model)
    if caveat:
        show(caveat, stderr=True)
    if file:
        writing.write_text(file, prompt)
    if json:
        emit_json({"prompt": prompt})
    elif file is None and sys.stdout.isatty():
        show(prompt)
    elif file is None:
        sys.stdout.buffer.write(prompt.encode())


def check_founding(route: str, baseline: str | None) -> None:
    """Refuse a name that no header could carry, and a baseline that no store could."""
    from gateway.proxy.routes import MAX_NAME_CHARS, printable

    if not route.strip() or printable(route.strip()) != route:
        raise CausewayError(f"a route's name is 1 to {MAX_NAME_CHARS} printable ASCII characters")
    if baseline is not None and baseline != baseline.encode(errors="replace").decode():
        raise CausewayError("--baseline is not UTF-8 text")


def _short(text: str, width: int = 120) -> str:
    """Both ends, since the variants of one prompt differ at the end."""
    line = " ".join(text.split()) or "(empty)"
    return line if len(line) <= width else f"{line[: width // 2]} … {line[-width // 2 :]}"
