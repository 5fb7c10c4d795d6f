"""The manual's recipes, run as they are printed."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.frameworks import provider
from tests.gateway.proxy.rig import Rig, Script

HERE = Path(__file__).parent
_, PREAMBLE, *SECTIONS = re.split(
    r"^#+ ", (HERE / "../../docs/frameworks.md").read_text(), flags=re.M
)


def code(section, url):
    language, text = re.search(r"```(\w+)\n(.*?)```", section, re.S).groups()
    return language, text.replace("http://127.0.0.1:4000", url)


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_a_recipe_is_logged_and_its_feedback_lands(section, store, tmp_path, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "sk-client")
    with Script() as script, Rig(tmp_path, store, script.url) as rig:
        script.handler = provider.serve(lambda body: "Yes")
        language, recipe = code(section, rig.url)
        if language == "js":
            subprocess.run(["node", "--input-type=module", "-e", recipe], cwd=HERE, check=True)
        else:
            exec(code(PREAMBLE, rig.url)[1] + recipe, {"__name__": __name__})
        [triplet] = rig.sql("SELECT query, outcome FROM triplets")
    assert triplet["outcome"] == 1
    assert triplet["query"].endswith("Do you sell inner tubes?")
