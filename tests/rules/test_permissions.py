import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful import InvalidInput, Prompt
from wakeful.rules.permissions import decide

ALLOW = ["bash(git log *)", "bash(grep *)", "bash(make)"]


@pytest.mark.parametrize(
    "command",
    [
        "git log",
        "git  log --grep 'a; b $(c) > d'",
        'git log --format="%h | %s" | grep -v x && make',
        "git log 2>&1",
        "make >/dev/null 2>&1; make",
        r"grep a\;b *.py",
    ],
)
def test_a_command_whose_every_part_is_allowed_is_allowed(command):
    assert decide("bash", command, ALLOW, []) == decide("background_run", command, ALLOW, []) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(f"git log {joint} touch x" for joint in (";", "&&", "||", "|", "&", "\n", "|&", "\\\\;")),
        "git log $(touch x)",
        'git log "$(touch x)"',
        "git log `touch x`",
        "git log <(touch x)",
        "git log > x",
        "git log >/dev/null/../../tmp/x",
        "git log 2>&1>x",
        "git log ${x:=y}",
        "git log $'\\''; touch x #'",
        "git log # '\ntouch x # '",
        "git log <<E\nE",
        "PAGER=x git log",
        "git logout",
        "git log 'unclosed",
        "make install",
        "'git log' x",
        "",
    ],
)
def test_nothing_rides_on_an_allowed_prefix(command):
    assert decide("bash", command, ALLOW, []) == "ask"


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*" ;&|\n'\"\\#$`(){}<>!*\t\r", "good ", "bad ", "2>&1", ">/dev/null"]), max_size=8))
def test_bash_itself_runs_nothing_else_in_a_line_that_is_allowed(pieces):
    line = "good " + "".join(pieces)
    if decide("bash", line, ["bash(good *)"], []) == "allow":
        script = 'exec 9>&1; good() { :; }; command_not_found_handle() { echo "ran $1" >&9; }; eval "$1"'
        assert subprocess.run(["bash", "-c", script, "-", line], capture_output=True, check=False).stdout == b""


@pytest.mark.parametrize(
    "command",
    ["rm -r x", "ls; rm x", "echo $(rm x)", "sudo -n rm x", "A=1 /bin/rm x", "r''m x", "sh -c 'rm x'", "ls | xargs rm"],
)
def test_a_denial_outranks_an_allowance(command):
    assert decide("bash", command, ["bash"], ["bash(rm *)"]) == "deny"
    assert decide("bash", "git rm x", ["bash"], ["bash(rm *)"]) == "allow"


@pytest.mark.parametrize(
    ("tool", "subject", "allow", "deny", "verdict"),
    [
        ("read_file", "a", [], [], "allow"),
        ("read_file", "keys/a", [], ["read_file(keys/*)"], "deny"),
        ("edit_file", "keys/a", ["edit_file"], ["read_file(keys/*)"], "deny"),
        *(
            ("read_file", "api/.env/x", [], [f"read_file({p})"], "deny")
            for p in (".env*", "**/api", "/ws/api/*", "api/", "/w*")
        ),
        ("write_file", "a/docs/b", ["write_file(docs/*)"], [], "ask"),
        ("write_file", "a", [], [], "ask"),
        ("edit_file", "docs/[a].md", ["write_file(./docs/[a].md)"], [], "allow"),
        ("write_file", "a", ["*"], ["Edit"], "deny"),
        ("bash", "git log -1", ["Bash(git log:*)"], [], "allow"),
        ("bash", "echo $HOME >x", ["bash(echo $HOME >x)"], [], "allow"),
        ("bash", "say 'a b'", ['bash(say "a b")'], [], "allow"),
        ("bash", "ls", ["bash"], ["background_run"], "allow"),
        ("mcp__git__push", "{}", ["mcp__git"], [], "allow"),
        ("mcp__github__push", "{}", ["mcp__git"], [], "ask"),
    ],
)
def test_rules_by_tool_and_path(tool, subject, allow, deny, verdict):
    assert decide(tool, subject, allow, deny, "/ws") == verdict


@pytest.mark.parametrize(("rule", "cause"), [("bsah", '"bash"'), ("bash(", "TOOL"), ("cron_create(x)", "no pattern")])
def test_a_rule_that_would_do_nothing_is_refused(rule, cause):
    with pytest.raises(InvalidInput, match=cause):
        Prompt("p", allow=rule)
