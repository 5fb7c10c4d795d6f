import itertools
import os
import subprocess
import sys

import pytest

from gateway.cli import app as cli
from gateway.cli.demo.shop import BASELINE, TASK, questions
from reward.scorers import contains
from tests.harness import query_of, system_of


def test_questions_never_repeat_and_each_holds_its_answer():
    asked = list(itertools.islice(questions(seed=1), 1500))
    assert len({question.text for question in asked}) == 1500
    assert all(contains(question.text, question.answer) for question in asked)
    assert asked[:5] != list(itertools.islice(questions(seed=2), 5))


def test_the_demo_runs_on_any_provider_and_cleans_up(tmp_path, upstream):
    answers = dict(questions(seed=0))
    needs = {"small": "Be terse.", "large": "Be exact."}

    def answer(body):
        if body["model"] == "writer":
            helpful = needs["large" if upstream.calls_to("large") else "small"]
            return f"<prompt>{helpful}</prompt><prompt>Be warm.</prompt>"
        return answers[query_of(body)] if needs[body["model"]] in system_of(body) else "Gladly!"

    upstream.answer = answer
    command = [sys.executable, "-m", "gateway.cli", "demo", "--upstream", upstream.url]
    command += ["--model", "small", "--writer", "writer", "--next-model", "large"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "CAUSEWAY_LEARNING__MODE": "observe"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for expected in (BASELINE, TASK, "Be terse.", "0% before", "Be exact.", "up for a live test"):
        assert expected in done.stdout
    assert list(tmp_path.glob("causeway*")) == []


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "needs --model and --writer"),
        (["--model", "m", "--writer", "m"], "pass --next-model"),
        (["--model", "m", "--writer", "w", "--data", __file__], "empty folder"),
    ],
)
def test_a_mistake_is_one_line(upstream, capsys, flags, complaint):
    assert cli.run(["demo", "--upstream", upstream.url, *flags]) == 1
    assert complaint in capsys.readouterr().err
