"""`causeway init` and `causeway doctor`."""

import os
from importlib.resources import files
from json import dumps
from pathlib import Path
from string import Template
from typing import Annotated

import typer
from rich.text import Text

from gateway.cli.options import Json, Loader, configured, emit_json
from gateway.cli.serve import Judge, Upstream, Writer
from gateway.cli.terminal import plain, show
from gateway.config_loading import DEFAULT_FILE, load
from gateway.errors import CausewayError

commands = typer.Typer()
command = commands.command(rich_help_panel="Set up")


@command
def init(
    upstream: Upstream = None,
    writer: Writer = None,
    judge: Judge = None,
    file: Annotated[Path, typer.Option("--config", metavar="FILE", help="Where.")] = DEFAULT_FILE,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The data folder.")] = None,
    store: Annotated[str | None, typer.Option(metavar="URL", help="postgresql://...")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    json: Json = False,
) -> None:
    """Write a short, commented config file."""
    upstream = upstream or "https://api.openai.com/v1"
    load(Path(os.devnull), upstream={"url": upstream})  # refuses a bad URL
    places = {"data": data, "store": store}
    text = Template(files(__package__).joinpath("starter.toml").read_text("utf-8")).substitute(
        places="".join(f"{key} = {_quoted(value)}\n" for key, value in places.items() if value),
        upstream=_quoted(upstream),
        writer=f"model = {_quoted(writer)}" if writer else '# model = "MODEL"',
        judge=f"model = {_quoted(judge)}" if judge else '# model = "MODEL"',
    )
    _write(file, text, force=force, private=store is not None)
    if json:
        emit_json({"path": file})
    else:
        flag = "" if file == DEFAULT_FILE else f" --config {file}"
        show(f"Wrote {file}. Next: `causeway doctor{flag}`, then `causeway serve{flag}`.")


def _quoted(value: object) -> str:
    """TOML reads JSON's string escapes."""
    return dumps(str(value), ensure_ascii=False)


def _write(file: Path, text: str, *, force: bool, private: bool) -> None:
    """A store's URL may hold a password, so such a file is its owner's alone."""
    try:
        file.touch(exist_ok=force)
        if private:
            file.chmod(0o600)
        file.write_text(text, encoding="utf-8", errors="replace")
    except FileExistsError:
        raise CausewayError(f"{file} exists: pass --force to replace it") from None
    except OSError as error:
        raise CausewayError(f"can't write {file}: {error.strerror}") from None


@command
@configured
def doctor(
    load: Loader,
    upstream: Upstream = None,
    writer: Writer = None,
    judge: Judge = None,
    json: Json = False,
) -> None:
    """Try the upstream, store, writer, judge and embedder, and say how to fix each.

    The writer and the judge get one short call each, which counts against the daily cap.
    """
    from gateway.operations.doctor import examine

    config = load(upstream={"url": upstream}, writer={"model": writer}, judge={"model": judge})
    findings = []
    for finding in examine(config):
        findings.append(finding)
        if not json:
            colour = {"ok": "green", "warning": "yellow", "failed": "red"}[finding.status]
            head = (plain(f"{finding.status:8}", colour), plain(f"{finding.check:8}  ", "bold"))
            show(Text.assemble(*head, plain(finding.detail)))
            if finding.fix:
                show(f"{'':18}{finding.fix}")
    if json:
        emit_json({"checks": findings})
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        raise CausewayError(f"these checks failed: {', '.join(failed)}")
