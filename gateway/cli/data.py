"""Commands on the store itself: `sql`, `backup`, `restore`, `migrate` and `forget`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import Json, configured, emit_json
from gateway.cli.terminal import progress, show, table
from gateway.config import Config
from gateway.errors import CausewayError, NotFound

commands = typer.Typer()

PANEL = "Data"
Replace = Annotated[bool, typer.Option("--replace", help="Discard what the store holds now.")]


@commands.command(rich_help_panel=PANEL)
@configured
def sql(
    config: Config,
    query: Annotated[str, typer.Argument(help="One SELECT statement.")],
    as_json: Json = False,
) -> None:
    """Run a read-only query. The views are `requests`, `triplets` and `runs`."""
    from gateway.store.connect import open_store

    with open_store(config) as store:
        rows = store.read_only(query)
    if as_json:
        emit_json(rows)
    else:
        show(table(list(rows[0]), [list(row.values()) for row in rows]) if rows else "No rows.")


@commands.command(rich_help_panel=PANEL)
@configured
def backup(
    config: Config,
    file: Annotated[Path, typer.Argument(help="The file to create.")],
    as_json: Json = False,
) -> None:
    """Copy the whole store to one file, while the gateway goes on serving."""
    from gateway.store.backup import save
    from gateway.store.connect import open_store
    from gateway.store.folder import Folder

    if config.store is None and not Folder(config.data).database.exists():
        raise NotFound(f"there is no store in {config.data.resolve()}: check --data")
    with open_store(config) as store, _copying() as update:
        rows = save(store, file, update)
    _report(as_json, f"Saved {rows:,} rows to {file}.", rows=rows)


@commands.command(rich_help_panel=PANEL)
@configured
def restore(
    config: Config,
    file: Annotated[Path, typer.Argument(help="A file made by `causeway backup`.")],
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Fill the store from a backup of either engine."""
    from gateway.store import backup

    with _copying() as update:
        rows = backup.restore(config, file, update, replace=replace)
    _report(as_json, f"Restored {rows:,} rows.", rows=rows)


@commands.command(rich_help_panel=PANEL)
@configured
def migrate(config: Config, replace: Replace = False, as_json: Json = False) -> None:
    """Move the data folder's DuckDB store into the PostgreSQL database named by `--store`."""
    from gateway.store.connect import open_store
    from gateway.store.copying import copy
    from gateway.store.folder import Folder

    folder = Folder(config.data)
    if config.store is None:
        raise CausewayError("name the database to move to, with --store postgresql://...")
    if not folder.database.exists():
        raise NotFound(f"there is no DuckDB store in {folder.root}")
    with (
        open_store(config.model_copy(update={"store": None})) as source,
        open_store(config) as target,
        _copying() as update,
    ):
        rows = copy(source.dump(), target, update, replace=replace)
    message = f"Copied {rows:,} rows. Serve with the same --store from now on."
    if folder.is_held("serve"):
        message += " What the running gateway logs until then stays in DuckDB."
    _report(as_json, message, rows=rows)


@commands.command(rich_help_panel=PANEL)
@configured
def forget(
    config: Config,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An end user, as requests name them.")
    ] = None,
    request: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Causeway's id, the reply's or the client's."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Erase requests, and every copy that was made of them. Both options can be repeated."""
    from gateway.operations import forgetting
    from gateway.store.connect import open_store
    from gateway.views.figures import excerpt

    if not user and not request:
        raise CausewayError("say what to forget, with --user ID or --request ID")
    with open_store(config) as store:
        done = forgetting.forget(store, config, users=user or [], requests=request or [])
    if as_json:
        emit_json(done)
        return
    show(f"Requests erased: {done.requests:,}.", *done.routes)
    if done.variants:
        rows = [(each.route, each.variant, excerpt(each.text, 200)) for each in done.variants]
        show("These variants were written from them, and stay unless you reject them:")
        show(table(("Route", "Variant", "Text"), rows, whole=("Variant",)))


@contextmanager
def _copying() -> Iterator[Callable[[str, int], None]]:
    with progress("Copying") as update:
        yield lambda name, rows: update(f"Copying {name}: {rows:,} rows so far", rows, None)


def _report(as_json: bool, message: str, **facts: int) -> None:
    if as_json:
        emit_json(facts)
    else:
        show(message)
