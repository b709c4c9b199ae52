import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("README.md", "docs/search.md")
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_examples_find_legal_mappings(code):
    names = {}
    exec(code, names)
    assert names["result"].metrics.legal


def test_the_examples_of_the_evaluator_print_what_they_say(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    for page in ("docs/cost.md", "docs/architecture.md"):
        exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1], {})
    latency, resources, tiled = capsys.readouterr().out.splitlines()
    assert latency == "1152" and float(tiled) > 0
    assert re.findall(r"'(\w+)'", resources) == ["array", "vector", "link", "dram"]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
