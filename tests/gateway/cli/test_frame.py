import subprocess
import sys

import pytest
import typer.main

from gateway.cli.app import app, run
from gateway.cli.terminal import printable

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"torch", "econml", "litellm", "sklearn", "scipy", "duckdb", "pyarrow"}),
        (["status"], {"torch", "econml", "litellm", "sklearn"}),
    ],
)
def test_quick_commands_import_nothing_heavy(tmp_path, arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "gateway.cli", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & heavy


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_explains_itself_and_takes_the_shared_flags(name):
    assert COMMANDS[name].help
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    assert {"--data", "--config", "--store"} <= flags


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["statis"], "status"),
        (["status", "--jsno"], "--json"),
        (["learn"], "--route"),
        (["status", "--config", "absent.toml"], "absent.toml"),
        (["show", "--route", "a\n\x1b[2Jb", "--json"], "no route is named"),
        (["status", "--route", "gone"], "no route is named 'gone'"),
        (["learn", "--route", "gone"], "no route is named 'gone'"),
        (["request", "gone"], "no request"),
        (["rate", "gone", "--score", "3"], "from 0 to 1"),
        (["requests", "--limit", "0"], "--limit"),
    ],
)
def test_a_mistake_is_one_line_on_stderr(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert run(arguments) != 0
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert "\x1b" not in err


def test_printable_spells_out_what_a_terminal_would_obey():
    assert printable("a\x1b]0;b\x07\r\x9b\u202e\ud800") == r"a\x1b]0;b\x07\r\x9b\u202e\ud800"
    assert printable("é\t日本\n") == "é\t日本\n"
