import shutil
import subprocess
from pathlib import Path

import pytest

from support.model_server import Use
from support.programs import need
from support.waiting import ended
from wakeful import At, Command, Every, Job, Prompt

COMMIT = "git -c user.name=t -c user.email=t@example.invalid commit -q"


def sh(command, cwd):
    return subprocess.run(command, shell=True, cwd=cwd, check=True, capture_output=True, text=True).stdout.split()


@pytest.fixture
def repo(tmp_path):
    sh(f"git init -q -b main repo; cd repo; mkdir sub; echo one >sub/f; git add .; {COMMIT} -m one", tmp_path)
    return tmp_path / "repo"


def branches(repo):
    return sh("git branch --format='%(refname:short)'", repo)


def test_runs_that_change_nothing_leave_nothing_however_many_run_at_once(scheduler, repo):
    scheduler.add_many(
        Job(f"j {n}", At("now"), Command("cat f; pwd"), cwd=repo / "sub", worktree=True) for n in range(6)
    )
    with scheduler.running():
        runs = ended(scheduler, None, 6)
    assert {(run.status, run.output.split()[0], run.worktree) for run in runs} == {("ok", "one", None)}
    folders = {Path(run.output.split()[1]) for run in runs}
    assert (len(folders), any(folder.exists() for folder in folders), branches(repo)) == (6, False, ["main"])


@pytest.mark.parametrize("shell", ["echo two >sub/f", "touch new; exit 1", f"git rm -q sub/f; {COMMIT} -m two"])
def test_a_worktree_with_changes_stays_and_is_named_on_the_run(scheduler, cli, repo, shell):
    scheduler.add(Job("-odd name..lock", Every("1h"), Command(shell), cwd=repo, worktree=True))
    run = scheduler.run("-odd name..lock", wait=True)
    assert branches(repo) == ["main", run.worktree["branch"]]
    assert sh("git status --short; git diff main --name-only", run.worktree["path"])
    assert sh("cat sub/f; git status --short", repo) == ["one"]
    assert run.worktree["branch"] in cli("logs", run.id).err


def test_an_agents_workspace_is_its_worktree(agent, provider, repo):
    scheduler = agent('allow = ["write_file"]')
    provider.replies = [Use("write_file", {"path": "sub/f", "content": "two"}), "ok"]
    scheduler.add(Job("j", Every("1h"), Prompt("p"), cwd=repo, worktree=True))
    run = scheduler.run("j", wait=True)
    assert (Path(run.worktree["path"], "sub/f").read_text(), (repo / "sub/f").read_text()) == ("two", "one\n")


def test_a_sandboxed_agent_can_commit_in_its_worktree_but_not_plant_a_hook(agent, provider, repo, tmp_path):
    need(shutil.which("bwrap"), "bubblewrap is not installed")
    (tmp_path / ".gitconfig").write_text("[user]\nname = Me\nemail = me@example.invalid\n")
    scheduler = agent('allow = ["bash"]\nsandbox = true')
    provider.replies = [
        Use("bash", {"command": f"echo two >sub/f; git commit -qam two; touch {repo}/.git/hooks/x {repo}/y"}),
        "ok",
    ]
    scheduler.add(Job("j", Every("1h"), Prompt("p"), cwd=repo, worktree=True))
    run = scheduler.run("j", wait=True)
    assert sh(f"git log -1 --format='%an %s' {run.worktree['branch']}", repo) == ["Me", "two"]
    assert [(repo / name).exists() for name in (".git/hooks/x", "y")] == [False, False]


def test_a_sandboxed_agent_has_git_in_a_worktree_that_is_linked_by_relative_paths(agent, provider, repo, tmp_path):
    need(shutil.which("bwrap"), "bubblewrap is not installed")
    # As `git worktree add --relative-paths` writes them, from version 2.48 on.
    sh("git worktree add -q ../tree; echo ../../../../tree/.git >.git/worktrees/tree/gitdir", repo)
    (tmp_path / "tree/.git").write_text("gitdir: ../repo/.git/worktrees/tree\n")
    scheduler = agent('allow = ["bash"]\nsandbox = true')
    provider.replies = [Use("bash", {"command": "git log --format=%s"}), "ok"]
    scheduler.add(Job("j", Every("1h"), Prompt("p"), cwd=tmp_path / "tree"))
    scheduler.run("j", wait=True)
    assert provider.requests[1].last == "one"


def test_a_folder_that_is_no_repository_fails_before_anything_runs(cli, tmp_path):
    cli("add", "j", "--every", "1h", "--command", "touch ran", "--worktree")
    assert "needs a git repository" in cli("run", "j", "--wait", code=1).err
    assert not (tmp_path / "ran").exists()
