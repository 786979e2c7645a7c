"""What an agent's shell is kept from: keys always, and with a sandbox all but its workspace."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from wakeful.model.context import RunFailed
from wakeful.model.profiles import AgentProfile
from wakeful.model.sections import Secret
from wakeful.model.settings import Settings
from wakeful.workspace.git import git

_KEY_NAMES = re.compile(
    r".*_API_(KEY|TOKEN)|ANTHROPIC_.*TOKEN|CLAUDE_CODE_OAUTH_TOKEN|HF_TOKEN|WAKEFUL_(.*TOKEN|.*SECRET|STORE)"
    r"|PGPASSWORD|(ANTHROPIC|OPENAI)_CUSTOM_HEADERS"
    r"|AWS_(BEARER_TOKEN_BEDROCK|SECRET_ACCESS_KEY|SESSION_TOKEN)|GOOGLE_APPLICATION_CREDENTIALS"
    r"|(CODEX_ACCESS|COPILOT_GITHUB|HUGGING_FACE_HUB|SNOWFLAKE|VERCEL_OIDC)_TOKEN|(HEROKU_INFERENCE|OPENAI_ADMIN)_KEY"
)
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")


def secrets_in(value: object) -> Iterator[Secret]:
    """All that a part of the config refers to."""
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, BaseModel | dict):
        for inner in dict(value).values():
            yield from secrets_in(inner)


def hidden_variables(settings: Settings, profile: AgentProfile) -> set[str]:
    named = {secret.env for secret in secrets_in(settings)}
    return {name for name in os.environ if name in named or _KEY_NAMES.fullmatch(name)} - set(profile.keep_env)


def environment_for(settings: Settings, profile: AgentProfile) -> dict[str, str]:
    hidden = hidden_variables(settings, profile)
    return {name: value for name, value in os.environ.items() if name not in hidden}


def sandbox_for(workspace: Path, profile: AgentProfile, private: Collection[Path]) -> list[str]:
    """What goes before a command to confine it. Blocks."""
    program = shutil.which("bwrap")
    if program is None:
        raise _no_sandbox("bwrap is not installed. Install bubblewrap, which needs Linux")
    arguments = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--tmpfs", "/tmp", "--setenv", "HOME", "/tmp", "--unsetenv", "TMPDIR"]
    arguments += ["--share-net"] if profile.network else []
    # The last is often a link into /run.
    readable = [*SYSTEM, os.path.realpath("/etc/resolv.conf")]
    mounts = [("--ro-bind-try", path, path) for path in readable]
    mounts.append(("--bind", str(workspace), str(workspace)))
    if (workspace / ".git").exists():
        arguments += _git_identity(workspace)
        mounts += _git_mounts(workspace)
    visible = [path for path in private if path.is_file() and any(map(path.is_relative_to, [str(workspace), *SYSTEM]))]
    mounts += [("--ro-bind", "/dev/null", str(path)) for path in visible]
    return [*arguments, *(word for mount in mounts for word in mount), "--chdir", str(workspace), "--"]


def _git_mounts(workspace: Path) -> list[tuple[str, str, str]]:
    """A worktree's repository is elsewhere. Hooks and config run commands the next time that git is used outside."""
    entry = workspace / ".git"
    # The agent may have made any of this itself, and a mount follows links.
    if entry.is_symlink():
        return []
    own = entry if entry.is_dir() else _folder_of_worktree(entry)
    if own is None:
        return [("--ro-bind", str(entry), str(entry))]
    repository = entry if own == entry else own.parent.parent
    mounts = [("--bind", repository)]
    mounts += _fixed(repository, ["config", "config.worktree"], ["hooks", "modules", "worktrees"])
    if own != entry:
        mounts += [("--bind", own), *_fixed(own, ["config.worktree", "gitdir", "commondir"], ["modules"])]
        mounts.append(("--ro-bind", entry))
    return [
        (how, str(real), str(real))
        for how, path in mounts
        if (real := Path(os.path.realpath(path))).exists() and any(map(real.is_relative_to, [workspace, repository]))
    ]


def _folder_of_worktree(entry: Path) -> Path | None:
    """Where git keeps what is this worktree's own. It must be out of the agent's reach, and name `entry` in turn."""
    with suppress(RunFailed, OSError):
        own = Path(git(str(entry.parent), "rev-parse", "--absolute-git-dir"))
        # With worktree.useRelativePaths, it does so from where it is.
        named = Path(os.path.normpath(own / (own / "gitdir").read_text().strip()))
        if named == entry and own.parent.name == "worktrees" and not own.is_relative_to(entry.parent):
            return own
    return None


def _fixed(parent: Path, files: list[str], folders: list[str]) -> list[tuple[str, Path]]:
    """Only what exists can be made read-only, so the rest is made first, empty."""
    for name in files:
        with suppress(OSError):
            (parent / name).touch(exist_ok=False)
    for name in folders:
        with suppress(OSError):
            (parent / name).mkdir()
    return [("--ro-bind-try", parent / name) for name in (*files, *folders)]


def _git_identity(workspace: Path) -> list[str]:
    """The user's own git config is hidden, and a commit needs a name."""
    arguments = []
    for key in ("name", "email"):
        with suppress(RunFailed):
            value = git(str(workspace), "config", f"user.{key}")
            arguments += [
                word for who in ("AUTHOR", "COMMITTER") for word in ("--setenv", f"GIT_{who}_{key.upper()}", value)
            ]
    return arguments


def check_sandbox(sandbox: list[str]) -> None:
    """Blocks. A kernel may forbid the namespaces that it needs."""
    trial = subprocess.run([*sandbox, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if trial.returncode:
        raise _no_sandbox(
            f"it cannot start here ({trial.stderr.decode(errors='replace').strip()}). Allow user namespaces"
        )


def _no_sandbox(cause: str) -> RunFailed:
    return RunFailed(f"the agent has sandbox = true, but {cause}, or take that line out.", reason="preflight")
