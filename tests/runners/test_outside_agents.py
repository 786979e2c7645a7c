"""What holds for outside agents before any program starts."""

import re

import pytest

from support.outside_work import Desk
from wakeful.errors import InvalidInput

AUTH = {"auth": {"a": {"env": "A"}, "b": {"env": "B", "provider": "openai"}}}
ACP = {"command": ["agent"]}


@pytest.mark.parametrize(
    ("kind", "profile", "job", "words"),
    [
        ("builtin", {}, {"model": "sonnet"}, "names no provider"),
        ("builtin", {"model": "sonnet"}, {}, "names no provider"),
        ("builtin", ACP, {}, "give it a kind"),
        ("cluade", {}, {}, 'Did you mean "claude"?'),
        ("claude", {}, {"model": "openai:gpt-5"}, "write anthropic:NAME"),
        ("claude", {"sandbox": True}, {}, "cannot honour sandbox"),
        ("claude", {"auth": ["a", "b"]}, {}, "more than one auth profile"),
        ("claude", {"auth": ["b"]}, {}, "a key for openai"),
        ("claude", {}, {"allow": "cron_create"}, "only the built-in agent has that tool"),
        ("claude", {}, {"allow": "bash(a) Write(b)"}, "a parenthesis"),
        ("codex", {}, {"allow": "bash(git log *)"}, "write a bare bash or write_file"),
        ("codex", {"deny": "WebSearch"}, {}, '"WebSearch"'),
        ("codex", {"deny": "read_file"}, {}, "it can always read"),
        ("codex", {"deny": "mcp__other"}, {}, "one of the agent's mcp_servers"),
        ("codex", {"fallbacks": ["gpt-5"]}, {}, "cannot honour fallbacks"),
        ("codex", {"max_steps": 5}, {}, "cannot honour max_steps"),
        ("codex", {}, {"max_cost": "1/day"}, "cannot be stopped at a limit"),
        ("acp", {}, {}, "needs command"),
        ("acp", ACP, {"max_tokens": "1k/run"}, "cannot be stopped at a limit"),
        ("acp", ACP | {"auth": ["a"]}, {}, "cannot honour auth"),
        ("acp", ACP | {"deny": "WebFetch"}, {}, "write Fetch or Other"),
    ],
)
def test_what_an_agent_cannot_honour_is_refused_when_the_job_is_added(kind, profile, job, words):
    with pytest.raises(InvalidInput, match=re.escape(words)), Desk(kind, AUTH, **profile) as desk:
        desk.add(**job)


def test_and_when_it_is_edited():
    with Desk("codex") as desk, pytest.raises(InvalidInput, match="cannot honour the rule"):
        desk.scheduler.edit(desk.add(), allow=["bash(ls *)"])


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [("builtin", {}, "names no provider"), ("codex", {"budget": {"max_cost": "1/day"}}, "set unmetered = true")],
)
def test_and_when_it_runs_if_the_config_has_changed_since(kind, config, words):
    with Desk("claude") as desk:
        desk.add(model="sonnet")
    with Desk(kind, config) as desk:
        run = desk.scheduler.run("job", wait=True)
    assert run.reason == "preflight"
    assert words in run.error


@pytest.mark.parametrize(
    ("kind", "given", "used"),
    [
        ("claude", "sonnet", "sonnet"),
        ("claude", "anthropic:claude-haiku-4-5", "claude-haiku-4-5"),
        ("claude", "us.anthropic.claude-haiku-4-5-v1:0", "us.anthropic.claude-haiku-4-5-v1:0"),
        ("claude", None, None),
        ("codex", "openai-responses:gpt-5", "gpt-5"),
        ("codex", "qwen3:8b", "qwen3:8b"),
    ],
)
def test_a_dry_run_names_the_program_and_the_model_that_it_would_be_given(kind, given, used, monkeypatch):
    monkeypatch.setenv("WAKEFUL_MODEL", "openai:for-the-built-in-agent")
    with Desk(kind) as desk:
        rehearsal = desk.scheduler.dry_run(desk.add(model=given))
    assert rehearsal.model == used
    assert f"It would go to {kind}" in rehearsal.notes[0]


@pytest.mark.parametrize(("kind", "package"), [("claude", "@anthropic-ai/claude-code"), ("codex", "@openai/codex")])
def test_a_run_and_the_doctor_name_a_missing_program(kind, package, home, cli, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    (home / "config.toml").write_text(f'[agents.default]\nkind = "{kind}"\n')
    assert "provider" not in cli("add", "job", "--every", "1d", "--prompt", "Look", "--model", "small").err
    for told in (cli("run", "job", "--wait", code=1).err, cli("doctor", code=1).out):
        assert f'the program "{kind}" was not found' in told
        assert package in " ".join(told.split())


def test_a_program_that_cannot_start_is_named_and_a_relative_one_is_beside_the_config(home, cli):
    (program := home / "agent").write_text("#!/no/such/interpreter\n")
    program.chmod(0o755)
    cli("add", "job", "--every", "1d", "--prompt", "Look")
    for kind in ("claude", "acp"):
        (home / "config.toml").write_text(f'[agents.default]\nkind = "{kind}"\ncommand = ["./agent"]\n')
        assert f"{program} cannot be started" in cli("run", "job", "--wait", code=1).err
