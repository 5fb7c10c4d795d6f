"""The README's snippets run, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import Gateway, eventually

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readmes_application_is_logged(tmp_path, upstream):
    [flags] = re.findall(r"causeway serve --upstream \S+ (.+)", README)
    [snippet] = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    upstream.answer = lambda body: "18"
    with Gateway(tmp_path, upstream.url, flags=flags.split()) as gateway:
        program = snippet.replace("http://127.0.0.1:4000", gateway.url)
        environment = os.environ | {"OPENAI_API_KEY": "sk-test"}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
        assert eventually(lambda: gateway.sql("SELECT reply FROM requests")) == [{"reply": "18"}]


def test_the_readme_lists_every_page_of_the_manual():
    pages = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [page for page in pages if f"]({page})" not in README] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
