"""The tutorial, followed as it is printed, by a support desk with scripted models and users."""

import random
import re
import shlex
from pathlib import Path

import pytest

from tests.harness import Gateway, desk, eventually

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
HURRIED = {"CAUSEWAY_LEARNING__REFIT_EVERY": "2s", "CAUSEWAY_LEARNING__CALLS_PER_MINUTE": "100000"}
CAUGHT_UP = """
    SELECT 1 FROM routes JOIN readings ON route = name
    WHERE CAST(document->>'settled' AS INTEGER) > requests - 100"""


def block(language):
    [text] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return text.replace("gpt-6-luna", "subject")


@pytest.mark.slow
def test_the_tutorial_ends_in_a_served_rule_with_no_feedback(tmp_path, upstream, monkeypatch):
    commands = {name: shlex.split(rest) for name, rest in re.findall(r"\ncauseway (\w+)(.*)", PAGE)}
    upstream.answer, rng = desk.Models(errs=0).answer, random.Random(0)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-client")
    with Gateway(tmp_path, upstream.url, block("toml"), commands.pop("serve"), HURRIED) as gateway:
        exec(block("python").replace("http://127.0.0.1:4000", gateway.url), application := {})

        def play():
            return sum(desk.converse(application["answer"], rng) for _ in range(50)) / 50

        def serving():
            play()
            eventually(lambda: gateway.sql(CAUGHT_UP), patience=400)
            gateway.rest()
            return gateway.status("support")["state"] == "serving"

        def run(name):
            done = gateway.run(name, *commands.pop(name))
            assert done.returncode == 0, done.stderr
            return " ".join(done.stdout.split())

        with application["client"]:
            before = play()
            assert "order" in run("requests")
            eventually(serving, patience=400)
            assert play() > before + 0.1

        assert "serving" in run("status")
        assert "p_" in run("problems")
        assert "tracking link" in run("show")
        best = run("export")
        assert best.startswith(desk.DESK)
        assert "tracking link" in best
        run("rollback")
        assert gateway.status("support")["state"] != "serving"
        assert not commands
