import json
import os
import subprocess
import sys

import pytest

from gateway.cli import app as cli
from gateway.cli.demo.shop import BASELINE, reviews
from tests.harness import query_of, system_of


def test_reviews_never_repeat_and_none_gives_its_label_away():
    written = reviews(seed=1)
    assert len({review.text for review in written}) == len(written) > 1000
    assert not any(review.mood in review.text.lower() for review in written)
    assert written[:5] != reviews(seed=2)[:5]


@pytest.mark.slow
def test_the_demo_runs_on_any_provider_with_no_feedback_and_cleans_up(tmp_path, upstream):
    moods = dict(reviews(seed=0))
    needs = {"small": "- The mood is good or bad.", "large": "- Only good and bad are moods."}

    def answer(body):
        if body["model"] == "writer":
            return f"<prompt>{needs['large' if upstream.calls_to('large') else 'small']}</prompt>"
        knows = needs[body["model"]] in system_of(body)
        return json.dumps({"mood": moods[query_of(body)] if knows else "mixed"})

    upstream.answer = answer
    command = [sys.executable, "-m", "gateway.cli", "demo", "--upstream", upstream.url]
    command += ["--model", "small", "--writer", "writer", "--next-model", "large"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "CAUSEWAY_LEARNING__MODE": "observe"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for expected in (BASELINE, *needs.values(), "Problem", "0% before", "up for a live test"):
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
