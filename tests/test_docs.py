"""The manual's examples work as they are written."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from wakeful.model.home import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, *names):
    pages = [page for page in PAGES if page.stem in names]
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("code", blocks("python", "README", "python"), ids=lambda code: code.split("\n")[0])
def test_python_example(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_commands_of_the_first_tour(cli):
    lines = [line for block in blocks("sh", "README", "schedules") for line in block.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("wakeful ")]
    assert len(commands) > 5
    for command in commands:
        cli(*command)
    assert "Filesystem" in Path("disk.log").read_text()


@pytest.mark.parametrize("page", ["sessions", "jobs", "budgets"])
def test_the_commands_of_a_page(cli, page):
    commands = [shlex.split(line)[1:] for block in blocks("sh", page) for line in block.splitlines()]
    assert len(commands) > 2
    for command in commands:
        cli(*command)


def test_the_configs_of_tools_and_budgets_load():
    budgets, limits, tools = (load_settings(tomllib.loads(b)) for b in blocks("toml", "budgets", "deployment", "tools"))
    assert limits.shared_concurrency.each_owner == 2
    assert (tools.agent("ops").sandbox, budgets.budget.max_cost) == (True, ("5/day", "60/month"))


def test_the_configs_load_and_the_defaults_shown_are_the_defaults():
    agents, delivery, defaults = (
        load_settings(tomllib.loads(block)) for block in blocks("toml", "agents", "delivery", "operating")
    )
    assert (agents.agent(None).auth, delivery.delivery.default) == (["work", "spare"], ("ops",))
    assert defaults.model_dump() == load_settings({}).model_dump()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall("^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings
