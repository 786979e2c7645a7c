"""The plugin in CONTRIBUTING.md works as it is written, in the real command."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
PYPROJECT, PROFILE = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
MODULES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture(autouse=True)
def installed(home, tmp_path, monkeypatch):
    """Lays the package out as an installer would."""
    package, site = tomllib.loads(PYPROJECT), tmp_path / "site"
    project = package["project"]
    (about := site / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    with (about / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {value}" for name, value in points.items()), sep="\n", file=file)
    for name in package["tool"]["setuptools"]["py-modules"]:
        (site / f"{name}.py").write_text(MODULES[name])
    monkeypatch.setenv("PYTHONPATH", str(site))


def wakeful(*arguments, code=0):
    """Gives the JSON that it prints, or what it says in refusing."""
    done = subprocess.run([sys.executable, "-m", "wakeful", *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == code, done
    return json.loads(done.stdout) if done.stdout else done.stderr


@pytest.mark.parametrize("name", MODULES)
def test_an_example_imports_only_what_is_public(name):
    nodes = list(ast.walk(ast.parse(MODULES[name])))
    whole = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert whole <= sys.stdlib_module_names
    ours = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module not in sys.stdlib_module_names]
    assert {"wakeful.plugins"} <= {node.module for node in ours} <= {"wakeful", "wakeful.plugins"}
    for node in ours:
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


def test_the_runner_answers_a_prompt_and_fails_with_its_program(home, tmp_path, monkeypatch):
    (home / "config.toml").write_text(PROFILE)
    (program := tmp_path / "my-agent").write_text('#!/bin/sh\necho "$@"\ncat\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    wakeful("add", "greet", "--every", "1h", "--agent", "mine", "--model", "small", "--prompt", "Say hello")

    flags, briefing, *_, prompt = wakeful("run", "greet", "--wait")["output"].split("\n")
    assert (flags, prompt) == ("--quiet --model small", "Say hello")
    assert '"greet"' in briefing

    assert "cannot honour allow" in wakeful("edit", "greet", "--allow", "bash", code=2)["error"]

    program.write_text("#!/bin/sh\necho out of order >&2\nexit 3\n")
    run = wakeful("run", "greet", "--wait", code=1)
    assert (run["status"], run["error"]) == ("failed", "pipe: it exited with 3. out of order")


def test_the_channel_delivers_an_answer(tmp_path):
    (spool := tmp_path / "spool").mkdir()
    wakeful("add", "tea", "--every", "1h", "--remind", "The tea is ready", "--deliver", f"spool://{spool}")
    (delivery,) = wakeful("run", "tea", "--wait")["deliveries"]
    assert delivery["status"] == "sent"
    assert {file.name: file.read_text() for file in spool.iterdir()} == {f"{delivery['id']}.txt": "The tea is ready"}


def test_the_channel_refuses_a_bad_url_and_tells_why_a_send_failed(tmp_path):
    refusal = wakeful("add", "tea", "--every", "1h", "--remind", "Tea", "--deliver", "spool://nearby", code=2)
    assert "a spool needs a full path" in refusal["error"]
    assert "the spool cannot be written" in wakeful("channels", "test", f"spool://{tmp_path}/gone", code=1)["error"]


def test_the_importer_brings_in_the_jobs_that_can_run(tmp_path):
    chores = [
        {"id": 1, "name": "bins", "cron": "0 7 * * 2", "text": "Put the bins out", "sound": "bell"},
        {"id": 2, "name": "someday", "text": "Clear the attic"},
    ]
    (tmp_path / "chores.json").write_text(json.dumps({"chores": chores}))
    bins, someday = wakeful("import", str(tmp_path), "--activate")["jobs"]
    assert (bins["notes"], someday["reason"]) == (["It no longer plays a sound."], "it needs a cron and a text")
    assert [(job["name"], job["enabled"], job["schedule"]["expr"]) for job in wakeful("list")] == [
        ("bins", True, "0 7 * * 2")
    ]
    assert wakeful("run", "bins", "--wait")["output"] == "Put the bins out"
