"""The real Claude Code, set up as the manual says, with a scripted model."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pexpect
import psutil
import pytest

from support.model_server import Use
from support.real_agents import MADE_UP_KEY, real_claude
from support.waiting import ended, is_alive, until

CREATE = "mcp__wakeful__cron_create"


@pytest.fixture
def model(tmp_path, monkeypatch, cli):
    project = tmp_path / "project"
    (project / ".claude").mkdir(parents=True)
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    permissions = {"permissions": {"allow": ["mcp__wakeful"], "defaultMode": "default"}}
    (project / ".claude/settings.json").write_text(json.dumps(cli("claude-hook", "--print").json | permissions))
    answered = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    (tmp_path / ".claude.json").write_text(json.dumps(answered))
    with real_claude(tmp_path, monkeypatch) as server:
        subprocess.run(["claude", "mcp", "add", "wakeful", "--", "wakeful", "mcp"], check=True, capture_output=True)
        yield server


def test_claude_in_print_mode_calls_the_tools_and_is_not_held_up_by_the_hook(model, scheduler):
    model.replies = [Use(CREATE, {"cron": "7 9 * * *", "prompt": "Sum up", "durable": True}), "Scheduled."]
    assert subprocess.check_output(["claude", "-p"], input="Every morning, sum up", text=True) == "Scheduled.\n"
    assert "This client cannot be woken" in model.requests[-1].text
    (job,) = scheduler.jobs()
    assert (job.action.text, job.action.session, job.definition.cwd) == ("Sum up", "isolated", str(Path.cwd()))


def is_a_hook(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()[-1:] == ["claude-hook"]


def test_the_hook_wakes_an_idle_claude_each_time_and_all_ends_with_it(model, scheduler):
    claude = pexpect.spawn("claude")

    def meanwhile(condition):
        def look():
            with suppress(pexpect.TIMEOUT):
                claude.read_nonblocking(65536, 0)
            return condition()

        return until(look)

    def asked(text):
        return max([request.text.count(text) for request in model.requests], default=0)

    def converse(request):
        said = request.text
        if request.body.get("tools") and "Wake up" in said and "A hook hands" not in said:
            return Use(CREATE, {"at": "in 1s", "prompt": "Look at the oven"})
        return "Done."

    model.default = converse
    try:
        project = meanwhile(lambda: [s.key for s in scheduler.sessions() if s.host and not s.key.endswith(".1")])[0]
        scheduler.wake("Wake up", session=project)
        meanwhile(lambda: asked("]: Look at the oven"))
        assert [run.reason for run in ended(scheduler, None, 2)] == ["handed_over"] * 2
        assert asked("]: Look at the oven") == 1
        meanwhile(lambda: any(map(is_a_hook, psutil.Process(claude.pid).children(recursive=True))))
        children = psutil.Process(claude.pid).children(recursive=True)
    finally:
        claude.kill(signal.SIGKILL)
        until(lambda: not claude.isalive())
        claude.close()
    until(lambda: not any(is_alive(child.pid) for child in children))
